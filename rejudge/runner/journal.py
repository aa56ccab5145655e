"""Finished runs on their way to the store. A crash leaves them here, where the same command finds them."""

import fcntl
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from rejudge.agents.copies import remove
from rejudge.errors import RejudgeError
from rejudge.ingest.found import File, FoundRun
from rejudge.ingest.session import utc
from rejudge.runner.finishing import Finished

_MARK = "finished.json"


class Journal:
    def __init__(self, folder: Path) -> None:
        self._runs = folder / "runs"
        self.stocks = folder / "stocks"
        self.scratch_prefix = f"rejudge-{folder.name[:8]}-"

    def new_folder(self) -> Path:
        self._runs.mkdir(exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self._runs))

    def add(self, folder: Path, finished: Finished) -> None:
        (draft := folder / f"{_MARK}.draft").write_bytes(msgspec.json.encode(finished))
        draft.rename(folder / _MARK)

    def waiting(self) -> dict[Path, list[FoundRun]]:
        marks = sorted(self._runs.glob(f"*/{_MARK}"))
        return {
            one.parent: list(_runs(one.parent, msgspec.json.decode(one.read_bytes(), type=Finished))) for one in marks
        }

    def clear(self) -> None:
        """Of everything but finished runs, whether this command left it or one that was killed."""
        unfinished = (folder for folder in self._runs.glob("*") if not (folder / _MARK).exists())
        for folder in (self.stocks, *unfinished, *Path(tempfile.gettempdir()).glob(f"{self.scratch_prefix}*")):
            remove(folder)


@contextmanager
def opened(key: str) -> Iterator[Journal]:
    folder = _own_folder() / key
    folder.mkdir(exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RejudgeError(
                "The same command is running already. Wait for it, or name another --experiment."
            ) from None
        journal = Journal(folder)
        journal.clear()
        journal.stocks.mkdir()
        try:
            yield journal
        finally:
            journal.clear()
            if not journal.waiting():
                remove(folder)
    finally:
        os.close(lock)


def slot_of(case_id: str, arm: str, trial: int, attempt: int) -> str:
    return f"{case_id}/{arm}/{trial}" + f".{attempt}" * (attempt > 1)


def _runs(folder: Path, one: Finished) -> Iterator[FoundRun]:
    for share, (case_id, stored) in enumerate(one.files.items()):
        trace, *files = (File(path, str(folder / place), role) for path, place, role in stored)
        slot = slot_of(case_id, one.arm, one.trial, one.attempt)
        run = FoundRun(slot, slot, trace, case_id, files, one.arm, one.trial, one.attempt, format=one.format)
        run.labelled = run.expected = run.one_run = run.may_be_text = True
        run.stated = one.stated | {"stated_started_at": utc(one.started_at), "share": share, "shares": len(one.files)}
        yield run


def _own_folder() -> Path:
    """Its name can be guessed, so it is not trusted until its owner is known."""
    folder = Path(tempfile.gettempdir()).resolve() / f"rejudge-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise RejudgeError(f"{folder} is not yours alone. Remove it, or set TMPDIR to another folder.")
    return folder
