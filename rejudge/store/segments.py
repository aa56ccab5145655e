"""Writing and reading segments: immutable zstd Parquet files, each with rows of one table."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from importlib import import_module
from threading import Thread
from typing import TYPE_CHECKING

import pyarrow as pa

from rejudge.digests import digest_of, id_of
from rejudge.errors import StoreError
from rejudge.schemas.tables import PROJECTIONS, TABLES, TIME
from rejudge.store.folder import Folder, new_token
from rejudge.store.log import Segment, read_snapshot

if TYPE_CHECKING:
    import pyarrow.parquet as pq

ROW_GROUP_BYTES = 4 << 20
OVERTAKEN = "`rejudge store` removed files that this command was using. The store is whole: run the command again."


class OvertakenError(StoreError):
    pass


def stamped(rows: pa.Table, when: datetime) -> pa.Table:
    return rows.append_column("recorded_at", pa.repeat(pa.scalar(when, TIME), rows.num_rows))


@cache
def current_shape(table: str) -> str:
    return id_of([f"{field.name} {field.type}" for field in TABLES[table].schema])[:8]


def by_shape(segments: Iterable[Segment]) -> dict[str | None, list[Segment]]:
    groups: dict[str | None, list[Segment]] = {}
    for segment in segments:
        groups.setdefault(segment.shape, []).append(segment)
    return groups


def new_path(table: str) -> str:
    return f"segments/{table}-{new_token()}.parquet"


def prepare_to_write() -> None:
    """The writer is imported while the caller waits for DuckDB."""
    Thread(target=import_module, args=["pyarrow.parquet"]).start()


def write_segment(folder: Folder, table: str, rows: pa.Table, span: tuple[str, str] | None = None) -> Segment:
    """Write stamped rows to the disk. Readers see them once a commit names the segment."""
    return _write(folder, table, rows, span or (None, None), current_shape(table))


def write_segments(
    folder: Folder, parts: Iterable[tuple[str, pa.Table, tuple[str, str] | None]], written: list[Segment]
) -> None:
    """Side by side, since each waits for the disk. They join `written` even if another fails, to be cleared up."""
    with ThreadPoolExecutor(folder.writes_at_once) as threads:
        for job in [threads.submit(lambda part: written.append(write_segment(folder, *part)), part) for part in parts]:
            job.result()


def rewrite_segments(folder: Folder, originals: Sequence[Segment], rows: pa.Table) -> Segment:
    """Write rows that were read from segments of one shape, which another version of rejudge may have given them."""
    ends = [end or "" for segment in originals for end in (segment.low, segment.high)]
    span = (min(ends), max(ends)) if all(ends) else (None, None)
    return _write(folder, originals[0].table, rows, span, originals[0].shape)


def _write(folder: Folder, table: str, rows: pa.Table, span: Sequence[str | None], shape: str | None) -> Segment:
    import pyarrow.parquet as pq

    bulky = TABLES[table].bulky if table in TABLES else ()
    narrow = [name for name in rows.column_names if name not in bulky]
    sink = pa.BufferOutputStream()
    pq.write_table(
        rows,
        sink,
        row_group_size=max(1, rows.num_rows * ROW_GROUP_BYTES // max(rows.nbytes, 1)),
        compression="zstd",
        compression_level=1,
        use_dictionary=narrow,
        write_statistics=narrow,
        write_page_checksum=True,
        store_schema=False,
    )
    data = memoryview(sink.getvalue())
    path = new_path(table)
    folder.write(path, data)
    return Segment(table, path, rows.num_rows, len(data), rows.nbytes, digest_of(data), span[0], span[1], shape)


@contextmanager
def opened(folder: Folder, segment: Segment) -> Iterator["pq.ParquetFile"]:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(folder.for_arrow(segment.path, segment.bytes), page_checksum_verification=True) as file:
            yield file
    except (OSError, pa.ArrowInvalid) as error:
        raise unreadable(folder, segment, fault_of(folder, segment) or f"cannot be read ({error})") from None


def read_segment(folder: Folder, segment: Segment) -> pa.Table:
    """For rewriting, where damage that went unseen would get a good checksum."""
    import pyarrow.parquet as pq

    return pq.ParquetFile(pa.BufferReader(checked_bytes(folder, segment))).read()


def checked_bytes(folder: Folder, segment: Segment) -> bytes:
    data, fault = _checked(folder, segment)
    if fault:
        raise unreadable(folder, segment, fault)
    return data


def fault_of(folder: Folder, segment: Segment) -> str | None:
    return _checked(folder, segment)[1]


def _checked(folder: Folder, segment: Segment) -> tuple[bytes, str | None]:
    try:
        data = folder.read(segment.path)
    except FileNotFoundError:
        return b"", "is missing"
    return data, None if digest_of(data) == segment.sha256 else "is damaged"


def unreadable(folder: Folder, segment: Segment, fault: str) -> StoreError:
    if fault == "is missing" and segment not in read_snapshot(folder).every_segment():
        return OvertakenError(OVERTAKEN)
    return StoreError(f"{folder.path}/{segment.path} {fault}. To see what that affects: rejudge store verify")


def holding(segments: Iterable[Segment], reading_ids: Sequence[str]) -> list[Segment]:
    """The segments that may hold rows of the sorted `reading_ids`."""

    def may_hold(segment: Segment) -> bool:
        if segment.table not in PROJECTIONS or segment.low is None or segment.high is None:
            return True
        first = bisect_left(reading_ids, segment.low)
        return first < len(reading_ids) and reading_ids[first] <= segment.high

    return [segment for segment in segments if may_hold(segment)]
