"""Everything that a report says of one experiment, as plain results for any writer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa

from rejudge.errors import RejudgeError, suggest
from rejudge.judges.applying import Applied
from rejudge.judges.definition import NEEDS_MODEL
from rejudge.judges.standing import BASELINE_NAMES, Rivals, keep_standing
from rejudge.metrics import counting, notes, regression, scores
from rejudge.metrics.advice import unknowns_to_mend
from rejudge.metrics.case_gate import case_checks
from rejudge.metrics.counting import Only
from rejudge.metrics.deltas import Deltas, against_baseline, minimums
from rejudge.metrics.dual import Dual, Roles, find_dual, keep_planned, roles_of
from rejudge.metrics.experiments import Chosen, choose_rival
from rejudge.metrics.gate import Gaps, Gate, decide
from rejudge.metrics.scores import IN_CASE_ORDER
from rejudge.metrics.sureness import Sureness
from rejudge.metrics.tallies import Tally, tallies
from rejudge.metrics.targets import target_checks, target_rows
from rejudge.schemas.suite import Threshold
from rejudge.store.database import Database
from rejudge.wording import count, some

MOST_EXAMPLES = 200
"""Per judge and status, and for failed runs."""


@dataclass(frozen=True)
class ReportOptions:
    rivals: Rivals
    threshold: float | None = None
    no_llm: bool = False
    only: Only = field(default_factory=Only)
    min_delta: float | None = None
    confidence: float | None = None


@dataclass(frozen=True)
class Findings:
    suite: str
    experiment: str
    baseline: str | None
    gated_arms: list[str]
    by_case: bool
    """Whether the suite is better read case by case than judge by judge."""
    gate: Gate
    thresholds: Mapping[str, Threshold]
    regate: Callable[[Mapping[str, Threshold]], Gate]
    """The gate as it would be with other thresholds for the judges."""
    tallies: list[Tally]
    arms: pa.Table
    cases: pa.Table
    runs: pa.Table
    """The last attempt at each trial, with its score."""
    groups: list[scores.Score]
    """By category and by model."""
    passes: list[scores.Passes]
    deltas: Deltas
    changes: regression.Changes | None
    dual: Dual | None
    targets: list[dict[str, Any]]
    """The measurements of each docs build, if the experiment is of builds."""
    problems: list[dict[str, Any]]
    """Verdicts of completed runs that failed, are missing or are errors, each with its reason and evidence."""
    failed_runs: list[dict[str, Any]]
    absent: list[dict[str, Any]]
    left_out: list[dict[str, Any]]
    notes: list[str]
    warnings: list[str]
    """About the suite's files."""


@dataclass(frozen=True)
class Counted:
    """Comes with the tables `reported`, `absent_runs`, `counted` and `run_scores`."""

    arms: list[str]
    baseline: str | None
    gated_arms: list[str]
    absent: list[dict[str, Any]]
    roles: Roles | None
    """Of the arms, if the dual gate decides."""
    targets: list[dict[str, Any]]


def find(db: Database, applied: Applied, chosen: Chosen, options: ReportOptions) -> Findings:
    rival = _rival(db, applied, options.rivals, chosen)
    wanted = [one.experiment_id for one in (chosen, rival) if one]
    keep_standing(db, applied, replace(options.rivals, against=rival.name if rival else None), wanted)
    return find_standing(db, applied, chosen, options)


def with_rival_named(db: Database, applied: Applied, rivals: Rivals, chosen: Chosen) -> Rivals:
    """Pairwise judges need an experiment, where `against` may be a branch."""
    rival = _rival(db, applied, rivals, chosen)
    return replace(rivals, against=rival.name if rival else None)


def _rival(db: Database, applied: Applied, rivals: Rivals, chosen: Chosen) -> Chosen | None:
    return choose_rival(db, applied.experiment_ids, rivals.against, chosen.experiment_id) if rivals.against else None


