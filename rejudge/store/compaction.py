"""Merging the small segments that many small commits leave, so that reading stays quick."""

from datetime import timedelta

import pyarrow as pa

from rejudge.store.folder import Folder
from rejudge.store.log import FORMAT, Commit, Segment, Snapshot, commits_after, try_append
from rejudge.store.segments import by_shape, opened, rewrite_segments

COMPACT_EVERY = 16
SMALL_BYTES = 1 << 20
MERGED_BYTES = 64 << 20
READERS_FINISH_WITHIN = timedelta(days=1)


def compact_if_due(folder: Folder, snapshot: Snapshot) -> Snapshot:
    # One place before a multiple, so that the compaction itself is the commit that a checkpoint follows.
    if (snapshot.number + 1) % COMPACT_EVERY:
        return snapshot
    for path, when in snapshot.replaced.items():
        if snapshot.next_time() - when > READERS_FINISH_WITHIN:
            folder.delete(path)
    alike = (same for segments in snapshot.segments.values() for same in by_shape(segments).values())
    groups = [group for segments in alike if len(group := _small(segments)) >= 4]
    if not groups:
        return snapshot
    merged = [_merge(folder, group) for group in groups]
    replaced = [segment.path for group in groups for segment in group]
    while not snapshot.replaced.keys() & replaced:
        if done := try_append(folder, snapshot, Commit(FORMAT, snapshot.next_time(), "compact", merged, replaced)):
            return done
        snapshot = snapshot.after(commits_after(folder, snapshot.number))
    for segment in merged:
        folder.delete(segment.path)
    return snapshot


def _small(segments: list[Segment]) -> list[Segment]:
    return [segment for segment in segments if segment.unpacked_bytes < SMALL_BYTES][: MERGED_BYTES // SMALL_BYTES]


def _merge(folder: Folder, group: list[Segment]) -> Segment:
    parts = []
    for segment in group:
        with opened(folder, segment) as file:
            parts.append(file.read())
    return rewrite_segments(folder, group, pa.concat_tables(parts))
