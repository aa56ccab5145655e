"""The part of a result that a page shows: one arm of it, or the worst rows of a large table."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from rejudge.metrics.report import Findings
from rejudge.metrics.scores import IN_CASE_ORDER, SUCCESS
from rejudge.schemas.tables import INT, TEXT, table_of
from rejudge.store.database import Database

MOST_CASES, MOST_DOCS, MOST_TRIALS = 30, 20, 10


def of_arm(findings: Findings, arm: str | None, with_baseline: bool = False) -> Findings:
    """With the other arms hidden. To count it alone would change its score, which depends on there being a baseline."""
    if arm is None or (with_baseline and arm == findings.baseline):
        return findings
    kept = [arm, findings.baseline] if with_baseline and findings.baseline else [arm]
    shown, deltas = pc.field("arm").isin(kept), findings.deltas
    return replace(
        findings,
        gated_arms=[arm],
        tallies=[one for one in findings.tallies if one.arm in kept],
        arms=findings.arms.filter(shown),
        cases=findings.cases.filter(shown),
        runs=findings.runs.filter(shown),
        groups=[one for one in findings.groups if one.arm in kept],
        deltas=replace(deltas, scores=[one for one in deltas.scores if one.arm == arm]),
        problems=[one for one in findings.problems if one["arm"] in kept],
        failed_runs=[one for one in findings.failed_runs if one["arm"] in kept],
        absent=[one for one in findings.absent if one["arm"] in kept],
    )


@dataclass(frozen=True)
class HeatMap:
    cases: list[str]
    docs: list[str]
    cells: list[dict[str, Any]]
    all_cases: int
    all_docs: int


def heat_map(db: Database, case_docs: pa.Table) -> HeatMap:
    """The cases that miss their expected docs most, with the docs that those expect or read most."""
    db.load("case_docs", case_docs)
    db.keep(
        "heat",
        f"""WITH cells AS (
            SELECT case_id, path, expected, runs, least(read_runs + preloaded_runs, runs) AS seen_runs,
                coalesce(seen_runs / nullif(runs, 0), 0) AS share
            FROM case_docs WHERE expected OR seen_runs > 0
        ), worst AS (
            SELECT case_id, avg(share) FILTER (expected AND runs > 0) AS found FROM cells GROUP BY case_id
            ORDER BY found, case_id LIMIT {MOST_CASES}
        ), docs AS (
            SELECT path FROM cells SEMI JOIN worst USING (case_id) GROUP BY path
            ORDER BY count(*) FILTER (expected) DESC, sum(seen_runs) DESC, path LIMIT {MOST_DOCS})
        FROM cells JOIN worst USING (case_id) SEMI JOIN docs USING (path)""",
    )
    cells = db.dicts("FROM heat ORDER BY found, case_id")
    [totals] = db.rows(
        """SELECT count(DISTINCT case_id), count(DISTINCT path) FROM case_docs
        WHERE expected OR read_runs + preloaded_runs > 0"""
    )
    cases = list(dict.fromkeys(cell["case_id"] for cell in cells))
    return HeatMap(cases, sorted({cell["path"] for cell in cells}), cells, *totals)


@dataclass(frozen=True)
class TrialGrid:
    arms: list[str]
    cases: dict[str, dict[str, list[dict[str, Any]]]]
    """For each case and arm, its first trials."""
    all_cases: int
    most_trials: int


def trial_grid(db: Database, findings: Findings, most_cases: int = MOST_CASES) -> TrialGrid:
    """The cases that score lowest on a gated arm. A planned run that left no trace has the outcome `absent`."""
    db.load("grid_runs", findings.runs)
    db.load("grid_absent", table_of(case_id=TEXT, arm=TEXT, trial=INT).from_dicts(findings.absent))
    trials = "(FROM grid_runs UNION ALL BY NAME SELECT *, 'absent' AS outcome FROM grid_absent)"
    rows = db.dicts(
        f"""WITH worst AS (
            SELECT case_id, coalesce(avg(score) FILTER (arm IN $gated), -1) AS mean FROM {trials} GROUP BY case_id
            ORDER BY mean, {IN_CASE_ORDER} LIMIT {most_cases})
        SELECT *, {SUCCESS} AS success FROM (SELECT *, score AS x FROM {trials}) JOIN worst USING (case_id)
        QUALIFY row_number() OVER (PARTITION BY case_id, arm ORDER BY trial) <= {MOST_TRIALS}
        ORDER BY mean, {IN_CASE_ORDER}, trial""",
        gated=findings.gated_arms,
    )
    cases: dict[str, dict[str, list[dict[str, Any]]]] = {}
    unsure = {one["run_id"] for one in findings.problems if one["status"] != "fail"}
    for row in rows:
        row["unsure"] = row["run_id"] in unsure
        cases.setdefault(row["case_id"], {}).setdefault(row["arm"], []).append(row)
    arms = sorted({row["arm"] for row in rows}, key=lambda arm: (arm not in findings.gated_arms, arm))
    [totals] = db.rows(f"SELECT count(DISTINCT case_id), coalesce(max(trial), 0) FROM {trials}")
    return TrialGrid(arms, cases, *totals)
