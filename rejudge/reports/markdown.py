"""A report for a pull request or a job's summary: the answer in sight, and the detail folded away."""

import re
from collections.abc import Iterable, Iterator

import click

from rejudge.metrics.report import Findings
from rejudge.reports.blocks import Block, Heading, Line, Table
from rejudge.reports.sections import answer, detail

MOST_CHARACTERS = 60_000
"""GitHub refuses a comment of more than 65,536."""
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$!]|^[-+#=]|(?<=\d)[.)](?= )")
# GitHub finds mentions, references, links and emoji in plain text, where only a code span stops it.
_LIVE = re.compile(r"(\S*(?:@\w|#\d|\bGH-\d|://|\bwww\.|:[\w+-]+:)\S*)")


def render(findings: Findings) -> str:
    text = laid_out(answer(findings), "###")
    if folded := laid_out(detail(findings), "####"):
        room = MOST_CHARACTERS - len(text)
        if len(folded) > room:
            folded = folded[: max(room, 0)].rpartition("\n")[0] + "\n\nThe rest is in `--format json`."
        text += f"\n\n<details><summary>Judges, cases and evidence</summary>\n\n{folded}\n\n</details>"
    return text + "\n"


def laid_out(parts: Iterable[Iterable[Block]], level: str) -> str:
    pieces = ("\n".join(_lines(block, level)) for part in parts for block in part)
    # Items of one list stay together.
    return re.sub(r"(?m)^(- .*)\n\n(?=- )", r"\1\n", "\n\n".join(filter(None, pieces)))


def _lines(block: Block, level: str) -> Iterator[str]:
    match block:
        case Heading(text):
            yield f"{level} {_text(text)}"
        case Line(text, None):
            yield _text(text)
        case Line(text, mark):
            yield f"- {_text(f'{mark} {text}' if mark not in ('', '-') else text)}"
        case Table(header, rows, right) if rows:
            rule = ["--:" if index in right else ":--" for index in range(len(header))]
            yield from (
                f"| {' | '.join(cells)} |" for cells in (map(_text, header), rule, *(map(_text, r) for r in rows))
            )


def _text(text: str) -> str:
    pieces = _LIVE.split(click.unstyle(text).strip())
    return "".join(_code(piece) if index % 2 else _MARKUP.sub(r"\\\g<0>", piece) for index, piece in enumerate(pieces))


def _code(word: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", word)), default=0) + 1)
    in_cell = word.replace("|", "\\|")
    return f"{fence} {in_cell} {fence}"
