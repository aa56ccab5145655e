"""Exact file contents, kept once by SHA-256, in chunks."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

import pyarrow as pa

from rejudge.digests import EMPTY_DIGEST, digest_of
from rejudge.errors import StoreError
from rejudge.schemas.tables import TABLES
from rejudge.store.folder import Folder
from rejudge.store.log import Segment
from rejudge.store.segments import ROW_GROUP_BYTES, opened


def blob_rows(contents: Iterable[tuple[str, bytes]]) -> pa.Table:
    return TABLES["blobs"].from_tuples(
        [
            (digest, chunk, data[start : start + ROW_GROUP_BYTES])
            for digest, data in contents
            for chunk, start in enumerate(range(0, len(data), ROW_GROUP_BYTES))
        ]
    )


class BlobReader:
    """Reads blobs by digest. Files of neighbouring runs share a row group, so the last few groups are kept."""

    def __init__(self, folder: Folder, segments: Sequence[Segment]) -> None:
        self._folder = folder
        self._segments = segments
        self._group = lru_cache(maxsize=8)(self._read_group)

    def read(self, digest: str) -> bytes:
        if digest == EMPTY_DIGEST:
            return b""
        chunks = self._places.get(digest, {})
        data = b"".join(self._group(segment, group)[row].as_py() for _, (segment, group, row) in sorted(chunks.items()))
        if digest_of(data) != digest:
            raise StoreError(f"{self._folder.path} has lost the file with SHA-256 {digest}. Restore it from a backup.")
        return data

    @cached_property
    def _places(self) -> dict[str, dict[int, tuple[int, int, int]]]:
        places: dict[str, dict[int, tuple[int, int, int]]] = {}
        for index, segment in enumerate(self._segments):
            with opened(self._folder, segment) as file:
                for group in range(file.num_row_groups):
                    keys = file.read_row_group(group, ["digest", "chunk"], use_threads=False).to_pydict()
                    for row, (digest, chunk) in enumerate(zip(keys["digest"], keys["chunk"], strict=True)):
                        places.setdefault(digest, {})[chunk] = (index, group, row)
        return places

    def _read_group(self, segment: int, group: int) -> pa.ChunkedArray:
        with opened(self._folder, self._segments[segment]) as file:
            return file.read_row_group(group, ["data"], use_threads=False)["data"]
