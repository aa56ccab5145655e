"""Copies of a folder for agents to work in.

Copying a large repository takes far longer than checking it, so a copy is lent again after its changes are undone.
"""

import os
import shutil
import stat
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from rejudge.agents.listing import Link, Listing
from rejudge.errors import RejudgeError

Stamps = dict[str, tuple[int, ...]]
"""By path: the mode, and for all but folders, what changes with any write. No program can set a ctime back."""
_IDENTITY = ("user.name=rejudge", "user.email=rejudge@example.invalid")
# With that threshold every file goes into one pack, rather than a file of its own.
_QUICK = ("core.bigFileThreshold=1", "core.compression=0", "core.fsync=none", "maintenance.auto=false")
_COPIED_INDEX = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n"


@dataclass
class Copy:
    path: Path
    clean: Stamps
    last_seen: Stamps | None = None
    """Set it once nothing runs in the copy any more, to spare another look."""


class Stock:
    def __init__(self, files: Listing, folder: Path, git: bool = False) -> None:
        """The files are copied now, so that later edits to the project reach no run."""
        self._folder = Path(mkdtemp(dir=folder))
        self.original = self._folder / "original"
        self.original.mkdir()
        write(files, self.original)
        if git:
            commit_all(self.original)
        self._idle: list[Copy] = []
        self._lock = threading.Lock()

    @contextmanager
    def lent(self, dest: Path, for_good: bool = False) -> Iterator[Copy]:
        dest.parent.mkdir(parents=True, exist_ok=True)
        with self._lock:
            copy = self._idle.pop() if self._idle else None
        if copy:
            copy = Copy(copy.path.rename(dest), copy.clean)
        else:
            copy = Copy(Path(shutil.copytree(self.original, dest, symlinks=True)), stamps(dest))
        yield copy
        if not for_good and not dest.is_symlink():
            with suppress(OSError):  # What cannot be put right is not lent again.
                self._restore(copy)
                copy.path = dest.rename(Path(mkdtemp(dir=self._folder)) / "idle")
                with self._lock:
                    self._idle.append(copy)

    def _restore(self, copy: Copy) -> None:
        now = copy.last_seen or stamps(copy.path)
        for path in sorted(path for path, stamp in now.items() if copy.clean.get(path) != stamp):
            if path == "." or (stat.S_ISDIR(now[path][0]) and path in copy.clean):
                raise OSError("a folder has changed its mode or taken a file's place")
            if os.path.lexists(copy.path / path):
                (shutil.rmtree if stat.S_ISDIR(now[path][0]) else os.unlink)(copy.path / path)
        for path in sorted(path for path, stamp in copy.clean.items() if now.get(path) != stamp):
            if stat.S_ISDIR(copy.clean[path][0]):
                (copy.path / path).mkdir()
            else:
                shutil.copy2(self.original / path, copy.path / path, follow_symlinks=False)
            copy.clean[path] = _stamp((copy.path / path).lstat())


def write(files: Listing, folder: Path) -> None:
    for parent in {os.path.dirname(path) for path in files}:
        os.makedirs(folder / parent, exist_ok=True)
    for path, source in files.items():
        if os.path.lexists(dest := f"{folder}/{path}"):
            os.unlink(dest)
        if isinstance(source, Link):
            os.symlink(source.target, dest)
        elif isinstance(source, bytes):
            Path(dest).write_bytes(source)
        else:
            shutil.copyfile(source, dest)
            status = os.stat(source)
            os.chmod(dest, status.st_mode | stat.S_IWUSR)
            os.utime(dest, ns=(status.st_atime_ns, status.st_mtime_ns))


def stamps(top: Path) -> Stamps:
    found: Stamps = {}
    pending = [""]
    while pending:
        prefix = pending.pop()
        with suppress(OSError):
            found[prefix[:-1] or "."] = _stamp(os.lstat(f"{top}/{prefix}"))
            for entry in list(os.scandir(f"{top}/{prefix}")):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                else:
                    found[prefix + entry.name] = _stamp(entry.stat(follow_symlinks=False))
    return found


def commit_all(folder: Path) -> None:
    """The one commit of a new repository, or the next. The project's own history would hold the key."""
    if shutil.which("git") is None:
        return
    if not (folder / ".git").exists():
        _git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
        with (folder / ".git" / "config").open("a") as config:
            config.write(_COPIED_INDEX)
    _git(folder, "add", "--all", "--force")
    _git(folder, "commit", "--quiet", "--allow-empty", "--no-verify", "--message=Initial state")


def remove(folder: Path) -> None:
    """Tools such as Go's leave folders that may not be written to."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True, check=False)
        shutil.rmtree(folder, ignore_errors=True)


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _git(folder: Path, *arguments: str) -> None:
    env = {"PATH": os.environ.get("PATH", ""), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    settings = [word for setting in (*_IDENTITY, *_QUICK) for word in ("-c", setting)]
    done = subprocess.run(["git", *settings, *arguments], cwd=folder, env=env, capture_output=True, check=False)
    if done.returncode:
        raise RejudgeError(f"git could not {arguments[0]} a workspace: {done.stderr.decode(errors='replace').strip()}")
