"""95% intervals for a mean over this suite's cases, which hold with few cases and few trials.

Textbook intervals collapse when every trial of a case agrees, as three often do by chance. So each of the K cases
gets 1/K of an extra trial at each end of the scale: one at each end for the whole suite.
"""

from typing import Any, NamedTuple

from rejudge.metrics.student import two_sided_t
from rejudge.store.database import Database


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def intervals(db: Database, draws: str, by_case: bool) -> dict[Any, Interval]:
    """`draws` is a query that gives `key`, `case_id` and `x`, from 0 to 1. The result has an interval for each key.

    With `by_case` the mean is of the cases' means, else of all the draws.
    """
    rows = db.rows(
        f"""WITH cases AS (
            SELECT key, count(x) AS n, sum(x) AS total, sum(x * x) AS squares,
                1 / count(*) OVER (PARTITION BY key) AS extra
            FROM ({draws}) WHERE x IS NOT NULL GROUP BY key, case_id
        ), padded AS (
            SELECT *, {"1" if by_case else "n"} AS weight, n + 2 * extra AS size, (total + extra) / size AS centre,
                ((squares + extra) / size - centre * centre) / (size - 1) AS variance
            FROM cases
        )
        SELECT key, sum(n)::BIGINT, fsum(weight * total / n) / sum(weight), fsum(weight * centre) / sum(weight),
            sqrt(fsum(weight * weight * variance)) / sum(weight)
        FROM padded GROUP BY key"""
    )
    found = {}
    for key, draws_made, mean, centre, error in rows:
        margin = two_sided_t(max(draws_made - 1, 1)) * error
        found[key] = Interval(mean, max(0.0, min(mean, centre - margin)), min(1.0, max(mean, centre + margin)))
    return found
