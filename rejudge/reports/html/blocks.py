"""Laying out as HTML the blocks that a report is said in."""

import re
from collections.abc import Iterable, Iterator

from rejudge.reports.blocks import Block, Heading, Line, Table
from rejudge.reports.html.elements import Element, Node, el, table

# Blocks hold no escape codes but those of `text.coloured` and `text.dim`.
_STYLED = re.compile(r"\x1b\[(\d+)m")
# After a name in a right-to-left script, a browser would show "-0.50" as "0.50-", and before the name.
_AFTER_RIGHT_TO_LEFT = re.compile(r"(?<=[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc])(?=\W{0,4} \W{0,4}\d)")
_CLASSES = {"31": "toned.fail", "32": "toned.pass", "33": "toned.inconclusive", "2": "dim"}


def laid_out(*parts: Iterable[Block], heading: str = "h2") -> Element:
    return el("div", (_block(block, heading) for part in parts for block in part))


def _block(block: Block, heading: str) -> Node:
    match block:
        case Heading(text):
            return el(heading, _styled(text))
        case Line(text, mark):
            return el("p", el("span.mark", _styled(mark)) if mark else None, _styled(text))
        case Table(header, rows, right):
            cells = [[list(_styled(cell)) for cell in row] for row in (header, *rows)]
            return table(cells[0], cells[1:], right) if rows else None


def _styled(text: str) -> Iterator[Node]:
    plain, *rest = _STYLED.split(_AFTER_RIGHT_TO_LEFT.sub("\N{LEFT-TO-RIGHT MARK}", text))
    yield plain
    style = None
    for code, piece in zip(rest[::2], rest[1::2], strict=True):
        style = None if code == "0" else _CLASSES.get(code, style)
        if piece:
            yield el(f"span.{style}", piece) if style else piece
