"""The store's folder: where it is, and the few file operations that everything else is built on."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rejudge.errors import StoreError

STORE_NAME = ".rejudge"
TOKEN_LENGTH = 23
_SUBFOLDERS = ("log", "segments", "checkpoints")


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


@dataclass(frozen=True)
class Folder:
    path: Path

    @classmethod
    def locate(cls, given: str | os.PathLike[str] | None = None) -> "Folder":
        given = given or os.environ.get("REJUDGE_STORE")
        if not given:
            here = Path.cwd()
            return cls((nearest_holding(here, STORE_NAME) or nearest_holding(here, ".git") or here) / STORE_NAME)
        if "://" in os.fspath(given):
            raise StoreError(f"{given}: this version keeps its store in a local folder. Give --store a path.")
        return cls(Path(given).expanduser().resolve())

    @property
    def exists(self) -> bool:
        return (self.path / "log").is_dir() and (self.path / "segments").is_dir()

    def check_usable(self) -> None:
        """Refuse a place that holds something else, since the store hides its folder from git and other users."""
        if self.path.is_file():
            raise StoreError(f"{self.path} is a file. Give --store a folder.")
        if not self.exists and set(self.names(".")) - {*_SUBFOLDERS, ".gitignore", ".DS_Store"}:
            raise StoreError(f"{self.path} holds other files, and no store. Give --store a new or empty folder.")

    def prepare(self, *more_subfolders: str) -> None:
        if not self.exists:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.chmod(0o700)
            (self.path / ".gitignore").write_text("*\n")
        for name in (*_SUBFOLDERS, *more_subfolders):
            (self.path / name).mkdir(mode=0o700, exist_ok=True)

    def names(self, subfolder: str) -> list[str]:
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

    def location(self, name: str) -> str:
        """What DuckDB and Arrow open."""
        return f"{self.path}/{name}"

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def write(self, name: str, data: bytes | memoryview) -> None:
        """Write a file under a name that nobody else uses, and wait for the disk."""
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
        """Make `name` appear whole, unless it exists. Of several racing writers exactly one gets True."""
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
        """Tells `is_idle` of this command, which waits for no other."""
        with self._locked(fcntl.LOCK_SH):
            yield

    def is_idle(self) -> bool:
        """Whether no command has the store open. False where that cannot be known."""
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
