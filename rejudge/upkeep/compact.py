"""Merging segments, and deleting the files that no commit needs."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from rejudge.store.compaction import READERS_FINISH_WITHIN, delete_replaced, groups_to_merge, merge_group
from rejudge.store.editing import Editor, edit
from rejudge.store.folder import Entry, Folder
from rejudge.store.log import SEGMENT_PATH, Snapshot, read_snapshot

MERGED_BYTES = 16 << 20
"""About one batch of an ingest, so that a worker still opens little more than its own runs."""
_HOLD_DRAFTS = ("log", "checkpoints", "replies", "batches")


@dataclass(frozen=True)
class Compacted:
    files_before: int
    bytes_before: int
    files: int
    bytes: int
    waiting_files: int
    """Replaced files that stay for now, since another command has the store open."""


def compact(folder: Folder) -> Compacted:
    before = folder.entries("segments")
    # Room first: on a full disk, the merging could not start without it.
    sweep(folder)
    abandoned = _abandoned(folder, before)
    edit(folder, partial(_remove_strays, abandoned))
    sweep(folder)
    edit(folder, _merge)
    waiting = sweep(folder).replaced
    after = folder.entries("segments")
    return Compacted(*_totals(before), *_totals(after), sum(entry.name in waiting for entry in after))


def sweep(folder: Folder, at_once: bool = False) -> Snapshot:
    """Delete the replaced segments and unfinished drafts that no running command can need."""
    # Read before the test for idleness, so that a command that starts after the test sees at least this commit.
    snapshot = read_snapshot(folder)
    delete_replaced(folder, snapshot, at_once or folder.is_idle())
    drafts = [entry for name in _HOLD_DRAFTS for entry in folder.entries(name) if entry.name.endswith(".tmp")]
    for draft in _abandoned(folder, drafts):
        folder.delete(draft.name)
    return snapshot


def strays(db: Editor, entries: Sequence[Entry]) -> list[str]:
    """Of files listed before `db` was opened, the segments that no commit names.

    They are removed through a commit, so that a writer that is still at work learns of it and commits no lost file.
    """
    known = {*db.snapshot.replaced, *(segment.path for segment in db.snapshot.every_segment())}
    return [entry.name for entry in entries if entry.name not in known and re.match(SEGMENT_PATH, entry.name)]


def _remove_strays(entries: Sequence[Entry], db: Editor) -> None:
    db.remove(strays(db, entries))
    db.commit("compact")


def _merge(db: Editor) -> None:
    for group in groups_to_merge(db.snapshot, MERGED_BYTES // 2, MERGED_BYTES):
        if len(group) > 1:
            db.stage_segments([merge_group(db.folder, group)])
            db.remove(segment.path for segment in group)
    db.commit("compact")


def _abandoned(folder: Folder, entries: list[Entry]) -> list[Entry]:
    """Those of the files whose writer is surely gone."""
    long_ago = time.time() - READERS_FINISH_WITHIN.total_seconds()
    return entries if folder.is_idle() else [entry for entry in entries if entry.modified < long_ago]


def _totals(entries: Sequence[Entry]) -> tuple[int, int]:
    return len(entries), sum(entry.size for entry in entries)