def find_standing(db: Database, applied: Applied, chosen: Chosen, options: ReportOptions) -> Findings:
    """As `find`, once the table `standing` is there. It may be called again with other options."""
    suite, against = applied.suite, options.rivals.against
    rival = _rival(db, applied, options.rivals, chosen)
    if rival:
        count_experiment(db, applied, rival, replace(options, only=replace(options.only, runs=None)), is_rival=True)
        regression.keep_as_before(db)
    counted = count_experiment(db, applied, chosen, options)
    arms, baseline, gated_arms = counted.arms, counted.baseline, counted.gated_arms
    every = _every_tally(db, applied, arms, baseline)
    gated = [tally for tally in every if tally.arm in gated_arms]
    groups = scores.group_scores(db)
    summaries, cases = scores.arm_summaries(db, groups), scores.case_scores(db)

    unasked = {judge.name for judge in applied.judges if options.no_llm and judge.engine in NEEDS_MODEL}
    unasked |= {judge.name for judge in applied.judges if unasked and judge.engine == "reward"}
    unchecked = unasked - {tally.judge for tally in gated if tally.n}
    thresholds = {name: threshold for name, threshold in suite.thresholds.items() if name not in unchecked}
    recorded = chosen.threshold if suite.case_threshold is not None else None
    needs = next((one for one in (options.threshold, recorded, suite.case_threshold) if one is not None), None)
    on_cases = needs is not None or suite.majority
    wanted = dict(minimums(thresholds, gated_arms, options.min_delta))
    gated_cases = sum(arm in gated_arms for arm in cases["arm"].to_pylist()) if on_cases else 0
    sureness = Sureness(
        options.confidence, len(thresholds) * len(gated_arms) + len(wanted) + gated_cases, _run_cost(summaries)
    )

    deltas = against_baseline(db, applied, baseline, wanted, sureness)
    changes = regression.nothing_before(against, gated_arms) if against else None
    if rival:
        changes = regression.since_before(db, suite.name, rival.name, gated_arms, thresholds, sureness)
    if changes and not changes.deltas and all(j.engine == "pairwise" or j.is_leak_check for j in applied.judges):
        changes = None
    others = [*(case_checks(db, gated_arms, needs, sureness) if on_cases else ()), *deltas.checks]
    others += changes.checks if changes else ()
    dual = counted.roles and find_dual(db, chosen.experiment_id, counted.roles)
    others += dual.checks if dual else target_checks(db, arms[0]) if counted.targets else ()
    gaps = _gaps(db, counted, chosen)
    regate = partial(decide, suite.judges, tallies=gated, gaps=gaps, others=others, sureness=sureness)
    gate = regate(thresholds)
    if gate.decision == "inconclusive":
        gate = replace(gate, advice=list(unknowns_to_mend(db, arms if wanted or dual else gated_arms, sureness)))

    said = [*_about_gate(applied, options, bool(others), unasked, unchecked), *notes.about_runs(db)]
    if len(arms) > 1 and baseline is None:
        said.append("No arm has a baseline's name, so all are gated and there is no Δ. Name one with --baseline.")
    if chosen.others:
        said.append(f"{chosen.name} is the newest of {chosen.others + 1:,} experiments. Choose with --experiment.")
    if chosen.successor:
        said.append(f"{chosen.successor} is a newer experiment of the same name.")
    return Findings(
        suite=suite.id,
        experiment=chosen.name,
        baseline=baseline,
        gated_arms=gated_arms,
        by_case=on_cases or any(judge.cases for judge in suite.judges),
        gate=gate,
        thresholds=thresholds,
        regate=regate,
        tallies=every,
        arms=summaries,
        cases=cases,
        runs=scores.runs(db),
        groups=[group for group in groups if group.by != "arm"],
        passes=scores.passes(db),
        deltas=deltas,
        changes=changes,
        dual=dual,
        targets=counted.targets,
        problems=_problems(db),
        failed_runs=_failed_runs(db) if any(summaries["failed"].to_pylist()) else [],
        absent=counted.absent,
        left_out=chosen.left_out,
        notes=[*said, *notes.about_verdicts(db), *applied.notes],
        warnings=list(suite.warnings),
    )


def moved_between(db: Database, applied: Applied, before: Chosen, after: Chosen, options: ReportOptions) -> pa.Table:
    keep_standing(db, applied, options.rivals, [before.experiment_id, after.experiment_id])
    for chosen in (before, after):
        count_experiment(db, applied, chosen, options, is_rival=True)
        if db.rows("FROM counted WHERE status IS NULL LIMIT 1"):
            raise RejudgeError(f"The judges as they stand have not judged all of {chosen.name}. Run `rejudge judge`.")
        if chosen is before:
            regression.keep_as_before(db)
    return regression.MOVES.from_dicts(regression.moved_cases(db, before.name))


