"""Passing over a folder whose files are as they were when it was last stored, without opening them.

As git does, it trusts that a file with the same size, inode and times has the same bytes. No program can set the time
of a file's last change of status, so even a copy that keeps the other times is noticed.
"""

import os
import time
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec

from rejudge.digests import digest_of, id_of
from rejudge.ingest.found import FoundExperiment
from rejudge.ingest.projection import revision_of
from rejudge.ingest.readers import reader_named
from rejudge.store.database import Database

NO_STAMP: dict[str, Any] = {"stamp": None, "formats": None}
_SECOND = 10**9
_TICK, _COARSE_TICK = _SECOND // 20, 2 * _SECOND
"""A file may change again within one tick of its file system's clock, and keep its times."""


def listing_of(found: FoundExperiment, options: object) -> str | None:
    """A hash of all that an ingest is told of a folder, taken before its files are read. None if it proves nothing."""
    files = [*found.files, *(file for run in found.runs for file in (run.trace, *run.files) if file)]
    now = time.time_ns()
    try:
        states = [
            (it.st_ctime_ns, it.st_mtime_ns, it.st_size, it.st_ino) for it in (os.stat(f.location) for f in files)
        ]
        told = msgspec.msgpack.encode((options, found, states), enc_hook=lambda _: None)
    except (OSError, ValueError, OverflowError):
        return None
    newest = max(states, default=(now,))[0]
    return digest_of(told) if now - newest > (_TICK if newest % _SECOND else _COARSE_TICK) else None


def stamp_columns(listing: str, run_ids: Iterable[str], formats: Collection[str]) -> dict[str, Any]:
    """They say that these readers made these runs, and no others, of the files as listed."""
    revisions = [reader and revision_of(reader) for reader in map(reader_named, sorted(formats))]
    return {"stamp": id_of(listing, sorted(run_ids), revisions), "formats": sorted(formats)}


def stored_as_listed(db: Database, found: Sequence[FoundExperiment]) -> dict[str, tuple[str, str, int]]:
    """By listing: the name, id and number of runs of each experiment to which an ingest would add nothing."""
    listings = {one.location: one.listing for one in found if one.listing}
    db.load_keys("places", listings)
    rows = db.rows(
        """SELECT location, stamp, formats, name, experiment_id, list(run_id) FROM (
            FROM live.experiment_facts e SEMI JOIN places ON key = location
            -- Of those that hold the same runs, an ingest picks the one that was last written to.
            WINDOW place AS (PARTITION BY location)
            QUALIFY placed_at = max(placed_at) OVER place AND recorded_at = max(recorded_at) OVER place)
        JOIN live.member_facts m USING (experiment_id) WHERE active AND stamp IS NOT NULL AND len(left_out) = 0
        GROUP BY ALL"""
    )
    return {
        listings[location]: (name, id, len(run_ids))
        for location, stamp, formats, name, id, run_ids in rows
        if stamp_columns(listings[location], run_ids, formats)["stamp"] == stamp
    }
