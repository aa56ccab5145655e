"""Counts and means of the verdicts in the table `counted`: the last attempt at each trial of one experiment."""

from dataclasses import dataclass

import pyarrow as pa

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

    @property
    def n(self) -> int:
        return self.passed + self.failed + self.numbers

    @property
    def mean(self) -> float | None:
        return self.total / self.n if self.n else None


def tallies(db: Database) -> list[Tally]:
    return [
        Tally(*row)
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


def case_scores(db: Database) -> pa.Table:
    """A run's score is the weighted share of its pass/fail judges that passed. A case's is the mean over trials."""
    return db.arrow(
        """SELECT case_id, arm, avg(score) AS score, coalesce(max(score) - min(score) > 1e-9, false) AS flaky,
            count(score) AS trials,
            CASE WHEN count(score) > 0 THEN NULL WHEN bool_or(outcome = 'completed') THEN 'no judge passed or failed it'
                ELSE 'no run of it completed' END AS reason
        FROM (
            SELECT case_id, arm, outcome, sum(weight * value) FILTER (counts) / nullif(sum(weight) FILTER (counts), 0)
                AS score
            FROM (SELECT *, outcome = 'completed' AND status IN ('pass', 'fail') AS counts FROM counted)
            GROUP BY run_id, case_id, arm, outcome)
        GROUP BY case_id, arm ORDER BY case_id, arm"""
    )


def arm_summaries(db: Database) -> pa.Table:
    """Over every attempt, since reliability is about those that had to be made again too."""
    return db.arrow(
        """SELECT arm, count(*) AS runs, count(*) FILTER (outcome = 'completed') AS completed,
            count(*) FILTER (outcome = 'operational_failure') AS failed,
            completed / nullif(completed + failed, 0) AS reliability,
            sum(cost_usd) AS cost_usd, count(*) - count(cost_usd) AS runs_without_cost
        FROM reported GROUP BY arm ORDER BY arm"""
    )
