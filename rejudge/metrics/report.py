"""Everything that a report says of one experiment, as plain results for any writer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from rejudge.errors import RejudgeError, suggest
from rejudge.judges.applying import Applied
from rejudge.judges.definition import NEEDS_MODEL
from rejudge.judges.standing import BASELINE_NAMES, Rivals, keep_standing
from rejudge.metrics import notes, tallies
from rejudge.metrics.case_gate import case_checks
from rejudge.metrics.counting import keep_counted, keep_reported
from rejudge.metrics.experiments import Chosen
from rejudge.metrics.gate import Gaps, Gate, decide
from rejudge.schemas.tables import TEXT, table_of
from rejudge.store.database import Database
from rejudge.wording import count, some

MOST_EXAMPLES = 200
"""Per judge and status, and for failed runs."""


@dataclass(frozen=True)
class ReportOptions:
    rivals: Rivals
    threshold: float | None = None
    no_llm: bool = False
    only_runs: Sequence[str] | None = None


@dataclass(frozen=True)
class Findings:
    suite: str
    experiment: str
    baseline: str | None
    gated_arms: list[str]
    by_case: bool
    """Whether the suite is better read case by case than judge by judge."""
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


def find(db: Database, applied: Applied, chosen: Chosen, options: ReportOptions) -> Findings:
    suite = applied.suite
    keep_standing(db, applied, options.rivals)
    keep_reported(db, chosen.experiment_id, options.only_runs)
    absent = [] if options.only_runs is not None or suite.runs else _absent(db, chosen)
    arm_rows = tallies.arm_summaries(db)
    arms = sorted({*arm_rows["arm"].to_pylist(), *(one["arm"] for one in absent)}) or ["default"]
    baseline = _baseline(arms, options.rivals.baseline, suite.defaults.baseline)
    # Beside an older version of a skill and no skill at all, only the candidate is gated.
    candidates = [arm for arm in arms if arm != baseline and (options.rivals.baseline or arm not in BASELINE_NAMES)]
    gated_arms = candidates or [arm for arm in arms if arm != baseline]
    if len(arms) > 1 and options.only_runs is None:
        absent += _lacking(db, gated_arms, absent)
    db.load("absent_runs", table_of(case_id=TEXT, arm=TEXT).from_dicts(absent))
    keep_counted(db, baseline, options.no_llm)
    tallies.keep_run_scores(db)
    every = _every_tally(db, applied, arms, baseline)
    gated = [tally for tally in every if tally.arm in gated_arms]

    unasked = {judge.name for judge in applied.judges if options.no_llm and judge.engine in NEEDS_MODEL}
    unasked |= {judge.name for judge in applied.judges if unasked and judge.engine == "reward"}
    unchecked = unasked - {tally.judge for tally in gated if tally.n}
    thresholds = {name: threshold for name, threshold in suite.thresholds.items() if name not in unchecked}
    recorded = chosen.threshold if suite.case_threshold is not None else None
    needs = next((one for one in (options.threshold, recorded, suite.case_threshold) if one is not None), None)
    on_cases = []
    if needs is not None or suite.majority:
        on_cases = list(case_checks(db, gated_arms, needs))
    failed = "SELECT arm, count(*) FROM reported WHERE is_last AND outcome = 'operational_failure' GROUP BY arm"
    absences = {arm: sum(one["arm"] == arm for one in absent) for arm in arms}
    gaps = Gaps(
        absences,
        dict(db.rows(failed)),
        len(chosen.left_out),
        arms[0] if set(arms) <= set(BASELINE_NAMES) and not baseline else None,
    )

    said = [*_about_gate(applied, options, bool(on_cases), unasked, unchecked), *notes.about_runs(db)]
    if chosen.others:
        said.append(f"{chosen.name} is the newest of {chosen.others + 1:,} experiments. Choose with --experiment.")
    if chosen.successor:
        said.append(f"{chosen.successor} is a newer experiment of the same name.")
    return Findings(
        suite=suite.id,
        experiment=chosen.name,
        baseline=baseline,
        gated_arms=gated_arms,
        by_case=bool(on_cases) or any(judge.cases for judge in suite.judges),
        gate=decide(suite.judges, thresholds, gated, gaps, on_cases),
        tallies=every,
        cases=tallies.case_scores(db),
        arms=tallies.with_scores(db, arm_rows),
        problems=_problems(db),
        failed_runs=db.dicts(
            f"""SELECT run_id, case_id, arm, trial, attempt, failure_code,
                if(format = 'rejudge' OR failure_code = 'api_error', left(final_text, 2000), NULL) AS cause
            FROM (FROM reported WHERE outcome = 'operational_failure'
                ORDER BY case_id, arm, trial LIMIT {MOST_EXAMPLES})
            JOIN (SELECT reading_id, format, final_text FROM raw.readings) USING (reading_id)
            ORDER BY case_id, arm, trial, attempt"""
        ),
        absent=absent,
        left_out=chosen.left_out,
        notes=[*said, *notes.about_verdicts(db), *applied.notes],
        warnings=list(suite.warnings),
    )


def _every_tally(db: Database, applied: Applied, arms: Sequence[str], baseline: str | None) -> list[tallies.Tally]:
    """An empty one too where a threshold needs it, so that it is seen to have checked nothing."""
    found = {(tally.judge, tally.arm): tally for tally in tallies.tallies(db)}
    return [
        found.get((name, arm)) or tallies.Tally(name, arm)
        for name in dict.fromkeys(judge.name for judge in applied.judges)
        for arm in arms
        if (name, arm) in found or not found or (name in applied.suite.thresholds and arm != baseline)
    ]


def _about_gate(
    applied: Applied, options: ReportOptions, on_cases: bool, unasked: set[str], unchecked: set[str]
) -> Iterator[str]:
    if unasked:
        dropped = sorted(unchecked & applied.suite.thresholds.keys())
        yield (
            f"--no-llm: no model was asked, and {some(sorted(unasked))} counted only where a verdict was stored."
            + (f" Not checked: the thresholds of {some(dropped)}." if dropped else "")
        )
    if options.no_llm and applied.suite.task is not None:
        yield "--no-llm: no model was asked, so expectations counted only where a reply was stored."
    if not applied.suite.thresholds and not on_cases:
        yield "The suite has no thresholds, so failed verdicts do not fail the gate."
    if options.only_runs is not None:
        yield f"Only the {count(len(options.only_runs), 'run')} given counted. The stored experiment has more."


def _absent(db: Database, chosen: Chosen) -> list[dict[str, Any]]:
    return db.dicts(
        """FROM (SELECT unnest(plan, recursive := true) FROM live.experiment_facts WHERE experiment_id = $id)
        ANTI JOIN reported USING (case_id, arm, trial) ORDER BY ALL""",
        id=chosen.experiment_id,
    )


def _lacking(db: Database, arms: Sequence[str], absent: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A case that another arm ran was meant for the gated arms too."""
    known = {(one["case_id"], one["arm"]) for one in absent}
    rows = db.dicts(
        """SELECT case_id, arm, 1 AS trial FROM (SELECT DISTINCT case_id FROM reported), unnest($arms) AS gated(arm)
        WHERE (case_id, arm) NOT IN (SELECT (case_id, arm) FROM reported) ORDER BY ALL""",
        arms=list(arms),
    )
    return [row for row in rows if (row["case_id"], row["arm"]) not in known]


def _baseline(arms: Sequence[str], asked: str | None, of_suite: str | None) -> str | None:
    """The baseline is there to be compared with, so it is not gated. An only arm is always gated."""
    if asked not in (None, of_suite, *arms):
        raise RejudgeError(f"There is no arm '{asked}' in this experiment. {suggest(asked or '', arms)}")
    names = [asked] if asked else BASELINE_NAMES
    return next((name for name in names if name in arms), None) if len(arms) > 1 else None


def _problems(db: Database) -> list[dict[str, Any]]:
    return db.dicts(
        f"""SELECT judge, status, run_id, case_id, arm, trial, reason, coalesce(evidence, []) AS evidence FROM counted
        WHERE outcome = 'completed' AND status IN ('fail', 'missing', 'error')
            AND (void IS NULL OR stop_reason = 'guard')
        QUALIFY row_number() OVER (PARTITION BY judge, status, arm ORDER BY case_id, trial) <= {MOST_EXAMPLES}
        ORDER BY judge, status, case_id, arm, trial"""
    )
