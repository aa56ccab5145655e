"""Everything that a report says of one experiment, as plain results for any writer."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from rejudge.errors import RejudgeError
from rejudge.judges.applying import Applied
from rejudge.judges.definition import ASKS_MODEL
from rejudge.judges.standing import Rivals, keep_standing
from rejudge.metrics import early_stop, notes, problems, regression, scores
from rejudge.metrics.advice import unknowns_to_mend
from rejudge.metrics.case_gate import case_checks
from rejudge.metrics.deltas import Deltas, against_baseline, minimums
from rejudge.metrics.dual import Dual, find_dual
from rejudge.metrics.experiments import Chosen, choose_rival
from rejudge.metrics.gate import Gate, decide
from rejudge.metrics.lineup import ReportOptions, count_experiment, gaps_of
from rejudge.metrics.sureness import Sureness
from rejudge.metrics.tallies import Tally, tallies
from rejudge.metrics.targets import target_checks
from rejudge.schemas.suite import Threshold
from rejudge.store.database import Database

__all__ = ["Findings", "ReportOptions", "find", "find_standing", "moved_between", "with_rival_named"]


class Findings(Struct, frozen=True):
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
    stopped_early: bool = False
    """Whether `--adaptive` spared the absent runs. When it stopped depended on the scores, which biases them."""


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
    with db.side_by_side() as threads:
        start = threads.submit
        tallied = start(_every_tally, db, applied, arms, baseline)
        grouped = start(scores.group_scores, db)
        summed = start(lambda: scores.arm_summaries(db, grouped.result()))
        by_case = start(scores.case_scores, db)
        about_runs, about_verdicts = start(list, notes.about_runs(db)), start(list, notes.about_verdicts(db))
        examples, runs, passes = start(problems.bad_verdicts, db), start(scores.runs, db), start(scores.passes, db)
    every, groups, summaries, cases = tallied.result(), grouped.result(), summed.result(), by_case.result()
    gated = [tally for tally in every if tally.arm in gated_arms]

    unasked = {judge.name for judge in applied.judges if options.no_llm and judge.engine in ASKS_MODEL}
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
    dual = counted.roles and find_dual(db, chosen.experiment_id, counted.roles, deltas.excluded)
    others += dual.checks if dual else target_checks(db, arms[0]) if counted.targets else ()
    gaps = gaps_of(db, counted, chosen, options.rivals.baseline)
    if stopped_early := bool(counted.absent) and early_stop.is_adaptive(db, chosen.experiment_id):
        gaps = replace(gaps, looks=early_stop.looks_by_arm(db))
    regate = partial(decide, suite.judges, tallies=gated, gaps=gaps, others=others, sureness=sureness)
    gate = regate(thresholds)
    if gate.decision == "inconclusive":
        gate = replace(gate, advice=list(unknowns_to_mend(db, arms if wanted or dual else gated_arms, sureness)))

    said = [*notes.about_gate(applied, options, bool(others), unasked, unchecked), *about_runs.result()]
    if len(arms) > 1 and baseline is None:
        said.append("No arm has a baseline's name, so all are gated and there is no Δ. Name one with --baseline.")
    said += notes.about_baseline(db, chosen.experiment_id, baseline) if baseline else ()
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
        runs=runs.result(),
        groups=[group for group in groups if group.by != "arm"],
        passes=passes.result(),
        deltas=deltas,
        changes=changes,
        dual=dual,
        targets=counted.targets,
        problems=examples.result(),
        failed_runs=problems.failed_runs(db) if any(summaries["failed"].to_pylist()) else [],
        absent=counted.absent,
        left_out=chosen.left_out,
        notes=[*said, *about_verdicts.result(), *applied.notes],
        warnings=list(suite.warnings),
        stopped_early=stopped_early,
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


def _run_cost(arms: pa.Table) -> float | None:
    costs = [cost for cost in arms["cost_usd_per_run"].to_pylist() if cost is not None]
    return sum(costs) / len(costs) if costs else None


def _every_tally(db: Database, applied: Applied, arms: Sequence[str], baseline: str | None) -> list[Tally]:
    """An empty one too where a threshold needs it, so that it is seen to have checked nothing."""
    found = {(tally.judge, tally.arm): tally for tally in tallies(db)}
    return [
        found.get((name, arm)) or Tally(name, arm)
        for name in dict.fromkeys(judge.name for judge in applied.judges)
        for arm in arms
        if (name, arm) in found or not found or (name in applied.suite.thresholds and arm != baseline)
    ]
