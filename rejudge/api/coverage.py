"""What `Store.coverage` gives back."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from rejudge.api.results import frame
from rejudge.masking import masked
from rejudge.metrics.coverage import Covered
from rejudge.metrics.coverage.sources import Sources
from rejudge.reports.coverage import render

if TYPE_CHECKING:
    import polars as pl


def _table(name: str, about: str) -> property:
    def rows(self: "Coverage") -> "pl.DataFrame":
        table = getattr(self.covered, name)
        return frame(table.from_pylist(masked(table.to_pylist()), schema=table.schema))

    return property(rows, doc=about)


@dataclass(frozen=True, repr=False)
class Coverage:
    """Its tables are polars frames. Printing it gives the terminal report."""

    covered: Covered

    docs = _table("docs", "Each doc, skill and expected file, with the runs that used it.")
    skills = _table("skills", "Each skill, those from outside the folder included.")
    missed = _table("missed", "Expected files that runs missed, and what they read instead.")
    cases = _table("cases", "Steps and tokens to each case's first expected file.")
    case_docs = _table("case_docs", "Each case with each file that it expects or that its runs used.")
    triggers = _table("triggers", "Precision and recall of each skill's triggering.")
    paths = _table("paths", "The orders in which runs read docs.")

    @property
    def untested(self) -> list[str]:
        """The docs that no case expects, those that agents use most first."""
        return self.covered.untested

    @property
    def sources(self) -> Sources:
        return self.covered.sources

    def _repr_html_(self) -> str:
        from rejudge.reports.html import display

        return display.coverage(self.covered)

    def __repr__(self) -> str:
        return click.unstyle(render(self.covered))
