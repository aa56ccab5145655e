"""The numbered commit log. A commit exists once its entry does, so it is atomic and needs no lock."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, TypeVar

import msgspec

from rejudge.errors import StoreError
from rejudge.store.folder import Folder

FORMAT = 2
"""Raise it when an earlier rejudge would misread what this one writes. An added column or table needs no raise."""
CHECKPOINT_EVERY = 32
_ENTRY_NAME = re.compile(r"\d{12}\.json")
# A store may come from elsewhere, so its log must not be able to name a file outside it.
SEGMENT_PATH = r"^segments/\w[\w-]*\.parquet\Z"
SegmentPath = Annotated[str, msgspec.Meta(pattern=SEGMENT_PATH)]


class Segment(msgspec.Struct, frozen=True, omit_defaults=True):
    table: Annotated[str, msgspec.Meta(pattern=r"^\w+\Z")]
    path: SegmentPath
    rows: int
    bytes: int
    unpacked_bytes: int
    sha256: str
    low: str | None = None
    """With `high`, the range of reading ids in a projection's segment, so that others need not be opened."""
    high: str | None = None
    shape: str | None = None
    """Segments of one table and shape have the same columns. Those of format 1 have none."""


class Commit(msgspec.Struct, frozen=True):
    format: int
    recorded_at: datetime
    action: str
    add: list[Segment]
    remove: list[SegmentPath] = []
    erases: bool = False
    """Facts leave the store with it, so whatever a running command has worked out may no longer hold."""


class Snapshot(msgspec.Struct, frozen=True):
    """The store as of one commit. A checkpoint is a snapshot written down."""

    format: int = FORMAT
    number: int = 0
    recorded_at: datetime = datetime.min
    segments: dict[str, list[Segment]] = {}
    replaced: dict[SegmentPath, datetime] = {}
    """Segments that compaction replaced, and when. Their files stay for readers that are still running."""

    def every_segment(self) -> list[Segment]:
        return [segment for segments in self.segments.values() for segment in segments]

    def next_time(self) -> datetime:
        """Now, but after the last commit even if this machine's clock is behind its writer's."""
        return max(datetime.now(UTC).replace(tzinfo=None), self.recorded_at + timedelta(microseconds=1))

    def after(self, commits: Sequence[Commit]) -> "Snapshot":
        removed = {path: commit.recorded_at for commit in commits for path in commit.remove}
        segments: dict[str, list[Segment]] = {}
        for group in (*self.segments.values(), *(commit.add for commit in commits)):
            for segment in group:
                if segment.path not in removed:
                    segments.setdefault(segment.table, []).append(segment)
        latest = max([self.recorded_at, *(commit.recorded_at for commit in commits)])
        return Snapshot(FORMAT, self.number + len(commits), latest, segments, self.replaced | removed)


class _Header(msgspec.Struct):
    format: int


_Entry = TypeVar("_Entry", Commit, Snapshot)


def _name(subfolder: str, number: int) -> str:
    return f"{subfolder}/{number:012}.json"


def _numbers(folder: Folder, subfolder: str, after: int = 0) -> list[int]:
    return sorted(int(name[:12]) for name in folder.names(subfolder, f"{after:012}") if _ENTRY_NAME.fullmatch(name))


def _read(folder: Folder, name: str, shape: type[_Entry]) -> _Entry:
    try:
        data = folder.read(name)
        if (found := msgspec.json.decode(data, type=_Header).format) > FORMAT:
            raise StoreError(
                f"{folder.path} has store format {found}, and this rejudge reads up to {FORMAT}. Upgrade rejudge."
            )
        return msgspec.json.decode(data, type=shape)
    except (FileNotFoundError, msgspec.DecodeError) as error:
        cause = "is missing" if isinstance(error, FileNotFoundError) else f"is damaged ({error})"
        raise StoreError(f"{folder.path}/{name} {cause}. Restore it from a backup.") from None


def commits_after(folder: Folder, number: int) -> list[Commit]:
    return _commits(folder, number + 1, max(_numbers(folder, "log", number), default=0))


def _commits(folder: Folder, first: int, last: int) -> list[Commit]:
    return folder.each(lambda number: _read(folder, _name("log", number), Commit), range(first, last + 1))


def read_snapshot(folder: Folder) -> Snapshot:
    folder.check_usable()
    checkpoints = _numbers(folder, "checkpoints")
    try:
        base = _read(folder, _name("checkpoints", checkpoints[-1]), Snapshot) if checkpoints else Snapshot()
    except StoreError:
        # A checkpoint only saves time, and a writer may just have pruned this one.
        base = Snapshot()
    return base.after(commits_after(folder, base.number))


def replayed(folder: Folder, number: int) -> Snapshot:
    """The store as of a commit, from the log alone."""
    return Snapshot().after(_commits(folder, 1, number))


def try_append(folder: Folder, snapshot: Snapshot, commit: Commit) -> Snapshot | None:
    """Put `commit` straight after `snapshot`. None if another writer took that place first."""
    folder.sync("segments")
    if not folder.create(_name("log", snapshot.number + 1), msgspec.json.encode(commit)):
        return None
    return snapshot.after([commit])


def checkpoint_if_due(folder: Folder, snapshot: Snapshot) -> None:
    if snapshot.number % CHECKPOINT_EVERY:
        return
    present = {f"segments/{name}" for name in folder.names("segments")}
    kept = {path: when for path, when in snapshot.replaced.items() if path in present}
    checkpoint = msgspec.structs.replace(snapshot, replaced=kept)
    folder.create(_name("checkpoints", snapshot.number), msgspec.json.encode(checkpoint))
    for number in _numbers(folder, "checkpoints")[:-2]:
        folder.delete(_name("checkpoints", number))
