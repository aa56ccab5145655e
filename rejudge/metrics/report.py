"""Everything that a report says of one experiment, as plain results for any writer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from rejudge.errors import RejudgeError, suggest
from rejudge.judges.applying import Applied
from rejudge.judges.judging import keep_current_verdicts
from rejudge.metrics import tallies
from rejudge.metrics.experiments import Chosen
from rejudge.metrics.gate import Gaps, Gate, decide
from rejudge.store.database import Database
from rejudge.wording import count, some

BASELINE_NAMES = ("without", "baseline", "control", "none", "without_skill", "old_skill")
MOST_EXAMPLES = 200
"""Per judge and status, and for failed runs."""


@dataclass(frozen=True)
class Findings:
    suite: str
    experiment: str
    baseline: str | None
    gate: Gate
    tallies: list[tallies.Tally]
    cases: pa.Table
    arms: pa.Table
    problems: list[dict[str, Any]]
    """Verdicts of completed runs that failed, are missing or are errors, each with its reason and evidence."""
    failed_runs: list[dict[str, Any]]
    absent: list[dict[str, Any]]
    left_out: list[dict[str, Any]]
    notes: list[str]
    warnings: list[str]
    """About the suite's files."""


def find(
    db: Database, applied: Applied, chosen: Chosen, baseline: str | None, only_runs: Sequence[str] | None = None
) -> Findings:
    suite = applied.suite
    keep_current_verdicts(db, applied)
    _keep_reported(db, chosen, only_runs)
    absent = [] if only_runs is not None or suite.runs else _absent(db, chosen)
    arm_rows = tallies.arm_summaries(db)
    arms = sorted({*arm_rows["arm"].to_pylist(), *(one["arm"] for one in absent)}) or ["default"]
    baseline = _baseline(arms, baseline, suite.baseline)
    counted = {(tally.judge, tally.arm): tally for tally in tallies.tallies(db)}
    every = [counted.get((j.name, arm)) or tallies.Tally(j.name, arm) for j in applied.judges for arm in arms]
    failed = db.rows(
        "SELECT arm, count(*) FROM reported WHERE is_last AND outcome = 'operational_failure' GROUP BY arm"
    )
    gaps = Gaps({arm: sum(one["arm"] == arm for one in absent) for arm in arms}, dict(failed), len(chosen.left_out))
    return Findings(
        suite=suite.id,
        experiment=chosen.name,
        baseline=baseline,
        gate=decide(suite.judges, suite.thresholds, [tally for tally in every if tally.arm != baseline], gaps),
        tallies=every,
        cases=tallies.case_scores(db),
        arms=arm_rows,
        problems=_problems(db),
        failed_runs=db.dicts(
            f"""SELECT run_id, case_id, arm, trial, attempt, failure_code FROM reported
            WHERE outcome = 'operational_failure' ORDER BY case_id, arm, trial, attempt LIMIT {MOST_EXAMPLES}"""
        ),
        absent=absent,
        left_out=chosen.left_out,
        notes=[*_notes(db, applied, chosen, only_runs), *_recorded_differently(db), *applied.notes],
        warnings=list(applied.suite.warnings),
    )


def _keep_reported(db: Database, chosen: Chosen, only_runs: Sequence[str] | None) -> None:
    db.load_keys("only_runs", only_runs or ())
    db.keep(
        "reported",
        """SELECT run_id, case_id, arm, trial, attempt, outcome, failure_code, cost_usd, damage,
            attempt = max(attempt) OVER (PARTITION BY case_id, arm, trial) AS is_last
        FROM suite_members WHERE experiment_id = $id AND ($all OR run_id IN (FROM only_runs))""",
        id=chosen.experiment_id,
        all=only_runs is None,
    )
    db.keep("counted", "FROM reported JOIN standing USING (run_id) WHERE is_last AND outcome <> 'dry_run'")


