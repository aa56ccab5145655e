"""Reading single runs back from the store's segments, in any process and with no database."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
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

_EPOCH = datetime(1970, 1, 1)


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
    def __init__(self, sources: Sources) -> None:
        self.capture = sources.capture
        self.blobs = _blob_reader(sources.folder, sources.blobs)
        self._sources = sources
        self._spans = cache(self._read_spans)
        self._columns = lru_cache(maxsize=8)(self._read_columns)
        # Several judges look at one run in turn.
        self.rows = lru_cache(maxsize=16)(self._read_rows)

    def _read_rows(self, table: str, reading_id: str, columns: tuple[str, ...]) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = []
        for segment in holding((one for one in self._sources.projections if one.table == table), [reading_id]):
            for group, start, length in self._spans(segment).get(reading_id, ()):
                arrays = self._columns(segment, group, columns)
                rows += zip(*(array.slice(start, length).to_pylist() for array in arrays), strict=True)
        return rows

    def _read_spans(self, segment: Segment) -> dict[str, list[tuple[int, int, int]]]:
        """A reading's rows lie together, so each is a slice of a row group."""
        spans: dict[str, list[tuple[int, int, int]]] = {}
        with opened(self._sources.folder, segment) as file:
            for group in range(file.num_row_groups):
                start = 0
                for id, same in groupby(file.read_row_group(group, ["reading_id"], use_threads=False)[0].to_pylist()):
                    length = len(list(same))
                    spans.setdefault(id, []).append((group, start, length))
                    start += length
        return spans

    def _read_columns(self, segment: Segment, group: int, columns: tuple[str, ...]) -> list[pa.ChunkedArray]:
        with opened(self._sources.folder, segment) as file:
            table = file.read_row_group(group, list(columns), use_threads=False)
        return [_as_text(table[name]) if name.endswith("timestamp") else table[name] for name in columns]


def _as_text(times: pa.ChunkedArray) -> pa.Array:
    """As traces write them. Arrow's own conversion to datetime objects takes several times as long."""
    micros = pa.concat_arrays(times.chunks).view(pa.int64()).to_pylist()
    texts = [
        None if one is None else (_EPOCH + timedelta(0, 0, one)).isoformat("T", "milliseconds") + "Z" for one in micros
    ]
    return pa.array(texts, pa.string())
