"""The table `run_scores`, summed up by case, arm, category and model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import pyarrow as pa

from rejudge.metrics.draws import samples
from rejudge.metrics.intervals import Cell, Sample
from rejudge.schemas.tables import FLOAT, INT
from rejudge.store.database import Database

MOST_K = 10
IN_CASE_ORDER = r"regexp_replace(case_id, '\d+$', ''), length(case_id), case_id"
"""So that case-2 comes before case-10."""
SUCCESS = "x >= 1 - 1e-9"
USAGE = {"cost_usd": "r.cost_usd", "tokens": "tokens", "duration_ms": "duration_ms", "turns": "turns / batch_size"}
_GROUPS = ("arm", "category", "model")


@dataclass(frozen=True)
class Score:
    """The mean of the cases' means, over one arm or a part of it."""

    by: str
    """arm, category or model."""
    name: str
    arm: str
    cases: int
    n: int
    score: float
    low: float
    high: float


@dataclass(frozen=True)
class Passes:
    """The chance that any of k trials of a case succeeds, and that all do, over the cases that have k."""

    arm: str
    k: int
    cases: int
    pass_at_k: float
    pass_all_k: float


def group_scores(db: Database) -> list[Score]:
    parts = (f"SELECT ('{by}', {by}, arm) AS key, * FROM run_scores WHERE {by} IS NOT NULL" for by in _GROUPS)
    return [
        Score(by, name, arm, sample.cases, sample.runs, *sample.interval())
        for (by, name, arm), sample in samples(db, " UNION ALL ".join(parts)).items()
    ]


def case_scores(db: Database) -> pa.Table:
    """A case's score is the mean over its trials."""
    cases = db.arrow(
        f"""SELECT case_id, arm, list_avg(list_sort(list(x))) AS score,  -- In one order, for the same last digit.
            coalesce(max(x) - min(x) > 1e-9, false) AS flaky, count(x) AS trials,
            CASE WHEN count(x) > 0 THEN NULL WHEN bool_or(outcome = 'completed') THEN 'no judge passed or failed it'
                ELSE 'no run of it completed' END AS reason,
            count(*) FILTER ({SUCCESS}) AS successes, any_value(category) AS category, fsum(x * x) AS squares
        FROM run_scores WHERE outcome <> 'absent' GROUP BY case_id, arm ORDER BY {IN_CASE_ORDER}, arm"""
    )
    ends = list(map(_case_interval, *(cases[name].to_pylist() for name in ("trials", "score", "squares"))))
    for index, name in enumerate(("low", "high")):
        cases = cases.append_column(name, pa.array([end[index] for end in ends], FLOAT))
    return cases.drop_columns("squares")


def passes(db: Database) -> list[Passes]:
    rows = db.rows(
        f"""SELECT arm, list((alike, n, won)) FROM (SELECT arm, n, won, count(*) AS alike FROM (
            SELECT arm, count(x) AS n, count(*) FILTER ({SUCCESS}) AS won FROM run_scores GROUP BY arm, case_id)
        WHERE n > 0 GROUP BY ALL) GROUP BY arm ORDER BY arm"""
    )
    return [
        _passes(arm, k, cases) for arm, cases in rows for k in range(1, min(max(n for _, n, _ in cases), MOST_K) + 1)
    ]


def runs(db: Database) -> pa.Table:
    return db.arrow(
        """SELECT run_id, case_id, arm, trial, outcome, failure_code, x AS score FROM run_scores
        WHERE outcome <> 'absent'"""
    )


def arm_summaries(db: Database, scores: Sequence[Score]) -> pa.Table:
    """Reliability, and the price of a success, are over every attempt. Figures per run are over completed ones."""
    usage = (
        f"""favg({column}) FILTER (outcome = 'completed') AS {name}_per_run,
        favg({column}) * count(*) FILTER (outcome <> 'dry_run') / nullif(successes, 0) AS {name}_per_success"""
        for name, column in USAGE.items()
    )
    arms = db.arrow(
        f"""SELECT arm, count(*) AS runs, count(*) FILTER (outcome = 'completed') AS completed,
            count(*) FILTER (outcome = 'operational_failure') AS failed,
            completed / nullif(completed + failed, 0) AS reliability,
            fsum(r.cost_usd) AS cost_usd, count(*) - count(r.cost_usd) AS runs_without_cost,
            bool_or(cost_estimated) AS cost_estimated, count(*) FILTER ({SUCCESS}) AS successes, {", ".join(usage)}
        FROM reported r LEFT JOIN (SELECT run_id, x FROM run_scores) USING (run_id) GROUP BY arm ORDER BY arm"""
    )
    own = {score.arm: score for score in scores if score.by == "arm"}
    for name, type in (("cases", INT), ("n", INT), ("score", FLOAT), ("low", FLOAT), ("high", FLOAT)):
        values = [getattr(own.get(arm), name, None) for arm in arms["arm"].to_pylist()]
        arms = arms.append_column(name, pa.array(values, type))
    return arms


@cache
def _case_interval(trials: int, score: float | None, squares: float) -> tuple[float | None, float | None]:
    if score is None:
        return None, None
    return Sample(((1, Cell(trials, score * trials, squares, trials)),)).interval()[1:]


def _passes(arm: str, k: int, cases: Sequence[tuple[int, int, int]]) -> Passes:
    """Over every choice of k of a case's trials, which has no bias."""
    enough = [(alike, n, won) for alike, n, won in cases if n >= k]
    total = sum(alike for alike, _, _ in enough)
    none = math.fsum(alike * math.comb(n - won, k) / math.comb(n, k) for alike, n, won in enough)
    every = math.fsum(alike * math.comb(won, k) / math.comb(n, k) for alike, n, won in enough)
    return Passes(arm, k, total, 1 - none / total, every / total)
