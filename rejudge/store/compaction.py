"""Merging the small segments that many small commits leave, so that reading stays quick."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial

import pyarrow as pa

from rejudge.store.folder import Folder
from rejudge.store.log import FORMAT, Commit, Segment, Snapshot, commits_after, try_append
from rejudge.store.segments import by_shape, read_segment, rewrite_segments

COMPACT_EVERY = 16
MANY_READINGS = 8
SMALL_BYTES = 1 << 20
MERGED_BYTES = 64 << 20
READERS_FINISH_WITHIN = timedelta(days=1)


def compact_if_due(folder: Folder, snapshot: Snapshot) -> Snapshot:
    # One place before a multiple, so that the compaction itself is the commit that a checkpoint follows.
    groups = [group for group in groups_to_merge(snapshot, SMALL_BYTES, MERGED_BYTES) if len(group) >= 4]
    if (snapshot.number + 1) % COMPACT_EVERY:
        # Every command reads all of `readings`, to which a large ingest adds a file for each batch.
        groups = [group for group in groups if group[0].table == "readings" and len(group) >= MANY_READINGS]
    else:
        delete_replaced(folder, snapshot)
    if not groups:
        return snapshot
    merged = [merge_group(folder, group) for group in groups]
    replaced = [segment.path for group in groups for segment in group]
    while not snapshot.replaced.keys() & {*replaced, *(segment.path for segment in merged)}:
        if done := try_append(folder, snapshot, Commit(FORMAT, snapshot.next_time(), "compact", merged, replaced)):
            return done
        snapshot = snapshot.after(commits_after(folder, snapshot.number))
    for segment in merged:
        folder.delete(segment.path)
    return snapshot


def delete_replaced(folder: Folder, snapshot: Snapshot, at_once: bool = False) -> None:
    long_ago = snapshot.next_time() - READERS_FINISH_WITHIN
    folder.each(folder.delete, [path for path, when in snapshot.replaced.items() if at_once or when < long_ago])
    if at_once:
        folder.drop_old_versions(but={segment.path for segment in snapshot.every_segment()})


def groups_to_merge(snapshot: Snapshot, small_bytes: int, merged_bytes: int) -> Iterator[list[Segment]]:
    for segments in snapshot.segments.values():
        for alike in by_shape(segments).values():
            group: list[Segment] = []
            size = 0
            for segment in (one for one in alike if one.unpacked_bytes < small_bytes):
                if (size := size + segment.unpacked_bytes) > merged_bytes:
                    yield group
                    group, size = [], segment.unpacked_bytes
                group.append(segment)
            yield group


def merge_group(folder: Folder, group: list[Segment]) -> Segment:
    return rewrite_segments(folder, group, pa.concat_tables(folder.each(partial(read_segment, folder), group)))
