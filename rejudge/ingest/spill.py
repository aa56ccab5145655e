"""Lists and dicts that move to a temporary file while a large trace is read, so that memory stays level.

For any other trace they are plain lists and dicts. An item that has moved comes back as a copy, so a reader may change
only items that are not yet `settled`, or are among the `keep` newest.
"""

import pickle
from bisect import bisect_right
from collections import UserDict, UserList
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import accumulate, groupby
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from rejudge.errors import RejudgeError

if TYPE_CHECKING:
    import sqlite3

Item = TypeVar("Item")
STEP_BYTES = 8 << 20
_active: ContextVar["Spill | None"] = ContextVar("spill", default=None)


def _always(_: object) -> bool:
    return True


def listing(items: Iterable[Item] = (), keep: int = 0, settled: Callable[[Item], bool] = _always) -> list[Item]:
    if (spill := _active.get()) is None:
        return list(items)
    spool = _Spool(spill, keep, settled)
    spool.extend(items)
    return cast(list[Item], spool)


def lookup(keep: int = 0, settled: Callable[[Any], bool] = _always) -> dict[Any, Any]:
    """Its keys are strings, numbers or None."""
    return {} if (spill := _active.get()) is None else cast(dict[Any, Any], _Lookup(spill, keep, settled))


def passed(size: int) -> None:
    """So many more bytes have been read."""
    if spill := _active.get():
        spill.passed(size)


@contextmanager
def spilling(each_step: Callable[[], None]) -> Iterator[None]:
    import sqlite3

    # With no name, the file is private and goes with the process, however that ends.
    with closing(sqlite3.connect("")) as db:
        token = _active.set(Spill(db, each_step))
        try:
            yield
        except sqlite3.OperationalError as error:
            raise RejudgeError(
                f"A large trace needs temporary space ({error}). Point TMPDIR at a larger disk."
            ) from None
        finally:
            _active.reset(token)


class Spill:
    def __init__(self, db: "sqlite3.Connection", each_step: Callable[[], None]) -> None:
        db.executescript(
            """PRAGMA journal_mode = OFF; PRAGMA page_size = 32768; PRAGMA cache_size = -16384;
            CREATE TABLE parts (items); CREATE TABLE entries (owner, key, item, PRIMARY KEY (owner, key))"""
        )
        self.db = db
        self.grown: dict[int, _Spool | _Lookup] = {}
        self.lookups = 0
        self.part = lru_cache(maxsize=1)(self._read_part)
        self._each_step = each_step
        self._unmoved = 0

    def passed(self, size: int) -> None:
        if self._unmoved >= STEP_BYTES:
            grown, self.grown, self._unmoved = self.grown, {}, 0
            for one in grown.values():
                one.move()
            self._each_step()
        self._unmoved += size

    def write_part(self, items: list[Any]) -> "_Moved":
        data = pickle.dumps(items, pickle.HIGHEST_PROTOCOL)
        return _Moved(self.db.execute("INSERT INTO parts VALUES (?)", [data]).lastrowid or 0, len(items), len(data))

    def _read_part(self, row: int) -> list[Any]:
        with self.db.blobopen("parts", "items", row, readonly=True) as blob:
            return cast(list[Any], pickle.loads(blob.read()))


class _Moved(NamedTuple):
    row: int
    length: int
    size: int


class _Spool(UserList[Any]):
    def __init__(self, spill: Spill, keep: int, settled: Callable[[Any], bool]) -> None:
        self._spill, self._keep, self._settled = spill, keep, settled
        self._parts: list[_Moved | list[Any]] = []
        self._starts = [0]
        self._newest: list[Any] = []

    @property
    def data(self) -> list[Any]:  # type: ignore[override]
        """Any operation but those below brings all the items back."""
        if self._parts:
            self._newest, self._parts, self._starts = list(self), [], [0]
        return self._newest

    def append(self, item: Any) -> None:
        self._newest.append(item)
        self._spill.grown[id(self)] = self

    def extend(self, other: Iterable[Any]) -> None:
        for item in other:
            self.append(item)

    def __iadd__(self, other: Iterable[Any]) -> "_Spool":
        self.extend(other)
        return self

    def __len__(self) -> int:
        return self._starts[-1] + len(self._newest)

    def __iter__(self) -> Iterator[Any]:
        for part in [*self._parts, self._newest]:
            if isinstance(part, _Moved):
                self._spill.passed(part.size)
            yield from self._items(part)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[one] for one in range(len(self))[index]]
        index = range(len(self))[index]
        place = bisect_right(self._starts, index) - 1
        return self._items(self._parts[place] if place < len(self._parts) else self._newest)[
            index - self._starts[place]
        ]

    def _items(self, part: _Moved | list[Any]) -> list[Any]:
        return self._spill.part(part.row) if isinstance(part, _Moved) else part

    def move(self) -> None:
        older = max(len(self._newest) - self._keep, 0)
        waiting, self._parts, self._newest = [*self._parts, self._newest[:older]], [], self._newest[older:]
        for part in waiting:
            if isinstance(part, _Moved):
                self._parts.append(part)
                continue
            for settled, alike in groupby(part, self._settled):
                items = list(alike)
                self._parts.append(self._spill.write_part(items) if settled else items)
        self._starts = [0, *accumulate(part.length if isinstance(part, _Moved) else len(part) for part in self._parts)]


class _Lookup(UserDict[Any, Any]):
    def __init__(self, spill: Spill, keep: int, settled: Callable[[Any], bool]) -> None:
        self._spill, self._keep, self._settled = spill, keep, settled
        self._owner = spill.lookups = spill.lookups + 1
        self._newest: dict[Any, Any] = {}
        self._has_moved = False

    @property
    def data(self) -> dict[Any, Any]:  # type: ignore[override]
        """Any operation but those below brings all the entries back."""
        if self._has_moved:
            moved = self._spill.db.execute("SELECT item FROM entries WHERE owner = ? ORDER BY rowid", [self._owner])
            self._newest = dict(pickle.loads(entry) for (entry,) in moved) | self._newest
            self._spill.db.execute("DELETE FROM entries WHERE owner = ?", [self._owner])
            self._has_moved = False
        return self._newest

    def __setitem__(self, key: Any, item: Any) -> None:
        self._newest[key] = item
        self._spill.grown[id(self)] = self

    def __getitem__(self, key: Any) -> Any:
        if key in self._newest or not self._has_moved:
            return self._newest[key]
        wanted = (self._owner, repr(key))
        for (entry,) in self._spill.db.execute("SELECT item FROM entries WHERE owner = ? AND key = ?", wanted):
            return pickle.loads(entry)[1]
        raise KeyError(key)

    def get(self, key: Any, default: Any = None) -> Any:
        try:
            return self[key]
        except KeyError:
            return default

    def __contains__(self, key: Any) -> bool:
        return self.get(key, self) is not self

    def move(self) -> None:
        older = list(self._newest)[: max(len(self._newest) - self._keep, 0)]
        moving = ((key, self._newest.pop(key)) for key in older if self._settled(self._newest[key]))
        rows = ((self._owner, repr(entry[0]), pickle.dumps(entry, pickle.HIGHEST_PROTOCOL)) for entry in moving)
        self._has_moved |= self._spill.db.executemany("REPLACE INTO entries VALUES (?, ?, ?)", rows).rowcount > 0
