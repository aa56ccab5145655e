"""One module per trace format, each with a `READER`. Other packages add theirs as `rejudge.readers` entry points."""

import pkgutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import islice
from typing import Any

import msgspec

from rejudge.ingest.records import Damage, loose_records
from rejudge.ingest.session import Session

RECORDS_TO_RECOGNISE = 100


@dataclass(frozen=True)
class Trace:
    data: bytes
    companions: Mapping[str, bytes]
    """Subagents' files, by their path from the run's folder."""
    one_run: bool
    """The file's place says that it is one run, however many sessions it holds."""
    damage: Damage


@dataclass(frozen=True)
class Reader:
    format: str
    revision: int
    """Raise it when the rows for the same bytes change: stored runs are then read again."""
    recognises: Callable[[dict[str, Any]], bool]
    """Whether one record shows the file to be of this format."""
    read: Callable[[Trace], list[Session]]


@cache
def _own() -> tuple[Reader, ...]:
    modules = (module.name for module in pkgutil.iter_modules(__path__))
    return tuple(import_module(f"{__name__}.{name}").READER for name in modules)


@cache
def _plugged_in() -> tuple[Reader, ...]:
    from importlib.metadata import entry_points

    return tuple(entry.load() for entry in entry_points(group="rejudge.readers"))


def _all() -> Iterator[Reader]:
    yield from _own()
    yield from _plugged_in()


def reader_named(format: str) -> Reader | None:
    return next((reader for reader in _all() if reader.format == format), None)


def recognise(data: bytes) -> Reader | None:
    for record in first_records(data):
        if reader := next((reader for reader in _all() if reader.recognises(record)), None):
            return reader
    return None


def first_records(data: bytes) -> Iterator[dict[str, Any]]:
    with suppress(ValueError, RecursionError):
        # The first line nearly always settles it, with no need to decode the rest.
        yield msgspec.json.decode(data[: data.find(b"\n") + 1], type=dict[str, Any])
    yield from (record for _, record in islice(loose_records(data, Damage()), RECORDS_TO_RECOGNISE))
