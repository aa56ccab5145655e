"""A suite's cases, read in a thread while the store is: thousands of small files take as long as all the queries."""

from collections.abc import Callable, ItemsView, Iterator, Mapping, Sequence
from contextlib import suppress
from threading import Thread

from rejudge.schemas.suite import MANY_CASES, CaseSource


class ReadAhead(Mapping[str, CaseSource]):
    def __init__(self, names: Sequence[str], read: Callable[[str], CaseSource]) -> None:
        self._sources: dict[str, CaseSource | None] = dict.fromkeys(names)
        self._read = read
        self._reader = Thread(target=self._read_all, daemon=True)
        if len(names) >= MANY_CASES:
            self._reader.start()

    def __getitem__(self, name: str) -> CaseSource:
        source = self._sources[name] = self._sources[name] or self._read(name)
        return source

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)

    def items(self) -> ItemsView[str, CaseSource]:
        if self._reader.is_alive():
            self._reader.join()
        return super().items()

    def _read_all(self) -> None:
        # Whoever asks for the case that cannot be read gets the error.
        with suppress(OSError):
            for name in self._sources:
                self[name]
