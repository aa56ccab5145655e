"""A store in a bucket. A conditional write takes the place of the hard link that makes a commit."""

import posixpath
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Any

from rejudge.errors import StoreError
from rejudge.store.folder import MARK, MARK_TEXT, OWN_NAMES, Entry, Folder, Given, Made
from rejudge.store.urls import REQUESTS_AT_ONCE, file_system, modified, reaching, side_by_side

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SEGMENTS = "segment://"
_CREATE_TRIES = 6


@dataclass(frozen=True)
class RemoteFolder(Folder):
    path: str
    writes_at_once = REQUESTS_AT_ONCE
    _proved: set[str] = field(default_factory=set, compare=False, repr=False)
    """What need not be asked of the server again."""

    def __post_init__(self) -> None:
        file_system(self.path)

    @property
    def exists(self) -> bool:
        if not self._proved:
            # A bucket has no empty folders, so until its first commit a store is known by its mark.
            names = set(self.names(""))
            if {"log", "segments"} <= names or {MARK} <= names <= OWN_NAMES:
                self._proved.add("exists")
        return bool(self._proved)

    def prepare(self, *more_subfolders: str) -> None:
        if "conditional" in self._proved:
            return
        # For the other file systems fsspec looks and then writes, which would pass the trial and lose a race.
        if not self._system.async_impl or not self._refuses_a_second_mark():
            raise StoreError(
                f"{self.path} cannot do conditional writes (If-None-Match), without which one command could overwrite "
                "another's commit. Nothing was stored. Use a server that can, or a local folder."
            )
        self._proved.add("conditional")

    def _refuses_a_second_mark(self) -> bool:
        with reaching(self.path, "write to"), suppress(NotImplementedError):
            return not (self._put_if_absent(MARK, MARK_TEXT) and self._put_if_absent(MARK, MARK_TEXT))
        return False

    def names(self, subfolder: str, after: str = "") -> list[str]:
        return [posixpath.basename(entry.name) for entry in self.entries(subfolder, after)]

    def entries(self, subfolder: str, after: str = "") -> list[Entry]:
        place, found = self._at(subfolder).rstrip("/"), []
        with suppress(FileNotFoundError), reaching(self.path, "read"):
            for one in self._list(place, after):
                # A console's "create folder" leaves an empty file of the folder's own name.
                if (path := one["name"].rstrip("/")) != place:
                    name = posixpath.join(subfolder, posixpath.basename(path))
                    found.append(Entry(name, one.get("size") or 0, modified(one) or time.time()))
        return found

    def _list(self, place: str, after: str) -> Iterable[dict[str, Any]]:
        return list(self._system.ls(place, detail=True))

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        with reaching(f"{self.path}/{name}", "read"):
            return bytes(self._system.cat_file(self._at(name), start=start, end=end))

    def location(self, name: str, size: int) -> str:
        return f"{SEGMENTS}{size}/{name}"

    def for_arrow(self, name: str, size: int) -> IO[bytes]:
        from rejudge.store.ranges import open_segment

        return open_segment(self, name, size)

    def attach(self, connection: "DuckDBPyConnection") -> None:
        from rejudge.store.ranges import SegmentFiles

        connection.register_filesystem(SegmentFiles(self))
        # Most threads only wait for the server. To prefetch is to ask for whole columns, rather than page by page.
        connection.execute(
            f"SET allowed_directories = ['{SEGMENTS}']; SET GLOBAL prefetch_all_parquet_files = true;"
            f"SET threads = greatest(current_setting('threads'), {REQUESTS_AT_ONCE})"
        )

    def write(self, name: str, data: bytes | memoryview) -> None:
        with reaching(self.path, "write to"):
            self._system.pipe_file(self._at(name), bytes(data))

    def create(self, name: str, data: bytes) -> bool:
        for attempt in range(_CREATE_TRIES):
            with reaching(self.path, "write to"):
                if self._put_if_absent(name, data):
                    return True
            # If the reply to our write was lost, the client sent it again, and it is our own file that is in the way.
            with suppress(FileNotFoundError):
                return self.read(name) == data
            time.sleep(0.05 * 2**attempt)  # The rival's write is still under way, or has failed.
        raise StoreError(f"The server refuses to create {self.path}/{name}, yet has no such file. Try again.")

    def _put_if_absent(self, name: str, data: bytes) -> bool:
        try:
            self._system.pipe_file(self._at(name), data, mode="create")
        except FileExistsError:
            return False
        return True

    def sync(self, subfolder: str) -> None:
        """A write that the server has answered is durable."""

    def delete(self, name: str) -> None:
        with reaching(self.path, "delete from"), suppress(FileNotFoundError):
            self._system.rm_file(self._at(name))

    def in_use(self) -> AbstractContextManager[None]:
        return nullcontext()

    def is_idle(self) -> bool:
        """Readers may have no right to write, so they leave no sign. Replaced files wait out their day instead."""
        return False

    def each(self, operation: Callable[[Given], Made], items: Iterable[Given]) -> list[Made]:
        return list(side_by_side(operation, items))

    @property
    def _system(self) -> Any:
        return file_system(self.path)[0]

    def _at(self, name: str) -> str:
        return posixpath.join(file_system(self.path)[1], name)