def count_experiment(
    db: Database, applied: Applied, chosen: Chosen, options: ReportOptions, is_rival: bool = False
) -> Counted:
    suite, only, asked = applied.suite, options.only, options.rivals.baseline
    counting.keep_reported(db, chosen.experiment_id, only)
    absent = [] if only.narrows or suite.runs else counting.planned_but_absent(db, chosen.experiment_id)
    targets = target_rows(db, chosen.experiment_id) if suite.dual_gate else []
    if suite.dual_gate and (stated := keep_planned(db, chosen.experiment_id)) is not None:
        absent = [] if replace(only, runs=None).narrows else stated
    arms = sorted({*(arm for (arm,) in db.rows("SELECT DISTINCT arm FROM reported")), *(one["arm"] for one in absent)})
    arms = arms or ["default"]
    if asked not in (None, suite.defaults.baseline, *arms) and not (is_rival or only.narrows):
        raise RejudgeError(f"There is no arm '{asked}' in this experiment. {suggest(asked or '', arms)}")
    # The baseline is there to be compared with, so it is not gated. An only arm always is.
    baseline = next((name for name in ([asked] if asked else BASELINE_NAMES) if name in arms and len(arms) > 1), None)
    # Beside an older version of a skill and no skill at all, only the candidate is gated.
    candidates = [arm for arm in arms if arm != baseline and (asked or arm not in BASELINE_NAMES)]
    gated_arms = candidates or [arm for arm in arms if arm != baseline]
    roles = roles_of(suite.dual_gate, arms, baseline) if suite.dual_gate and not targets else None
    if roles and roles.candidate in arms and roles.candidate != baseline:
        gated_arms, baseline = [roles.candidate], baseline or next((one for one in roles.controls if one in arms), None)
    if len(arms) > 1 and not only.narrows:
        absent += _lacking(db, gated_arms, absent)
    counting.keep_absent(db, absent)
    counting.keep_counted(db, baseline, options.no_llm)
    counting.keep_run_scores(db)
    return Counted(arms, baseline, gated_arms, absent, roles, targets)


def _gaps(db: Database, counted: Counted, chosen: Chosen) -> Gaps:
    arms = counted.arms
    failed = "SELECT arm, count(*) FROM reported WHERE is_last AND outcome = 'operational_failure' GROUP BY arm"
    return Gaps(
        {arm: sum(one["arm"] == arm for one in counted.absent) for arm in arms},
        dict(db.rows(failed)),
        len(chosen.left_out),
        arms[0] if set(arms) <= set(BASELINE_NAMES) and not counted.baseline else None,
    )


def _run_cost(arms: pa.Table) -> float | None:
    costs = [cost for cost in arms["cost_usd_per_run"].to_pylist() if cost is not None]
    return sum(costs) / len(costs) if costs else None


def _failed_runs(db: Database) -> list[dict[str, Any]]:
    return db.dicts(
        f"""SELECT run_id, case_id, arm, trial, attempt, failure_code,
            if(format = 'rejudge' OR failure_code = 'api_error', left(final_text, 2000), NULL) AS cause
        FROM (FROM reported WHERE outcome = 'operational_failure' ORDER BY case_id, arm, trial LIMIT {MOST_EXAMPLES})
        JOIN (SELECT reading_id, format, final_text FROM raw.readings) USING (reading_id)
        ORDER BY case_id, arm, trial, attempt"""
    )


def _every_tally(db: Database, applied: Applied, arms: Sequence[str], baseline: str | None) -> list[Tally]:
    """An empty one too where a threshold needs it, so that it is seen to have checked nothing."""
    found = {(tally.judge, tally.arm): tally for tally in tallies(db)}
    return [
        found.get((name, arm)) or Tally(name, arm)
        for name in dict.fromkeys(judge.name for judge in applied.judges)
        for arm in arms
        if (name, arm) in found or not found or (name in applied.suite.thresholds and arm != baseline)
    ]


def _about_gate(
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


def _lacking(db: Database, arms: Sequence[str], absent: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A case that another arm ran was meant for the gated arms too."""
    known = {(one["case_id"], one["arm"]) for one in absent}
    rows = db.dicts(
        """SELECT case_id, arm, 1 AS trial FROM (SELECT DISTINCT case_id FROM reported), unnest($arms) AS gated(arm)
        WHERE (case_id, arm) NOT IN (SELECT (case_id, arm) FROM reported) ORDER BY ALL""",
        arms=list(arms),
    )
    return [row for row in rows if (row["case_id"], row["arm"]) not in known]


def _problems(db: Database) -> list[dict[str, Any]]:
    shown = """outcome = 'completed' AND status IN ('fail', 'missing', 'error')
        AND (void IS NULL OR stop_reason = 'guard')"""
    return db.dicts(
        f"""SELECT judge, status, run_id, case_id, arm, trial, reason, coalesce(evidence, []) AS evidence FROM counted
        WHERE rowid IN (SELECT unnest(min_by(rowid, (length(case_id), case_id, trial), {MOST_EXAMPLES}))
                FROM counted WHERE {shown} GROUP BY judge, status, arm)
        ORDER BY judge, status, {IN_CASE_ORDER}, arm, trial"""
    )
