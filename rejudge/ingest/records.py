"""Splitting a trace's bytes into typed records, keeping all that can be read of a damaged file."""

import io
import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from types import UnionType
from typing import Any, Generic, TypeVar, Union, get_args, get_origin

import msgspec

from rejudge.ingest import spill

Record = TypeVar("Record")

# Escaped backslashes and whole pairs are matched too, so that only a lone half is left for the group.
_SURROGATE = re.compile(r"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)
_PRETTY = r'(?=\{[ \r]*\n\s*")'
_DOCUMENT_START = re.compile(rf"\s*(?:\[\s*(?=\{{)|{_PRETTY})")
# A program may print a few lines of its own before a document that is laid out over many.
_LATER_DOCUMENT = re.compile(rf'(?:(?!\s*\{{")[^\n]*\n){{1,50}}?(?:\[[ \r]*\n\s*(?=\{{)|{_PRETTY})')
_HEAD = 1 << 16
_BETWEEN = re.compile(r"[\s,]*")
_next_value = json.JSONDecoder().raw_decode
_as_dict = msgspec.json.Decoder(dict).decode


class Damage(msgspec.Struct):
    """The lines of a run's files that could not be read."""

    lines: int = 0
    first: str | None = None
    cut_short: bool = False
    file: str | None = None
    lines_before: int = 0
    """Where a file is read in blocks, the lines of those before this one."""

    def note(self, line: int, cause: str) -> None:
        self.lines += 1
        self.first = self.first or f"{self.file + ' ' if self.file else ''}line {self.lines_before + line} {cause}"


def text_of(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def holds_lines(head: bytes) -> bool:
    """Whether a file can be read a block of lines at a time, as a JSON document, UTF-16 or a zip archive cannot."""
    in_utf8 = json.detect_encoding(head).startswith("utf-8")
    return in_utf8 and not head.startswith(b"PK") and not _document_start(text_of(head[:_HEAD]))


def _document_start(text: str) -> re.Match[str] | None:
    return _DOCUMENT_START.match(text) or _LATER_DOCUMENT.match(text, 0, _HEAD)


class RecordDecoder(Generic[Record]):
    """Records come as JSON lines, as the items of one array, or as one document."""

    def __init__(self, shape: Any, unfitting: Callable[[dict[str, Any]], Record | None] | None = None) -> None:
        """`unfitting` gives a stand-in for a record that `shape` refuses, or None to drop it.

        Without it, such a record loses only the fields that are of another type.
        """
        self._shape = shape
        self._decoder = msgspec.json.Decoder(shape, strict=unfitting is not None)
        self._unfitting = unfitting

    def decode(self, data: bytes, damage: Damage) -> Iterable[Record]:
        with suppress(ValueError, RecursionError):
            if data.startswith(b"[") and not damage.lines_before:
                return msgspec.json.decode(data, type=list[self._shape])  # type: ignore[name-defined]
            records = self._decoder.decode_lines(data)
            if len(records) < 2 or len(records) <= sum(1 for _ in io.BytesIO(data)):  # It takes two on a line too.
                return records
        return self._salvage(data, damage)

    def decode_blocks(self, blocks: Iterable[bytes], damage: Damage) -> Iterator[Record]:
        lines = 0
        for block in blocks:
            spill.passed(len(block))
            damage.lines_before, bad_lines = lines, damage.lines
            records = list(self.decode(block, damage))
            damage.lines_before, lines = 0, lines + block.count(b"\n")
            damage.cut_short &= damage.lines > bad_lines or not records
            del block
            yield from records
            del records

    def _salvage(self, data: bytes, damage: Damage) -> Iterator[Record]:
        for line, fields in loose_records(data, damage, self._decoder.decode):
            try:
                # Some writers give 1 as 1.0.
                yield msgspec.convert(fields, self._shape, strict=False) if isinstance(fields, dict) else fields
            except msgspec.ValidationError as error:
                if self._unfitting is None:
                    damage.note(line, f"has a field that was left out ({error})")
                    yield from _fitted(fields, self._shape)
                elif (stand_in := self._unfitting(fields)) is not None:
                    yield stand_in
                else:
                    damage.note(line, f"is not a valid record ({error})")


def _fitted(value: Any, shape: Any) -> list[Any]:
    """The value less its parts that do not fit, as a list of one; an empty list if none of it does."""
    with suppress(msgspec.ValidationError, RecursionError):
        return [msgspec.convert(value, shape, strict=False)]
    for option in get_args(shape) if get_origin(shape) in (Union, UnionType) else (shape,):
        if isinstance(value, list) and get_origin(option) is list:
            return [[fit for item in value for fit in _fitted(item, *get_args(option))]]
        if isinstance(value, dict) and isinstance(option, type) and issubclass(option, msgspec.Struct):
            given = [field for field in msgspec.structs.fields(option) if field.encode_name in value]
            with suppress(TypeError, RecursionError):
                return [option(**{it.name: fit for it in given for fit in _fitted(value[it.encode_name], it.type)})]
    return []


def loose_records(
    data: bytes, damage: Damage, decode_line: Callable[[str], Any] = _as_dict
) -> Iterator[tuple[int, Any]]:
    """Each JSON object and its line: as `decode_line` gives it where it can, else as a dict."""
    text = data.decode(errors="replace") if damage.lines_before else text_of(data)
    if not damage.lines_before and (document := _document_start(text)):
        if document.re is _LATER_DOCUMENT:
            damage.note(1, "has text that is not JSON")
        yield from _laid_out(without_lone_halves(text), document.end(), damage)
        return
    # Lines end at LF alone: U+2028 and its kin may stand unescaped in a JSON string.
    for number, line in enumerate(io.StringIO(text, newline="\n"), 1):
        try:
            record = decode_line(line)
        except (ValueError, RecursionError):
            yield from _damaged_line(without_lone_halves(line), number, damage)
        else:
            damage.cut_short = False
            yield number, record


def _laid_out(text: str, position: int, damage: Damage) -> Iterator[tuple[int, dict[str, Any]]]:
    """After a fault, reading goes on at the next object that is indented as the first was."""
    indent = text[text.rfind("\n", 0, position) + 1 : position]
    line = 1 + text.count("\n", 0, position)
    stopped = yield from _values(text, position, line, damage)
    line += text.count("\n", position, stopped)
    for before, piece in pairwise(text[stopped:].split(f"\n{indent}{{")):
        line += before.count("\n") + 1
        yield from _values("{" + piece, 0, line, damage)


def without_lone_halves(text: str) -> str:
    return _SURROGATE.sub(lambda match: r"\ufffd" if match[1] else match[0], text)


def _damaged_line(line: str, number: int, damage: Damage) -> Iterator[tuple[int, dict[str, Any]]]:
    start = line.find("{")
    if line[: start if start >= 0 else None].strip(" \t\r\n\ufeff"):
        damage.note(number, "has text that is not JSON")
        # Junk may stand before a record, but a brace in a log line starts none.
        yield from _values(line, start, number, Damage()) if line.startswith('{"', start) else ()
    elif start >= 0:
        before = damage.lines
        records = list(_values(line, start, number, damage))
        if len(records) > 1 and damage.lines == before:
            damage.note(number, "has several records, which were all read")
        yield from records


def _values(text: str, position: int, line: int, damage: Damage) -> Generator[tuple[int, dict[str, Any]], None, int]:
    """Gives where it stopped."""
    counted = position
    while position < len(text) and text[position] != "]":
        line += text.count("\n", counted, position)
        counted = position
        try:
            value, position = _next_value(text, position)
        except RecursionError:
            damage.note(line, "is nested too deeply")
            return position
        except ValueError as error:
            written = text.rstrip()
            at_end = getattr(error, "pos", 0) >= len(written) or "Unterminated" in str(error)
            damage.cut_short = at_end or not written.endswith(("}", "]"))
            damage.note(line, "is cut short" if damage.cut_short else "is not valid JSON")
            return position
        if isinstance(value, dict):
            damage.cut_short = False
            yield line, value
        else:
            damage.note(line, "is not a JSON object")
        position = _BETWEEN.match(text, position).end()  # type: ignore[union-attr]
    return position
