"""What the notebooks share: the store, the links between them, and filters that are kept in the address."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Any
from urllib.parse import urlencode

import marimo as mo

import rejudge
from rejudge.api.explorer import Explorer
from rejudge.errors import RejudgeError
from rejudge.masking import masked, masker
from rejudge.metrics.run_list import Filters
from rejudge.notebooks import PAGES
from rejudge.reports.html.elements import Element, Node, Raw, el, link, style_sheet, with_code
from rejudge.reports.text import one_line

_FILTERS = tuple(field.name for field in fields(Filters))
_MOST_OPTIONS = 999
_NO_SUITE = "none: all stored runs"
Control = Any
"""One of marimo's UI elements."""


class Page:
    def __init__(self, name: str) -> None:
        self.name = name
        self.store = rejudge.open()
        self._query = mo.query_params()

    def asked(self, key: str) -> str | None:
        """The parameter of this name in the page's address."""
        return next(iter(self._query.get_all(key)), None)

    def asked_among(self, key: str, values: Iterable[str]) -> str | None:
        """An address holds a name as it is shown, with any secret masked."""
        asked, mask = self.asked(key), masker()
        return None if asked is None else next((value for value in values if mask(value) == asked), None)

    def remember(self, key: str, value: str | None) -> None:
        if value:
            self._query.set(key, masked(value))
        else:
            self._query.remove(key)

    def link(self, page: str, **parameters: str | None) -> str:
        """The address of a notebook, with this one's filters."""
        kept = {key: self.asked(key) for key in ("suite", *_FILTERS)} | masked(parameters)
        query = urlencode({key: value for key, value in kept.items() if value})
        return f"?file={page}.py&{query}" if mo.app_meta().mode == "edit" else f"../{page}/?{query}"

    def picker(
        self, key: str, values: Iterable[str], neither: str | None = None, titles: Mapping[str, str] | None = None
    ) -> Control:
        """A drop-down list whose choice is kept in the address. `neither` names a first choice, which gives None."""
        listed = list(values)
        chosen = self.asked_among(key, listed)
        shown = [*listed[:_MOST_OPTIONS], *filter(None, [chosen])]
        options: dict[str, str | None] = {neither or "none": None} if neither or not listed else {}
        labels = masked([titles[value] for value in shown] if titles else shown)
        options |= {one_line(label): value for label, value in zip(labels, shown, strict=True)}
        first = next((label for label, value in options.items() if value == chosen), next(iter(options)))
        return mo.ui.dropdown(options, first, full_width=True, on_change=lambda value: self.remember(key, value))

    def suite_picker(self) -> Control:
        with explained():
            return self.picker("suite", [*self.store.suites(), _NO_SUITE])

    def explorer(self, suite: str) -> Explorer:
        with explained():
            return self.store.explorer(None if suite == _NO_SUITE else suite)

    def filter_pickers(self, explorer: Explorer, no_experiment: str = "all") -> Control:
        """Its value is the keyword arguments of `Filters`."""
        neither = {"experiment": no_experiment}
        return mo.ui.dictionary(
            {key: self.picker(key, explorer.values(key), neither.get(key, "all")) for key in _FILTERS}
        )

    def header(self, suite: Control | None = None, pickers: Control | None = None) -> Element:
        tabs = [
            el("a", title, href=self.link(name), **{"aria-current": "page" if name == self.name else None})
            for name, title in PAGES.items()
        ]
        # A filter with one value would change nothing.
        useful = {
            key: one
            for key, one in ({} if pickers is None else pickers).items()
            if len(one.options) > 2 or one.value is not None
        }
        controls = ({"suite": suite} if suite is not None else {}) | useful
        return el(
            "header", style_sheet(), el("nav", el("b", "rejudge"), tabs), labelled(controls) if controls else None
        )

    def require(self, explorer: Explorer, suite: bool = True) -> None:
        """Stop the cell, saying what to do, unless there are runs, and a suite that has judged them."""
        if not explorer.values("experiment"):
            advice = with_code("Add some with `rejudge score SUITE PATH`, or try `rejudge demo`.")
            mo.stop(True, notice("No runs yet", [f"There are none in {self.store.path}. ", advice]))
        if suite and explorer.suite is None:
            advice = with_code("Choose one above, or judge these runs with `rejudge score SUITE PATH`. ")
            mo.stop(True, notice("This page needs a suite", [advice, link(self.link("runs"), "Browse the runs.")]))


def inline(control: Control) -> Raw:
    return Raw(control.text)


def labelled(controls: Mapping[str, Control], width: str = "13em") -> Element:
    """Controls in a row. Their own labels would be read as Markdown."""
    return el(
        "div.fields",
        (
            el("div.field", el("span", name), inline(control), style=f"width: {width}", **{"data-field": name})
            for name, control in controls.items()
        ),
    )


def notice(title: str, text: Node, tone: str = "plain") -> Element:
    return el(f"div.banner.{tone}", el("b", title), el("p.prose-text", text))


@contextmanager
def explained() -> Iterator[None]:
    """Show an error that is the user's to mend in the cell's place. An app would say only that something went wrong."""
    try:
        yield
    except RejudgeError as error:
        mo.stop(True, notice("This cannot be shown", str(error), "error"))
