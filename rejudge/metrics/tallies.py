"""Counts and means of the verdicts in the table `counted`: the last attempt at each trial of one experiment."""

from dataclasses import dataclass

import pyarrow as pa

from rejudge.metrics.intervals import intervals
from rejudge.store.database import Database


@dataclass(frozen=True)
class Tally:
    """One judge on one arm. All but `failed_runs` are of completed runs."""

    judge: str
    arm: str
    passed: int = 0
    failed: int = 0
    numbers: int = 0
    labels: int = 0
    total: float = 0.0
    """The sum of the values, with a pass as 1."""
    skipped: int = 0
    missing: int = 0
    errors: int = 0
    unjudged: int = 0
    failed_runs: int = 0
    """Runs that did not complete, and to which the judge might have applied."""
    commonest_label: str | None = None
    wins: int = 0
    is_leak_check: bool = False
    low: float | None = None
    """With `high`, the 95% interval of the mean. None if the values have no scale."""
    high: float | None = None

    @property
    def n(self) -> int:
        return self.passed + self.failed + self.numbers

    @property
    def mean(self) -> float | None:
        return self.total / self.n if self.n else None


def tallies(db: Database) -> list[Tally]:
    bounds = _judge_intervals(db)
    return [
        Tally(*row, *bounds.get(row[:2], ()))
        for row in db.rows(
            """SELECT judge, arm, count(*) FILTER (state = 'pass'), count(*) FILTER (state = 'fail'),
                count(value) FILTER (state = 'scored'), count(*) FILTER (state = 'scored' AND value IS NULL),
                coalesce(fsum(value) FILTER (outcome = 'completed'), 0), count(*) FILTER (state = 'skipped'),
                count(*) FILTER (state = 'missing'), count(*) FILTER (state = 'error'),
                count(*) FILTER (state = 'unjudged'),
                count(*) FILTER (outcome = 'operational_failure' AND by_case IS NOT true),
                mode(data ->> '$' ORDER BY data) FILTER (state = 'scored' AND json_type(data) = 'VARCHAR'),
                count(*) FILTER (state = 'scored' AND engine = 'pairwise' AND value = 1), bool_or(is_leak_check)
            FROM (SELECT *, if(outcome = 'completed', coalesce(status, 'unjudged'), NULL) AS state FROM counted)
            GROUP BY judge, arm"""
        )
    ]


def _judge_intervals(db: Database) -> dict[tuple[str, str], tuple[float, float]]:
    """For judges whose values have a scale: pass/fail, pairwise, or a `score_range`."""
    db.keep(
        "scaled",
        """SELECT (judge, arm) AS key, *, if(status = 'scored' AND engine <> 'pairwise', low, 0) AS bottom,
            if(status = 'scored' AND engine <> 'pairwise', high, 1) AS top, (value - bottom) / (top - bottom) AS x
        FROM (SELECT judge, arm, case_id, run_id, reading_id, batch_size, status, engine, value, low, high FROM counted
            WHERE outcome = 'completed' AND value IS NOT NULL)""",
    )
    found = intervals(db, _draws("scaled"), by_case=False)
    one_scale = "count(x) = count(*) AND min(bottom) = max(bottom) AND min(top) = max(top)"
    return {
        key: (bottom + found[key].low * (top - bottom), bottom + found[key].high * (top - bottom))
        for key, bottom, top in db.rows(
            f"SELECT key, min(bottom), min(top) FROM scaled GROUP BY key HAVING {one_scale}"
        )
    }


def _draws(table: str) -> str:
    """Runs that came from one execution rise and fall together, so they are one draw."""
    return f"""SELECT key, case_id, x FROM {table} WHERE batch_size = 1
        UNION ALL SELECT key, '', avg(x) FROM {table} WHERE batch_size > 1 GROUP BY key, reading_id"""


def keep_run_scores(db: Database) -> None:
    """The table `run_scores`. A run's score is the weighted share of its pass/fail judges that passed."""
    db.keep(
        "run_scores",
        """SELECT arm AS key, case_id, arm, outcome, reading_id, batch_size,
            sum(weight * value) FILTER (counts) / nullif(sum(weight) FILTER (counts), 0) AS x
        FROM (SELECT *, outcome = 'completed' AND status IN ('pass', 'fail') AS counts FROM counted)
        GROUP BY run_id, case_id, arm, outcome, reading_id, batch_size""",
    )


def case_scores(db: Database) -> pa.Table:
    """A case's score is the mean over its trials."""
    return db.arrow(
        """SELECT case_id, arm, avg(x) AS score, coalesce(max(x) - min(x) > 1e-9, false) AS flaky, count(x) AS trials,
            CASE WHEN count(x) > 0 THEN NULL WHEN bool_or(outcome = 'completed') THEN 'no judge passed or failed it'
                ELSE 'no run of it completed' END AS reason
        FROM run_scores GROUP BY case_id, arm ORDER BY case_id, arm"""
    )


def with_scores(db: Database, arms: pa.Table) -> pa.Table:
    """An arm's score is the mean over its cases."""
    found = intervals(db, _draws("run_scores"), by_case=True)
    for index, name in enumerate(("score", "low", "high")):
        values = [found[arm][index] if arm in found else None for arm in arms["arm"].to_pylist()]
        arms = arms.append_column(name, pa.array(values, pa.float64()))
    return arms


def arm_summaries(db: Database) -> pa.Table:
    """Over every attempt, since reliability is about those that had to be made again too."""
    return db.arrow(
        """SELECT arm, count(*) AS runs, count(*) FILTER (outcome = 'completed') AS completed,
            count(*) FILTER (outcome = 'operational_failure') AS failed,
            completed / nullif(completed + failed, 0) AS reliability,
            sum(cost_usd) AS cost_usd, count(*) - count(cost_usd) AS runs_without_cost
        FROM reported GROUP BY arm ORDER BY arm"""
    )