def _absent(db: Database, chosen: Chosen) -> list[dict[str, Any]]:
    return db.dicts(
        """FROM (SELECT unnest(plan, recursive := true) FROM live.experiment_facts WHERE experiment_id = $id)
        ANTI JOIN reported USING (case_id, arm, trial) ORDER BY ALL""",
        id=chosen.experiment_id,
    )


def _baseline(arms: Sequence[str], asked: str | None, of_suite: str | None) -> str | None:
    """The baseline is there to be compared with, so it is not gated. An only arm is always gated."""
    if asked is not None and asked not in arms:
        raise RejudgeError(f"There is no arm '{asked}' in this experiment. {suggest(asked, arms)}")
    names = [asked] if asked else [of_suite] if of_suite else BASELINE_NAMES
    return next((name for name in names if name in arms), None) if len(arms) > 1 else None


def _problems(db: Database) -> list[dict[str, Any]]:
    return db.dicts(
        f"""SELECT judge, status, run_id, case_id, arm, trial, reason, coalesce(evidence, []) AS evidence FROM counted
        WHERE outcome = 'completed' AND status IN ('fail', 'missing', 'error')
        QUALIFY row_number() OVER (PARTITION BY judge, status, arm ORDER BY case_id, trial) <= {MOST_EXAMPLES}
        ORDER BY judge, status, case_id, arm, trial"""
    )


def _notes(db: Database, applied: Applied, chosen: Chosen, only_runs: Sequence[str] | None) -> Iterator[str]:
    [(damaged, older, strangers, dry, covered, cases)] = db.rows(
        """SELECT list(DISTINCT case_id ORDER BY case_id) FILTER (damage IS NOT NULL),
            list(DISTINCT case_id ORDER BY case_id) FILTER (NOT current_task),
            list(DISTINCT case_id ORDER BY case_id) FILTER (task_hash IS NULL),
            count(*) FILTER (outcome = 'dry_run'), count(DISTINCT case_id) FILTER (task_hash IS NOT NULL),
            (SELECT count(*) FROM suite_cases WHERE current)
        FROM reported JOIN tied USING (run_id)"""
    )
    if not applied.suite.thresholds:
        yield "The suite has no thresholds, so failed verdicts do not fail the gate."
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
    if only_runs is not None:
        yield f"Only the {count(len(only_runs), 'run')} given counted, not all of {chosen.name}."
    if chosen.others:
        yield f"{chosen.name} is the newest of {chosen.others + 1:,} experiments. Report on another with --experiment."


def _recorded_differently(db: Database) -> Iterator[str]:
    """Someone who knows the figure that their runner printed will want to know why ours is another."""
    rows = db.rows(
        """SELECT judge, recorded_by, count(*) FILTER (v.status = 'pass'), count(*) FILTER (c.status = 'pass'),
            count(*), count(*) FILTER (c.status = 'pass' AND outcome <> 'completed')
        FROM counted c JOIN (
            SELECT * FROM raw.verdicts WHERE recorded_by IS NOT NULL
            QUALIFY row_number() OVER (PARTITION BY run_id, judge ORDER BY recorded_at DESC) = 1
        ) v USING (run_id, judge) WHERE c.status IS NOT NULL GROUP BY ALL
        HAVING bool_or(c.status IN ('pass', 'fail')) AND count(*) FILTER (v.status = 'pass')
            <> count(*) FILTER (c.status = 'pass')
        ORDER BY abs(count(*) FILTER (v.status = 'pass') - count(*) FILTER (c.status = 'pass')) DESC, judge"""
    )
    for judge, runner, theirs, ours, runs, uncounted in rows[:3]:
        aside = f", {uncounted} of them on a run that did not complete and so is not in the mean" if uncounted else ""
        recorded = f"{runner} recorded {count(theirs, 'pass', 'passes')} in {count(runs, 'run')}"
        yield f"{judge}: {recorded}; rejudge finds {ours}{aside}."
    if len(rows) > 3:
        yield f"Passes also differ from those recorded for {some(row[0] for row in rows[3:])}."
