"""What a pool of workers does, wherever they run."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, Generic, Self, TypeVar

from msgspec import Struct

from rejudge.errors import RejudgeError

Batch = TypeVar("Batch")
Item = TypeVar("Item")
TimeLimit = Callable[[Batch, int], float | None]
"""The seconds that a batch has for its next item, given how many are done."""


def no_limit(batch: object, items_done: int) -> None:
    return None


class Lost(Struct, frozen=True):
    """A batch stopped before its next item."""

    items_done: int
    cause: str
    died: bool = False
    """Whether its process ended, rather than ran out of time."""


class Pool(ABC, Generic[Batch, Item]):
    """Runs the generator `function` on batches."""

    is_remote = False
    """Whether its workers may be on other machines."""

    def __init__(self, function: Callable[[Batch], Iterable[Item]]) -> None:
        self._function = function
        self._queue: deque[Iterator[Batch]] = deque()
        self._probes: list[tuple[str, Callable[[], object]]] = []

    def __enter__(self) -> Self:
        return self

    @abstractmethod
    def __exit__(self, *_: object) -> None: ...

    @abstractmethod
    def warm_up(self) -> None:
        """Let the workers start while the caller is still planning."""

    def expect_same(self, what: str, probe: Callable[[], object]) -> None:
        """A machine on which `probe` gives another result than here lacks `what`, and ends the command."""
        self._probes.append((what, probe))

    def submit(self, batches: Iterable[Batch]) -> None:
        """Batches are drawn only as workers fall free, the latest submitted first. `results` may be under way."""
        self._queue.appendleft(iter(batches))

    @abstractmethod
    def results(self, time_limit: TimeLimit[Batch] = no_limit) -> Iterator[tuple[Batch, Item | Lost]]: ...

    def _draw(self, most: int) -> list[Batch]:
        batches: list[Batch] = []
        while self._queue and len(batches) < most:
            if drawn := list(islice(self._queue[0], 1)):
                batches += drawn
            else:
                self._queue.popleft()
        return batches


def finished(results: Iterable[tuple[Any, Item | Lost]]) -> Iterator[Item]:
    """The items of work that runs none of the user's code, where a lost worker ends the command."""
    for _, item in results:
        if isinstance(item, Lost):
            raise RejudgeError(f"A worker stopped: {item.cause}. If memory ran out, set REJUDGE_WORKERS=1.")
        yield item
