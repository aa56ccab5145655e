"""Building HTML in which text stays text: every string is masked, made inert and escaped as it is written."""

import html
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Protocol, TypeAlias

from rejudge.masking import inert, masker
from rejudge.reports.text import one_line

MARKS = {"pass": "✓", "fail": "✗", "inconclusive": "?", "error": "!", "missing": "?"}


@dataclass(frozen=True)
class Raw:
    """Markup of our own, or of a library that escapes its text."""

    markup: str


@dataclass(frozen=True)
class Clipped:
    """Text that is cut after it is masked, since half a secret is not recognised."""

    text: str
    most: int
    as_line: bool = True


@dataclass(frozen=True)
class Name:
    """Like `Clipped`, but cut in the middle, since long names tend to differ at their ends."""

    text: str
    most: int


@dataclass(frozen=True)
class Element:
    name: str
    attributes: Mapping[str, object]
    children: Sequence["Node"]

    def _mime_(self) -> tuple[str, str]:
        """How marimo displays it, on a page that has the style sheet."""
        return "text/html", markup(el("div.rj", self))


Node: TypeAlias = "Element | Raw | Clipped | Name | str | Iterable[Node] | None"


class Linker(Protocol):
    """Gives the address of a notebook with these parameters, or None where there are no notebooks."""

    def __call__(self, page: str, **parameters: str | None) -> str | None: ...


def no_links(page: str, **parameters: str | None) -> None:
    return None


def el(selector: str, *children: Node, **attributes: object) -> Element:
    """`selector` is a tag's name with any classes: `td.number`. Attributes that are None or False are left out."""
    name, *classes = selector.split(".")
    kept = [list(child) if isinstance(child, Iterator) else child for child in children]
    return Element(name, {"class": " ".join(classes).strip() or None, **attributes}, kept)


def markup(node: Node) -> str:
    return "".join(_pieces(node, masker()))


def standalone(*nodes: Node) -> str:
    """With the style sheet, for a page that is not ours."""
    return markup(el("div.rj", style_sheet(), nodes))


@cache
def style_sheet() -> Element:
    return el("style", Raw(Path(__file__).with_name("style.css").read_text("utf-8")))


def _pieces(node: Node, mask: Callable[[str], str]) -> Iterator[str]:
    match node:
        case None:
            return
        case str():
            yield _escaped(mask(node))
        case Raw():
            yield node.markup
        case Name(text, most):
            line = one_line(mask(text))
            yield _escaped(line if len(line) <= most else f"{line[: (most - 1) // 2]}…{line[-(most // 2) :]}")
        case Clipped(text, most, True):
            yield _escaped(one_line(mask(text), most))
        case Clipped(text, most):
            whole = mask(text)
            yield _escaped(whole[:most])
            if len(whole) > most:
                yield f'<span class="dim"> … and {len(whole) - most:,} more characters</span>'
        case Element(name, attributes, children):
            given = ((key, value) for key, value in attributes.items() if value is not None and value is not False)
            yield f"<{name}"
            yield from (f' {key}="{"" if value is True else _escaped(mask(str(value)))}"' for key, value in given)
            yield ">"
            yield from _pieces(children, mask)
            yield f"</{name}>"
        case _:
            for child in node:
                yield from _pieces(child, mask)


def _escaped(text: str) -> str:
    # marimo joins the lines of markup that it nests.
    return html.escape(inert(text)).replace("\n", "&#10;")


def link(address: str | None, *children: Node, target: str | None = None) -> Element:
    return el("a", *children, href=address, target=target) if address else el("span", *children)


def dim(*children: Node) -> Element:
    return el("span.dim", *children)


def note(*children: Node) -> Element:
    return el("p.note", *children)


def badge(status: str, text: Node = None) -> Element:
    """The mark says what the colour does, for those who cannot tell colours apart."""
    known = status in MARKS
    return el(
        f"span.badge.{status if known else 'plain'}",
        f"{MARKS[status]}\N{NO-BREAK SPACE}" if known else None,
        text or status,
    )


def with_code(sentence: str) -> Node:
    """For a sentence of our own, with code between backticks."""
    return [el("code", part) if at % 2 else part for at, part in enumerate(sentence.split("`"))]


def section(title: Node, *children: Node, about: str | None = None) -> Element:
    return el("section", el("h2", title), note(with_code(about)) if about else None, children)


def table(header: Sequence[Node], rows: Iterable[Sequence[Node]], right: Collection[int] = ()) -> Element:
    def row(tag: str, cells: Sequence[Node]) -> Element:
        return el("tr", (el(f"{tag}.number" if at in right else tag, cell) for at, cell in enumerate(cells)))

    head = el("thead", row("th", header)) if header else None
    return el("div.scroll", el("table", head, el("tbody", (row("td", cells) for cells in rows))))


def figure(value: float | None, shape: str, why_absent: str | None = "not recorded") -> Node:
    return dim(why_absent or "unknown") if value is None else shape.format(value)
