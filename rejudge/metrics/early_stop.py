"""What may be concluded from an experiment that `--adaptive` stopped before its plan was done.

Its spared runs stay unknowns, so the gate's usual rule gives the decision that the whole plan would have given. One
test is added to that rule, and it can only fail a gate.
"""

import math

from rejudge.store.database import Database

MARK = "adaptive"
"""The name of a measurement that such an experiment has."""
RISK = 0.05
"""The most often that the test fails a suite whose true pass rates meet its thresholds, over all its looks."""


def is_adaptive(db: Database, experiment_id: str) -> bool:
    marked = "FROM raw.measurements WHERE experiment_id = $id AND name = $mark AND run_id IS NULL"
    return bool(db.has_rows("measurements") and db.rows(marked, id=experiment_id, mark=MARK))


def looks_by_arm(db: Database) -> dict[str, int]:
    """For each arm of `run_scores` that stands at the end of a round, how many such ends its plan has.

    Its cases must all have had the same trials, with the same to come, and each in a run of its own.
    """
    rows = db.rows(
        """SELECT arm, min(planned) - 1 FROM (
            SELECT arm, count(*) AS planned, count(*) FILTER (outcome = 'absent') AS spared, min(share) AS share
            FROM run_scores GROUP BY arm, case_id)
        GROUP BY arm HAVING count(DISTINCT (planned, spared)) = 1 AND min(spared) > 0 AND min(share) = 1"""
    )
    return dict(rows)


def is_out_of_reach(passed: int, n: int, required: float, tests: int) -> bool:
    """An exact binomial test, at an equal share of the risk for each look and threshold.

    Cases that differ in their pass rates only make so low a count rarer (Hoeffding, 1956).
    """
    if not 0 < required < 1 or passed > n * required - 1:
        return False
    logs = (_log_ways(n, k) + k * math.log(required) + (n - k) * math.log(1 - required) for k in range(passed + 1))
    return math.fsum(map(math.exp, logs)) <= RISK / tests


def _log_ways(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
