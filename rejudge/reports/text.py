"""Laying out text for a terminal, where a trace's escape codes must not act."""

import shutil
import sys
import textwrap
from collections.abc import Collection, Sequence

import click

from rejudge.masking import inert

_COLOURS = {
    "pass": "green",
    "fail": "red",
    "inconclusive": "yellow",
    "error": "yellow",
    "missing": "yellow",
}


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
    lines = [[name and dim(name) for name in header], *rows] if header else rows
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
