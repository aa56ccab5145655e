"""A report laid out for the terminal."""

from collections.abc import Iterable, Iterator

from rejudge.metrics.report import Findings
from rejudge.reports.blocks import Block, Heading, Line, Table
from rejudge.reports.sections import sections
from rejudge.reports.text import heading, table, wrapped


def render(findings: Findings) -> str:
    return laid_out(sections(findings))


def laid_out(parts: Iterable[Iterable[Block]]) -> str:
    texts = ("\n".join(line for block in part for line in _lines(block)) for part in parts)
    return "\n\n".join(filter(None, texts)) + "\n"


def _lines(block: Block) -> Iterator[str]:
    match block:
        case Heading(text):
            yield heading(text)
        case Line(text, None):
            yield wrapped(text, "", "  ")
        case Line(text, mark):
            yield wrapped(text, f"  {mark} " if mark else "  ")
        case Table(header, rows, right) if rows:
            yield from (f"  {line}" for line in table(header, rows, right))
