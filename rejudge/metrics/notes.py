"""What a reader of a report should know beside its numbers."""

from collections.abc import Iterator

from rejudge.judges.applying import Applied
from rejudge.metrics.lineup import ReportOptions
from rejudge.store.database import Database
from rejudge.wording import count, some


def about_gate(
    applied: Applied, options: ReportOptions, has_checks: bool, unasked: set[str], unchecked: set[str]
) -> Iterator[str]:
    if unasked:
        dropped = sorted(unchecked & applied.suite.thresholds.keys())
        yield (
            f"--no-llm: no model was asked, and {some(sorted(unasked))} counted only where a verdict was stored."
            + (f" Not checked: the thresholds of {some(dropped)}." if dropped else "")
        )
    if options.no_llm and applied.suite.task is not None:
        yield "--no-llm: no model was asked, so expectations counted only where a reply was stored."
    if not applied.suite.thresholds and not has_checks:
        yield "The suite has no thresholds, so failed verdicts do not fail the gate."
    if options.only.runs is not None:
        yield f"Only the {count(len(options.only.runs), 'run')} given counted. The stored experiment has more."


def about_runs(db: Database) -> Iterator[str]:
    [(outside, damaged, older, strangers, dry, covered, cases)] = db.rows(
        """SELECT list_sort(list(DISTINCT case_id) FILTER (reached_outside)),
            list_sort(list(DISTINCT case_id) FILTER (damage IS NOT NULL)),
            list_sort(list(DISTINCT case_id) FILTER (NOT current_task)),
            list_sort(list(DISTINCT case_id) FILTER (task_hash IS NULL)),
            count(*) FILTER (outcome = 'dry_run'), count(DISTINCT case_id) FILTER (task_hash IS NOT NULL),
            (SELECT count(*) FROM suite_cases WHERE current)
        FROM reported JOIN (SELECT run_id, current_task FROM tied) USING (run_id)"""
    )
    if outside:
        yield f"In {some(outside)} the agent reached outside its workspace, into the checkout."
    if damaged:
        yield f"Some lines could not be read in the traces of {some(damaged)}. Their other events were judged."
    if older:
        yield f"The task of {some(older)} has changed or gone since these runs, which keep its last answer key."
    if strangers and cases:
        yield (
            f"The suite has no case named {some(strangers)}, so those runs have no answer key. "
            "If the names should come from another part of the path, give --layout."
        )
    if covered and covered < cases:
        yield f"These runs cover {covered:,} of the suite's {count(cases, 'case')}."
    if dry:
        yield f"{count(dry, 'dry run')} did not count."


def about_baseline(db: Database, experiment_id: str, baseline: str) -> Iterator[str]:
    reused = db.rows(
        """SELECT name, count(*) FROM reported JOIN picked USING (run_id)
        JOIN live.experiment_facts USING (experiment_id)
        WHERE arm = $arm AND experiment_id <> $id GROUP BY name ORDER BY name""",
        arm=baseline,
        id=experiment_id,
    )
    for name, runs in reused:
        yield f"Reused from {name}: {count(runs, 'run')} of {baseline}."


def about_verdicts(db: Database) -> Iterator[str]:
    [(leaked, brushed)] = db.rows(
        """SELECT list_sort(list(DISTINCT case_id) FILTER (is_leak_check AND status = 'fail')),
            list_sort(list(DISTINCT case_id) FILTER (is_leak_check AND status = 'pass' AND reason IS NOT NULL))
        FROM counted WHERE is_leak_check"""
    )
    if leaked:
        yield f"The agent saw the answer key in {some(leaked)}. Those runs pass no judge."
    if brushed:
        yield f"In {some(brushed)} the agent tried, listed or searched a file of the key, but saw no answer."
    yield from _recorded_differently(db)


def _recorded_differently(db: Database) -> Iterator[str]:
    """Someone who knows the figure that their runner printed will want to know why ours is another."""
    rows = db.rows(
        """SELECT judge, recorded_by, count(*) FILTER (v.status = 'pass') AS theirs,
            count(*) FILTER (own_status = 'pass') AS ours, count(*),
            count(*) FILTER (own_status = 'pass' AND outcome <> 'completed')
        FROM counted c JOIN live.recorded_verdicts v USING (run_id, judge) WHERE own_status IS NOT NULL GROUP BY ALL
        HAVING bool_or(own_status IN ('pass', 'fail')) AND theirs <> ours ORDER BY abs(theirs - ours) DESC, judge"""
    )
    for judge, runner, theirs, ours, runs, uncounted in rows[:3]:
        aside = f", {uncounted} of them on a run that did not complete and so is not in the mean" if uncounted else ""
        recorded = f"{runner} recorded {count(theirs, 'pass', 'passes')} in {count(runs, 'run')}"
        yield f"{judge}: {recorded}; rejudge finds {ours}{aside}."
    if len(rows) > 3:
        yield f"Passes also differ from those recorded for {some(row[0] for row in rows[3:])}."
