"""From a query of single values to the samples that intervals are made of, summed up in the database.

Such a query gives `key`, `case_id`, `task_hash`, `x` (null if unknown), `share` (of one execution), and the ends of
the scale as `bottom` and `top` (null if it has none).
"""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from rejudge.metrics.intervals import Cell, Interval, Pairs, Sample, Scale
from rejudge.store.database import Database

Rows = list[tuple[Any, ...]]


def samples(db: Database, draws: str, by_case: bool = True) -> dict[Any, Sample]:
    rows = db.rows(
        f"""SELECT key, count(*), min(bottom), max(top), bool_and(bounded), n, total, squares, executions
        FROM ({_cells(draws, "case_id")}) GROUP BY ALL ORDER BY ALL"""
    )
    return {
        key: Sample(tuple((row[1], Cell(*row[5:])) for row in own), scale, by_case) for key, scale, own in _keyed(rows)
    }


def rates(db: Database, passes: str) -> dict[Any, Interval]:
    """Of a query that gives only `key`, `case_id`, and `x` as 0 or 1."""
    draws = f"SELECT *, 1 AS share, 0 AS bottom, 1 AS top FROM ({passes})"
    return {key: sample.interval() for key, sample in samples(db, draws, by_case=False).items()}


def pairs(db: Database, first: str, second: str) -> dict[tuple[Any, str], Pairs]:
    """By key and by the first query's `arm`, which is paired with the second's rows of the same `arm`."""
    rows = db.rows(
        f"""SELECT (key, arm), count(*), min(least(a.bottom, b.bottom)), max(greatest(a.top, b.top)),
            bool_and(a.bounded AND b.bounded),
            a.n, a.total, a.squares, a.executions, b.n, b.total, b.squares, b.executions
        FROM ({_cells(first, "arm, case_id, coalesce(task_hash, '') AS task")}) a
        JOIN ({_cells(second, "arm, case_id, coalesce(task_hash, '') AS task")}) b USING (key, arm, case_id, task)
        GROUP BY ALL ORDER BY ALL"""
    )
    return {
        key: Pairs(tuple((row[1], Cell(*row[5:9]), Cell(*row[9:])) for row in own), scale)
        for key, scale, own in _keyed(rows)
    }


def _cells(draws: str, by: str) -> str:
    return f"""SELECT key, {by}, count(*) AS n, fsum(x) AS total, fsum(x * x) AS squares, fsum(share) AS executions,
        min(coalesce(bottom, x)) AS bottom, max(coalesce(top, x)) AS top, count(top) = count(*) AS bounded
    FROM ({draws}) WHERE x IS NOT NULL GROUP BY ALL"""


def _keyed(rows: Rows) -> Iterator[tuple[Any, Scale, Rows]]:
    for key, group in groupby(rows, itemgetter(0)):
        own = list(group)
        yield key, Scale(min(row[2] for row in own), max(row[3] for row in own), all(row[4] for row in own)), own
