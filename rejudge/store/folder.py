"""The store's folder: where it is, and the few file operations that everything else is built on."""

import fcntl
import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple, TypeVar

from rejudge.errors import StoreError
from rejudge.store.views import quoted
from rejudge.workers import Pool

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Given = TypeVar("Given")
Made = TypeVar("Made")

STORE_NAME = ".rejudge"
TOKEN_LENGTH = 23
MARK, MARK_TEXT = ".gitignore", b"*\n"
_SUBFOLDERS = ("log", "segments", "checkpoints")
OWN_NAMES = {*_SUBFOLDERS, "replies", "batches", MARK, ".DS_Store"}
_URL = re.compile(r"[a-zA-Z][\w+.:-]+://")


def is_url(place: str) -> bool:
    return _URL.match(place) is not None


def nearest_holding(start: Path, name: str) -> Path | None:
    """The nearest folder, from `start` upward, that has an entry called `name`."""
    return next((folder for folder in (start, *start.parents) if os.path.exists(folder / name)), None)


def new_token() -> str:
    """A unique name that sorts by time."""
    return f"{time.time_ns() // 1_000_000:011x}{os.urandom(6).hex()}"


class Entry(NamedTuple):
    name: str
    """From the store's folder."""
    size: int
    modified: float


class Folder(ABC):
    """Files are named from the store's folder, and never change once they are made."""

    path: Path | str
    """A URL, if it is not on this machine."""
    writes_at_once = 2

    @staticmethod
    def locate(given: str | os.PathLike[str] | None = None) -> "Folder":
        if not (place := os.fspath(given or os.environ.get("REJUDGE_STORE", "")).removeprefix("file://")):
            here = Path.cwd()
            home = nearest_holding(here, STORE_NAME) or nearest_holding(here, ".git") or here
            return LocalFolder(home / STORE_NAME)
        if is_url(place):
            from rejudge.store.s3 import folder_at

            return folder_at(place)
        return LocalFolder(Path(place).expanduser().resolve())

    @property
    @abstractmethod
    def exists(self) -> bool: ...

    def check_usable(self) -> None:
        """Refuse a place that holds something else, since the store hides its folder from git and other users."""
        if not self.exists and set(self.names("")) - OWN_NAMES:
            raise StoreError(f"{self.path} holds other files, and no store. Give --store a new or empty folder.")

    @abstractmethod
    def prepare(self, *more_subfolders: str) -> None:
        """Comes before any writing."""

    @abstractmethod
    def names(self, subfolder: str, after: str = "") -> list[str]:
        """It may leave out those that sort no later than `after`."""

    @abstractmethod
    def entries(self, subfolder: str) -> list[Entry]: ...

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def location(self, name: str, size: int) -> str:
        """What DuckDB opens."""

    def for_arrow(self, name: str, size: int) -> str | IO[bytes]:
        return self.location(name, size)

    @abstractmethod
    def attach(self, connection: "DuckDBPyConnection") -> None:
        """Let it read the segments, once it may read nothing else."""

    @abstractmethod
    def write(self, name: str, data: bytes | memoryview) -> None:
        """Write a file under a name that nobody else uses, and wait until it is durable."""

    @abstractmethod
    def create(self, name: str, data: bytes) -> bool:
        """Make `name` appear whole, unless it exists. Of several racing writers exactly one gets True.

        After an OSError the outcome can be looked up. After any other error, the file may yet appear.
        """

    @abstractmethod
    def sync(self, subfolder: str) -> None: ...

    @abstractmethod
    def delete(self, name: str) -> None: ...

    def drop_old_versions(self, but: Collection[str]) -> None:  # noqa: B027
        """Where deleted files can be brought back, put an end to that."""

    @abstractmethod
    def in_use(self) -> AbstractContextManager[None]:
        """Tells `is_idle` of this command, which waits for no other."""

    @abstractmethod
    def is_idle(self) -> bool:
        """Whether no command has the store open. False where that cannot be known."""

    def share_with(self, pool: Pool[Any, Any]) -> None:
        """Its workers are to read or write here."""
        pool.expect_same(f"the store {self.path}", partial(_exists, self.path))

    def each(self, operation: Callable[[Given], Made], items: Iterable[Given]) -> list[Made]:
        """In any order, and side by side where each has to wait for a server."""
        return list(map(operation, items))


def _exists(place: Path | str) -> bool:
    return Folder.locate(place).exists


@dataclass(frozen=True)
class LocalFolder(Folder):
    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / "log").is_dir() and (self.path / "segments").is_dir()

    def check_usable(self) -> None:
        if self.path.is_file():
            raise StoreError(f"{self.path} is a file. Give --store a folder.")
        super().check_usable()

    def prepare(self, *more_subfolders: str) -> None:
        if not self.exists:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.chmod(0o700)
            (self.path / MARK).write_bytes(MARK_TEXT)
        for name in (*_SUBFOLDERS, *more_subfolders):
            (self.path / name).mkdir(mode=0o700, exist_ok=True)

    def names(self, subfolder: str, after: str = "") -> list[str]:
        try:
            return os.listdir(self.path / subfolder)
        except FileNotFoundError:
            return []

    def entries(self, subfolder: str) -> list[Entry]:
        found = []
        for name in self.names(subfolder):
            with suppress(FileNotFoundError):
                status = os.lstat(self.path / subfolder / name)
                found.append(Entry(f"{subfolder}/{name}", status.st_size, status.st_mtime))
        return found

    def location(self, name: str, size: int) -> str:
        return f"{self.path}/{name}"

    def attach(self, connection: "DuckDBPyConnection") -> None:
        connection.execute(f"SET allowed_directories = [{quoted(f'{self.path}/segments')}]")

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def write(self, name: str, data: bytes | memoryview) -> None:
        descriptor = os.open(self.path / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
        except BaseException:
            self.delete(name)
            raise

    def create(self, name: str, data: bytes) -> bool:
        draft = f"{name}.{new_token()}.tmp"
        self.write(draft, data)
        try:
            os.link(self.path / draft, self.path / name)
        except FileExistsError:
            return False
        finally:
            self.delete(draft)
        self.sync(os.path.dirname(name))
        return True

    def sync(self, subfolder: str) -> None:
        descriptor = os.open(self.path / subfolder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def delete(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with self._locked(fcntl.LOCK_SH):
            yield

    def is_idle(self) -> bool:
        with self._locked(fcntl.LOCK_EX | fcntl.LOCK_NB) as locked:
            return locked

    @contextmanager
    def _locked(self, how: int) -> Iterator[bool]:
        with ExitStack() as closing:
            locked = False
            with suppress(OSError):
                descriptor = os.open(self.path / "segments", os.O_RDONLY)
                closing.callback(os.close, descriptor)
                fcntl.flock(descriptor, how)
                locked = True
            yield locked
