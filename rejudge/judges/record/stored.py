"""Reading single runs back from the store's segments, in any process and with no database."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

import msgspec
import pyarrow as pa

from rejudge.schemas.capture import Capture
from rejudge.store.blobs import BlobReader
from rejudge.store.folder import Folder
from rejudge.store.log import Segment
from rejudge.store.segments import holding, opened

if TYPE_CHECKING:
    from rejudge.store.database import Database


class StoredFile(msgspec.Struct, frozen=True, gc=False):
    path: str
    role: str
    digest: str


class Step(msgspec.Struct, frozen=True):
    step: str
    reading_id: str


class StoredRun(msgspec.Struct, frozen=True):
    run_id: str
    case_id: str
    arm: str
    trial: int
    reading_id: str
    model: str | None
    outcome: str
    last_seq: int
    duration_ms: int | None
    turns: int | None
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cost_usd: float | None
    record: str | None
    input: str | None
    annotations: str | None
    annotations_yaml: str | None
    key_files: str | None
    files: list[StoredFile]
    steps: list[Step]


def stored_runs(db: "Database", run_ids: Sequence[str]) -> dict[str, StoredRun]:
    """Of the table `suite_runs`."""
    db.load_keys("wanted_runs", run_ids)
    own = ", ".join(f'"{name}"' for name in StoredRun.__struct_fields__ if name not in ("files", "steps"))
    rows = db.dicts(
        f"""WITH runs AS (FROM suite_runs SEMI JOIN wanted_runs ON key = run_id),
        files AS (
            SELECT owner AS run_id, list({{path: path, role: role, digest: digest}}) AS files
            FROM raw.files f SEMI JOIN wanted_runs ON key = owner GROUP BY owner),
        steps AS (
            SELECT run_id, list({{step: step, reading_id: r.reading_id}} ORDER BY step) AS steps
            FROM (SELECT run_id, unnest(steps, recursive := true) FROM runs) JOIN live.readings r USING (trace_id)
            GROUP BY run_id)
        SELECT {own}, coalesce(files.files, []) AS files, coalesce(steps.steps, []) AS steps
        FROM runs LEFT JOIN suite_cases USING (case_id, case_version)
        LEFT JOIN files USING (run_id) LEFT JOIN steps USING (run_id)"""
    )
    return {run.run_id: run for run in msgspec.convert(rows, list[StoredRun])}


class Sources(msgspec.Struct, frozen=True):
    """Where a batch of runs lies in the store."""

    folder: Folder
    capture: Capture
    blobs: tuple[Segment, ...]
    projections: list[Segment]

    @classmethod
    def of(cls, db: "Database", capture: Capture, runs: Iterable[StoredRun]) -> "Sources":
        ids = sorted(id for run in runs for id in (run.reading_id, *(step.reading_id for step in run.steps)))
        tables = ("messages", "tool_calls", "readings")
        segments = [segment for table in tables for segment in holding(db.segments(table), ids)]
        return cls(db.folder, capture, tuple(db.segments("blobs")), segments)


_blob_reader = lru_cache(maxsize=1)(BlobReader)


class RunReader:
    """A batch's runs lie together, so each column of a row group is decoded once, and only if a judge needs it."""

    def __init__(self, sources: Sources) -> None:
        self.capture = sources.capture
        self.blobs = _blob_reader(sources.folder, sources.blobs)
        self._sources = sources
        self._spans = cache(self._read_spans)
        self._column = lru_cache(maxsize=48)(self._read_column)

    def rows(self, table: str, reading_id: str, columns: tuple[str, ...]) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = []
        for segment, group, start, end in self._spans(table).get(reading_id, ()):
            rows += zip(*[self._column(segment, group, name)[start:end] for name in columns], strict=True)
        return rows

    def _read_spans(self, table: str) -> dict[str, list[tuple[int, int, int, int]]]:
        spans: dict[str, list[tuple[int, int, int, int]]] = {}
        for index, segment in enumerate(self._sources.projections):
            if segment.table != table:
                continue
            with opened(self._sources.folder, segment) as file:
                for group in range(file.num_row_groups):
                    start = 0
                    ids = file.read_row_group(group, ["reading_id"], use_threads=False)[0].to_pylist()
                    for id, same in groupby(ids):
                        end = start + len(list(same))
                        spans.setdefault(id, []).append((index, group, start, end))
                        start = end
        return spans

    def _read_column(self, segment: int, group: int, name: str) -> list[Any]:
        with opened(self._sources.folder, self._sources.projections[segment]) as file:
            column = file.read_row_group(group, [name], use_threads=False)[0]
        if not pa.types.is_timestamp(column.type):
            return list(column.to_pylist())
        # As traces write them. Arrow makes the text several times as fast as Python does.
        texts = column.cast(pa.timestamp("ms"), safe=False).cast(pa.string()).to_pylist()
        return [text and f"{text[:10]}T{text[11:]}Z" for text in texts]
