"""The methods of `Store` that search and browse a store."""

from typing import TYPE_CHECKING

import click
from msgspec import Struct

from rejudge.api.core import Core
from rejudge.api.results import frame
from rejudge.masking import masked
from rejudge.store.database import Database

if TYPE_CHECKING:
    import polars as pl

    from rejudge.api.explorer import Explorer
    from rejudge.metrics.search import Found


class Hits(Struct, frozen=True):
    """The events that hold some text. Printing it lists them by run."""

    found: "Found"

    @property
    def rows(self) -> "pl.DataFrame":
        return frame(masked(self.found.hits.to_pylist()) or self.found.hits)

    def __len__(self) -> int:
        """Of all matching events, which may be more than `rows` has."""
        return self.found.events

    def _repr_html_(self) -> str:
        from rejudge.reports.html import display

        return display.hits(self.found)

    def __repr__(self) -> str:
        from rejudge.reports import hits

        return click.unstyle(hits.render(self.found)) + hits.totals(self.found)


class Exploring(Core):
    def search(self, text: str, *, experiment: str | None = None, limit: int = 50) -> Hits:
        """The messages, tool calls and results that hold this text, in any letter case. The newest runs come first."""
        from rejudge.metrics.search import search

        with Database(self._folder) as db:
            return Hits(search(db, text, experiment, limit))

    def suites(self) -> list[str]:
        """The ids of the suites that have judged runs here, the one last used first."""
        from rejudge.metrics.run_list import suites_of

        with Database(self._folder) as db:
            return suites_of(db)

    def explorer(self, suite: str | None) -> "Explorer":
        """What the notebooks read from: the runs of the suite with this id, or with None all runs."""
        from rejudge.api.explorer import explorer_of

        return explorer_of(self._folder, suite)
