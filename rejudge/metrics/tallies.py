"""Counts and means of the verdicts in the table `counted`: the last attempt at each trial of one experiment."""

from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from rejudge.metrics.counting import judge_values
from rejudge.metrics.draws import samples
from rejudge.metrics.intervals import Sample
from rejudge.store.database import Database


class Tally(Struct, frozen=True, dict=True):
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
    sample: Sample | None = None

    @property
    def n(self) -> int:
        return self.passed + self.failed + self.numbers

    @property
    def mean(self) -> float | None:
        return self.total / self.n if self.n else None

    @cached_property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        """Of the mean. Values with no scale that are all alike give no measure of their spread."""
        if self.sample is None or self.sample.scale.bottom == self.sample.scale.top:
            return None, None
        return self.sample.interval()[1:]


def tallies(db: Database) -> list[Tally]:
    found = samples(db, f"SELECT (judge, arm) AS key, * FROM ({judge_values()})", by_case=False)
    return [
        replace(Tally(*row), sample=found.get(row[:2]))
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
