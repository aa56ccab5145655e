"""What an edited judge would change: the table `standing` against `earlier`, and against people's labels."""

from dataclasses import dataclass

import pyarrow as pa

from rejudge.metrics.calibration import Agreement, calibrate
from rejudge.metrics.flips import flips
from rejudge.store.database import Database

MOST_FLIPS = 50


@dataclass(frozen=True)
class Trial:
    runs: int
    moves: list[tuple[str, str, int]]
    """How many verdicts went from each status to each other."""
    flips: pa.Table
    """The first of those."""
    errors: int
    commonest_error: str | None
    agreements: list[Agreement]
    """The edited judge's is the `current` one."""
    stored_versions: set[str]

    @property
    def is_broken(self) -> bool:
        return 0 < self.errors == self.runs


def sum_up(db: Database, suite_id: str) -> Trial:
    [(runs, errors, commonest)] = db.rows(
        "SELECT count(*), count(*) FILTER (status = 'error'), mode(reason) FILTER (status = 'error') FROM standing"
    )
    db.load("flipped", flipped := flips(db))
    moves = db.rows("SELECT old_status, new_status, count(*) FROM flipped GROUP BY ALL ORDER BY 3 DESC, 1, 2")
    stored = {version for (version,) in db.rows("SELECT DISTINCT judge_version FROM earlier")}
    return Trial(runs, moves, flipped.slice(0, MOST_FLIPS), errors, commonest, calibrate(db, suite_id), stored)
