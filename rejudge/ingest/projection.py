"""The worker's half of an ingest: a batch of files in, segments of blobs and projections out."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from datetime import datetime
from functools import partial
from itertools import count
from typing import Any

import msgspec

from rejudge.digests import id_of
from rejudge.ingest import sources
from rejudge.ingest.readers import Reader, Source, Trace, reader_named
from rejudge.ingest.records import Damage, holds_lines
from rejudge.ingest.rows import add_event_rows, summary
from rejudge.ingest.session import Session
from rejudge.ingest.sources import Content
from rejudge.ingest.spill import spilling
from rejudge.schemas.tables import PROJECTIONS, TABLES
from rejudge.store.blobs import BlobReader, in_chunks
from rejudge.store.folder import Folder, new_token
from rejudge.store.log import Segment
from rejudge.store.segments import stamped, write_segments

SHARED_REVISION = 1
"""Added to every reader's revision. Raise it when rows change for all formats, as with a fix to file_access."""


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
    sent: dict[str, bytes] = {}
    """Its files by digest, for a worker that cannot open them."""


class Projected(msgspec.Struct):
    segments: list[Segment]
    traces: int


def revision_of(reader: Reader) -> int:
    return reader.revision + SHARED_REVISION


def trace_id_of(format: str, one_run: bool, files: Sequence[Content], copied_until: str | None) -> str:
    companions = [(file.path, file.digest) for file in files[1:]]
    return id_of(format, one_run, files[0].digest, companions, *filter(None, [copied_until]))


def source_of(content: Content, chunks: Callable[[Content], Iterator[bytes]]) -> Source:
    if content.size > sources.WHOLE_BYTES and holds_lines(next(chunks(content))):
        return lambda: sources.line_blocks(chunks(content))
    return b"".join(chunks(content))


def packed(batch: Batch) -> Batch:
    files = (*batch.new_blobs, *(file for job in batch.traces for file in job.files))
    distinct = {file.digest: file for file in files if file.location}
    return msgspec.structs.replace(
        batch, sent={digest: b"".join(sources.chunks_of(file)) for digest, file in distinct.items()}
    )


def project(batch: Batch) -> Iterator[Projected]:
    projection = _Projection(batch)
    collecting = gc.isenabled()
    gc.disable()  # The rows hold no cycles, and scanning them would cost a fifth of the time.
    try:
        projection.run()
    except BaseException:
        for segment in projection.segments:
            batch.folder.delete(segment.path)
        raise
    finally:
        if collecting:
            gc.enable()
    yield Projected(projection.segments, len(batch.traces))


class _Projection:
    def __init__(self, batch: Batch) -> None:
        self.segments: list[Segment] = []
        self._batch = batch
        self._stored = BlobReader(batch.folder, batch.stored_blobs)
        self._unsaved = {content.digest: content for content in batch.new_blobs}
        self._keys = map(f"{new_token()}{{:05x}}".format, count())
        self._tables: dict[str, list[tuple[Any, ...]]] = {name: [] for name in PROJECTIONS}
        self._blobs: list[tuple[str, int, bytes]] = []
        self._blob_bytes = 0

    def run(self) -> None:
        for job in self._batch.traces:
            source = source_of(job.files[0], self._chunks)
            companions = {file.path: b"".join(self._chunks(file)) for file in job.files[1:]}
            for file, data in zip(job.files, (source, *companions.values()), strict=False):
                if isinstance(data, bytes) and self._unsaved.pop(file.digest, None) is not None:
                    self._save(file.digest, in_chunks(data))
            with nullcontext() if isinstance(source, bytes) else spilling(partial(self._write, self._tables)):
                self._add_trace(job, Trace(source, companions, job.one_run, Damage(), job.copied_until))
        # Apart from the traces, so that a judge that opens an output file decompresses no trace.
        self._write({"blobs": self._blobs, **self._tables})
        self._blob_bytes = 0
        for content in self._unsaved.values():
            self._save(content.digest, self._chunks(content))
        self._write_blobs()

    def _chunks(self, content: Content) -> Iterator[bytes]:
        if (data := self._batch.sent.get(content.digest)) is not None:
            return in_chunks(data)
        return sources.chunks_of(content) if content.location else self._stored.chunks(content.digest)

    def _add_trace(self, job: TraceJob, trace: Trace) -> None:
        reader = reader_named(job.format)
        assert reader is not None
        sessions = reader.read(trace)
        # Stored runs point at parts by number, so a later revision may not leave one out.
        sessions += [Session(failure_code="empty_trace") for _ in range(job.least_parts - len(sessions))]
        for (part, session), key in zip(enumerate(sessions), self._keys, strict=False):
            row = (key, job.trace_id, part, reader.format, revision_of(reader), *summary(session, trace.damage))
            self._tables["readings"].append(row)
            add_event_rows(self._tables, key, session)

    def _save(self, digest: str, chunks: Iterator[bytes]) -> None:
        for number, chunk in enumerate(chunks):
            self._blobs.append((digest, number, chunk))
            self._blob_bytes += len(chunk)
            if self._blob_bytes >= sources.WHOLE_BYTES:
                self._write_blobs()

    def _write_blobs(self) -> None:
        self._write({"blobs": self._blobs})
        self._blob_bytes = 0

    def _write(self, tables: dict[str, list[Any]]) -> None:
        def part(table: str, rows: list[Any]) -> tuple[str, Any, tuple[str, str] | None]:
            span = (rows[0][0], rows[-1][0]) if table in PROJECTIONS else None
            arrow = stamped(TABLES[table].from_tuples(rows), self._batch.recorded_at)
            rows.clear()
            return table, arrow, span

        write_segments(self._batch.folder, (part(*one) for one in tables.items() if one[1]), self.segments)
