"""Laying out text for a terminal, where a trace's escape codes must not act."""

import re
import shutil
import sys
import textwrap
from collections.abc import Collection, Sequence

import click

CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_COLOURS = {
    "pass": "green",
    "fail": "red",
    "inconclusive": "yellow",
    "error": "yellow",
    "missing": "yellow",
}


def inert(text: str) -> str:
    """Control characters written out, so that they are seen rather than obeyed."""
    return CONTROL.sub(lambda match: repr(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, most: int | None = None) -> str:
    line = " ".join(inert(text if most is None else text[: most * 8]).split())
    return line if most is None or len(line) <= most else line[: most - 1] + "…"


def screen_width() -> int:
    """Logs and pipes are scrolled sideways, so they get more than the usual 80."""
    return max(60, shutil.get_terminal_size().columns) if sys.stdout.isatty() else 120


def coloured(text: str, status: str, bold: bool = False) -> str:
    return click.style(text, fg=_COLOURS.get(status), bold=bold or None)


def heading(text: str) -> str:
    return click.style(text, bold=True)


def dim(text: str) -> str:
    return click.style(text, dim=True)


def wrapped(text: str, first: str = "  ", rest: str = "    ") -> str:
    wrapper = textwrap.TextWrapper(screen_width(), " " * _width(first), rest)
    wrapper.break_long_words = wrapper.break_on_hyphens = False
    return first + wrapper.fill(text).lstrip()


def table(header: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> list[str]:
    lines = [[dim(name) for name in header], *rows] if header else rows
    widths = [[_width(cell) for cell in line] for line in lines]
    widest = [max(column) for column in zip(*widths, strict=True)]

    def padded(index: int, cell: str, width: int) -> str:
        space: str = " " * (widest[index] - width)
        return space + cell if index in right else cell + space

    return [
        "  ".join(map(padded, range(len(line)), line, sizes)).rstrip()
        for line, sizes in zip(lines, widths, strict=True)
    ]


def _width(text: str) -> int:
    plain: str = click.unstyle(text) if "\x1b" in text else text
    if plain.isascii():
        return len(plain)
    from rich.cells import cell_len

    return cell_len(plain)
