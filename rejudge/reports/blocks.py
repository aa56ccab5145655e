"""The pieces that a report is said in, for the terminal and Markdown to lay out. Their text may be coloured."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from rejudge.masking import masked
from rejudge.reports.text import coloured, one_line

_MARKS = {"pass": "✓", "fail": "✗", "inconclusive": "?"}


class Heading(NamedTuple):
    text: str


class Line(NamedTuple):
    text: str
    mark: str | None = None
    """With one, the line is an item of a list."""


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    right: Collection[int] = ()


Block = Heading | Line | Table


def safe(text: str, most: int | None = None) -> str:
    """For any text that came from a user or a trace."""
    return one_line(masked(text), most)


def mark_of(decision: str) -> str:
    return coloured(_MARKS[decision], decision)


def filled_columns(header: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[str] = ()) -> Table:
    """Without the columns that are empty. `right` names those that are set to the right."""
    kept = [index for index in range(len(header)) if any(row[index] for row in rows)]
    names = [header[index] for index in kept]
    numeric = {place for place, name in enumerate(names) if name in right}
    return Table(names, [[row[index] for index in kept] for row in rows], numeric)
