"""Exact file contents, kept once by SHA-256, in chunks."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import pyarrow as pa

from rejudge.digests import EMPTY_DIGEST
from rejudge.errors import StoreError
from rejudge.store.folder import Folder
from rejudge.store.log import Segment
from rejudge.store.segments import ROW_GROUP_BYTES, opened


def in_chunks(data: bytes) -> Iterator[bytes]:
    return (data[start : start + ROW_GROUP_BYTES] for start in range(0, len(data), ROW_GROUP_BYTES))


class _Joined(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size


def as_file(chunks: Iterator[bytes]) -> "io.BufferedReader[io.RawIOBase]":
    return io.BufferedReader(_Joined(chunks), 1 << 16)


class BlobReader:
    """Reads blobs by digest. Files of neighbouring runs share a row group, so the last few groups are kept."""

    def __init__(self, folder: Folder, segments: Sequence[Segment]) -> None:
        self._folder = folder
        self._segments = segments
        self._group = lru_cache(maxsize=8)(self._read_group)

    def read(self, digest: str) -> bytes:
        return b"".join(self.chunks(digest))

    def position(self, digest: str) -> tuple[int, int, int]:
        """Blobs read in this order decompress each row group once."""
        return self._places.get(digest, {}).get(0, (0, 0, 0))

    def chunks(self, digest: str) -> Iterator[bytes]:
        """Raises after the last one if they are not the file."""
        seen = hashlib.sha256()
        for _, (segment, group, row) in sorted(self._places.get(digest, {}).items()) if digest != EMPTY_DIGEST else ():
            seen.update(chunk := self._group(segment, group)[row].as_py())
            yield chunk
        if seen.hexdigest() != digest:
            raise StoreError(
                f"{self._folder.path} has lost the file with SHA-256 {digest}. Ingest it again, or merge a backup."
            )

    @cached_property
    def _places(self) -> dict[str, dict[int, tuple[int, int, int]]]:
        places: dict[str, dict[int, tuple[int, int, int]]] = {}
        for index, groups in enumerate(self._folder.each(self._keys, self._segments)):
            for group, keys in enumerate(groups):
                for row, (digest, chunk) in enumerate(zip(*keys.to_pydict().values(), strict=True)):
                    places.setdefault(digest, {})[chunk] = (index, group, row)
        return places

    def _keys(self, segment: Segment) -> list[pa.Table]:
        with opened(self._folder, segment) as file:
            groups = range(file.num_row_groups)
            return [file.read_row_group(group, ["digest", "chunk"], use_threads=False) for group in groups]

    def _read_group(self, segment: int, group: int) -> pa.ChunkedArray:
        with opened(self._folder, self._segments[segment]) as file:
            return file.read_row_group(group, ["data"], use_threads=False)["data"]
