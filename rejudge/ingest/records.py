"""Splitting a trace's bytes into typed records, keeping all that can be read of a damaged file."""

import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

Record = TypeVar("Record")

# Escaped backslashes and whole pairs are matched too, so that only a lone half is left for the group.
_SURROGATE = re.compile(r"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)
_ARRAY_START = re.compile(r"\s*\[\s*(?=\{)")
_BETWEEN = re.compile(r"[\s,]*")
_next_value = json.JSONDecoder().raw_decode


@dataclass
class Damage:
    """The lines of a run's files that could not be read."""

    lines: int = 0
    first: str | None = None
    cut_short: bool = False
    file: str | None = None

    def note(self, line: int, cause: str) -> None:
        self.lines += 1
        self.first = self.first or f"{self.file + ' ' if self.file else ''}line {line} {cause}"


def text_of(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


class RecordDecoder(Generic[Record]):
    def __init__(self, shape: Any, unfitting: Callable[[dict[str, Any]], Record | None]) -> None:
        """`unfitting` gives a stand-in for a record of a type that `shape` does not know, else None."""
        self._shape = shape
        self._decoder = msgspec.json.Decoder(shape)
        self._unfitting = unfitting

    def decode(self, data: bytes, damage: Damage) -> list[Record]:
        try:
            return self._decoder.decode_lines(data)
        except (ValueError, RecursionError):
            return list(self._salvage(data, damage))

    def _salvage(self, data: bytes, damage: Damage) -> Iterator[Record]:
        for line, fields in loose_records(data, damage):
            try:
                yield msgspec.convert(fields, self._shape, strict=False)  # Some writers give 1 as 1.0.
            except msgspec.ValidationError as error:
                if (stand_in := self._unfitting(fields)) is not None:
                    yield stand_in
                else:
                    damage.note(line, f"is not a valid record ({error})")


def loose_records(data: bytes, damage: Damage) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each JSON object and its line, from JSON lines or from one array."""
    text = _SURROGATE.sub(lambda match: r"\ufffd" if match[1] else match[0], text_of(data))
    if array := _ARRAY_START.match(text):
        yield from _values(text, array.end(), 1, damage)
        return
    # Lines end at LF alone: U+2028 and its kin may stand unescaped in a JSON string.
    for number, line in enumerate(io.StringIO(text, newline="\n"), 1):
        start = line.find("{")
        if line[: start if start >= 0 else None].strip(" \t\r\n\ufeff"):
            damage.note(number, "has text that is not JSON")
            # Junk may stand before a record, but a brace in a log line starts none.
            yield from _values(line, start, number, Damage()) if line.startswith('{"', start) else ()
        elif start >= 0:
            yield from _values(line, start, number, damage)


def _values(text: str, position: int, line: int, damage: Damage) -> Iterator[tuple[int, dict[str, Any]]]:
    counted = 0
    while position < len(text) and text[position] != "]":
        line += text.count("\n", counted, position)
        counted = position
        try:
            value, position = _next_value(text, position)
        except RecursionError:
            damage.note(line, "is nested too deeply")
            return
        except ValueError as error:
            written = text.rstrip()
            at_end = getattr(error, "pos", 0) >= len(written) or "Unterminated" in str(error)
            damage.cut_short = at_end or not written.endswith(("}", "]"))
            damage.note(line, "is cut short" if damage.cut_short else "is not valid JSON")
            return
        if isinstance(value, dict):
            damage.cut_short = False
            yield line, value
        else:
            damage.note(line, "is not a JSON object")
        position = _BETWEEN.match(text, position).end()  # type: ignore[union-attr]
