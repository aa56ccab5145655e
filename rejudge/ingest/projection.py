"""The worker's half of an ingest: a batch of files in, segments of blobs and projections out."""

import gc
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec

from rejudge.digests import digest_of
from rejudge.errors import RejudgeError
from rejudge.ingest.readers import Reader, Trace, reader_named
from rejudge.ingest.records import Damage
from rejudge.ingest.rows import add_event_rows, summary
from rejudge.ingest.session import Session
from rejudge.schemas.tables import PROJECTIONS
from rejudge.store.blobs import BlobReader, blob_rows
from rejudge.store.folder import Folder, new_token
from rejudge.store.log import Segment
from rejudge.store.segments import stamped, write_segment

SHARED_REVISION = 1
"""Added to every reader's revision. Raise it when rows change for all formats, as with a fix to file_access."""


class Content(msgspec.Struct, frozen=True):
    """A file's bytes: in the store already if it has no `location`."""

    path: str
    digest: str
    size: int = 0
    location: str | None = None


class TraceJob(msgspec.Struct, frozen=True):
    trace_id: str
    format: str
    one_run: bool
    files: list[Content]
    """The trace itself, then its companions."""
    least_parts: int = 1
    copied_until: str | None = None


class Batch(msgspec.Struct):
    folder: Folder
    recorded_at: datetime
    traces: list[TraceJob] = []
    new_blobs: list[Content] = []
    stored_blobs: list[Segment] = []
    size: int = 0


class Projected(msgspec.Struct):
    segments: list[Segment]
    traces: int


def revision_of(reader: Reader) -> int:
    return reader.revision + SHARED_REVISION


def project(batch: Batch) -> Iterator[Projected]:
    stored = BlobReader(batch.folder, batch.stored_blobs)
    rows = _Rows()
    unsaved = {content.digest: content for content in batch.new_blobs}
    trace_bytes: list[tuple[str, bytes]] = []
    collecting = gc.isenabled()
    gc.disable()  # The rows hold no cycles, and scanning them would cost a fifth of the time.
    try:
        for job in batch.traces:
            data = [_read(file) if file.location else stored.read(file.digest) for file in job.files]
            pairs = zip(job.files, data, strict=True)
            trace_bytes += [(file.digest, content) for file, content in pairs if unsaved.pop(file.digest, None)]
            rows.add_trace(job, data)
        segments = list(rows.write(batch))
    finally:
        if collecting:
            gc.enable()
    # Apart from the traces, so that a judge that opens an output file decompresses no trace.
    other_bytes = [(content.digest, _read(content)) for content in unsaved.values()]
    for contents in filter(None, (trace_bytes, other_bytes)):
        segments.append(write_segment(batch.folder, "blobs", stamped(blob_rows(contents), batch.recorded_at)))
    yield Projected(segments, len(batch.traces))


def _read(content: Content) -> bytes:
    """Only as many bytes as were hashed, since a running agent may have added more."""
    with open(content.location or "", "rb") as file:
        data = file.read(content.size)
    if digest_of(data) != content.digest:
        raise RejudgeError(f"{content.location} was rewritten while it was being stored. Run the command again.")
    return data


class _Rows:
    def __init__(self) -> None:
        self._token = new_token()
        self._tables: dict[str, list[tuple[Any, ...]]] = {name: [] for name in PROJECTIONS}

    def add_trace(self, job: TraceJob, data: list[bytes]) -> None:
        reader = reader_named(job.format)
        assert reader is not None
        companions = {file.path: content for file, content in zip(job.files[1:], data[1:], strict=True)}
        damage = Damage()
        sessions = reader.read(Trace(data[0], companions, job.one_run, damage, job.copied_until))
        # Stored runs point at parts by number, so a later revision may not leave one out.
        sessions += [Session(failure_code="empty_trace") for _ in range(job.least_parts - len(sessions))]
        for part, session in enumerate(sessions):
            key = f"{self._token}{len(self._tables['readings']):05x}"
            head = (key, job.trace_id, part, reader.format, revision_of(reader))
            self._tables["readings"].append((*head, *summary(session, damage)))
            add_event_rows(self._tables, key, session)

    def write(self, batch: Batch) -> Iterator[Segment]:
        for table, rows in self._tables.items():
            if rows:
                arrow = stamped(PROJECTIONS[table].from_tuples(rows), batch.recorded_at)
                yield write_segment(batch.folder, table, arrow, (rows[0][0], rows[-1][0]))
