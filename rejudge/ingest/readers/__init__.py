"""One module per trace format, each with a `READER`. Other packages add theirs as `rejudge.readers` entry points."""

import io
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from rejudge.ingest.records import Damage, Record, RecordDecoder, loose_records
from rejudge.ingest.session import Session

RECORDS_TO_RECOGNISE = 100
MOST_COPIED = 50_000
"""More records than a resume or fork copies."""
ZIP_MARK = b"PK\3\4"
Source = bytes | Callable[[], Iterator[bytes]]
"""A trace's bytes or, for a large one, a way to read it in blocks of whole lines."""


class Trace(Struct, frozen=True, dict=True):
    source: Source
    companions: Mapping[str, bytes]
    """Subagents' files, by their path from the run's folder."""
    one_run: bool
    """The file's place says that it is one run, however many sessions it holds."""
    damage: Damage
    copied_until: str | None = None
    """The id of the last record that a resume or fork copied from another run's trace."""

    @cached_property
    def data(self) -> bytes:
        """All of it at once. `records` needs far less memory for a large trace."""
        return self.source if isinstance(self.source, bytes) else b"".join(self.source())

    def records(self, decoder: RecordDecoder[Record], companion: str | None = None) -> Iterator[Record]:
        """Of the trace itself, or of the companion with that path."""
        damage = self.damage if companion is None else Damage(file=companion)
        source = self.source if companion is None else self.companions[companion]
        yield from (
            decoder.decode(source, damage) if isinstance(source, bytes) else decoder.decode_blocks(source(), damage)
        )
        if companion is not None:
            self.damage.lines += damage.lines
            self.damage.first = self.damage.first or damage.first


class Kin(NamedTuple):
    """What ties a file to others. Names are sessions' ids, or files' names."""

    names: tuple[str, ...]
    parents: tuple[str, ...] = ()
    """It is part of the run that has one of these names, such as a subagent's file."""
    children: tuple[str, ...] = ()
    history: tuple[tuple[str, str], ...] = ()
    """The time and id of each record that a later file may copy."""
    began: str = ""
    """For a format that gives copied records new times, the file's own. Its history then has something else."""
    plan: tuple[tuple[str, int], ...] | None = None
    """The cases and trials that it promises, if the file is a whole experiment."""


class Reader(Struct, frozen=True):
    format: str
    revision: int
    """Raise it when the rows for the same bytes change: stored runs are then read again."""
    recognises: Callable[[dict[str, Any]], bool]
    """Whether one record shows the file to be of this format."""
    read: Callable[[Trace], list[Session]]
    kin: Callable[[Trace, str], Kin | None] | None = None
    """For formats whose runs span files. It is given the file's path too. None for a file that is no run at all."""
    zip_members: tuple[str, ...] = ()
    """A zip archive with one of these is itself a trace of this format."""
    rewritten: bool = False
    """The agent writes the file anew as the run goes on, so its earlier self is no prefix of it."""


@cache
def _own_modules() -> tuple[str, ...]:
    """Each is named after its format. The commonest comes first, so that most commands import no other."""
    names = (module.name for module in pkgutil.iter_modules(__path__))
    return tuple(sorted(names, key=lambda name: name != "claude_stream"))


@cache
def _own(module: str) -> Reader:
    reader: Reader = import_module(f"{__name__}.{module}").READER
    return reader


@cache
def _plugged_in() -> tuple[Reader, ...]:
    from importlib.metadata import entry_points

    return tuple(entry.load() for entry in entry_points(group="rejudge.readers"))


def all_readers() -> Iterator[Reader]:
    yield from map(_own, _own_modules())
    yield from _plugged_in()


def reader_named(format: str) -> Reader | None:
    if (module := format.replace("-", "_")) in _own_modules():
        return _own(module)
    return next((reader for reader in all_readers() if reader.format == format), None)


def recognise(data: bytes) -> Reader | None:
    if data.startswith(ZIP_MARK):
        return _recognise_zip(data)
    for record in first_records(data):
        if reader := next((reader for reader in all_readers() if reader.recognises(record)), None):
            return reader
    return None


def _recognise_zip(data: bytes) -> Reader | None:
    import zipfile

    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = set(archive.namelist())
        return next((reader for reader in all_readers() if names.intersection(reader.zip_members)), None)
    return None


def first_records(data: bytes) -> Iterator[dict[str, Any]]:
    first_line = data[: data.find(b"\n") + 1]
    with suppress(ValueError, RecursionError):
        # The first line nearly always settles it, with no need to decode the rest.
        yield msgspec.json.decode(first_line if len(first_line) > len(b"{\r\n") else data, type=dict[str, Any])
    yield from (record for _, record in islice(loose_records(data, Damage()), RECORDS_TO_RECOGNISE))
