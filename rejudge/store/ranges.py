"""Remote segments as files that fetch only the bytes that are read.

The log knows each one's size and none ever changes, so nothing is asked about a file, and what was fetched stays true.
"""

import io
import threading
from collections import OrderedDict
from datetime import UTC, datetime
from typing import IO, TYPE_CHECKING, Any, cast

from fsspec import AbstractFileSystem

if TYPE_CHECKING:
    from rejudge.store.remote import RemoteFolder

TAIL_BYTES = 64 << 10
"""Fetched in one piece: the footer, and all of a small segment."""
KEPT_BYTES = 128 << 20


class _Fetched:
    """The pieces of the files that were read last. A command's queries read the same narrow columns many times."""

    def __init__(self) -> None:
        self._files: OrderedDict[str, dict[int, bytes]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def find(self, file: str, start: int, end: int) -> memoryview | None:
        with self._lock:
            for first, piece in self._files.get(file, {}).items():
                if first <= start and end <= first + len(piece):
                    self._files.move_to_end(file)
                    return memoryview(piece)[start - first : end - first]
        return None

    def keep(self, file: str, start: int, piece: bytes) -> None:
        with self._lock:
            pieces = self._files.setdefault(file, {})
            self._size += len(piece) - len(pieces.get(start, b""))
            pieces[start] = piece
            while self._size > KEPT_BYTES:
                self._size -= sum(map(len, self._files.popitem(last=False)[1].values()))


_fetched = _Fetched()


class _Ranged(io.RawIOBase):
    def __init__(self, folder: "RemoteFolder", name: str, size: int) -> None:
        self._folder, self._name, self._size = folder, name, size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        start, end = self._position, min(self._position + len(buffer), self._size)
        if start >= end:
            return 0
        file, tail = f"{self._folder.path}/{self._name}", max(0, self._size - TAIL_BYTES)
        if (data := _fetched.find(file, start, end)) is None:
            first, last = (tail, self._size) if start >= tail else (start, end)
            if len(piece := self._folder.read(self._name, first, last)) != last - first:
                raise OSError(f"{file} is not of the size that the log gives")
            _fetched.keep(file, first, piece)
            data = memoryview(piece)[start - first : end - first]
        buffer[: len(data)] = data
        self._position = end
        return len(data)


def open_segment(folder: "RemoteFolder", name: str, size: int) -> IO[bytes]:
    return cast(IO[bytes], _Ranged(folder, name, size))


class SegmentFiles(AbstractFileSystem):  # type: ignore[misc]
    """All that DuckDB sees of the server: `segment://SIZE/NAME`, to read. It can neither list nor write."""

    protocol = "segment"
    cachable = False

    def __init__(self, folder: "RemoteFolder") -> None:
        super().__init__()
        self._folder = folder

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        name = self._strip_protocol(path)
        return {"name": name, "size": int(name.partition("/")[0]), "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime(2000, 1, 1, tzinfo=UTC)

    def _open(self, path: str, mode: str = "rb", **_: Any) -> IO[bytes]:
        size, name = path.split("/", 1)
        if mode != "rb":
            raise PermissionError("queries cannot write")
        return open_segment(self._folder, name, int(size))
