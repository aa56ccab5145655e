"""The methods of `Store` that search and browse a store."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from rejudge.api.core import Core
from rejudge.api.results import frame
from rejudge.masking import masked
from rejudge.metrics.search import Found, search
from rejudge.reports import hits
from rejudge.store.database import Database

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, repr=False)
class Hits:
    """The events that hold some text. Printing it lists them by run."""

    found: Found

    @property
    def rows(self) -> "pl.DataFrame":
        return frame(masked(self.found.hits.to_pylist()) or self.found.hits)

    def __len__(self) -> int:
        """Of all matching events, which may be more than `rows` has."""
        return self.found.events

    def __repr__(self) -> str:
        return click.unstyle(hits.render(self.found)) + hits.totals(self.found)


class Exploring(Core):
    def search(self, text: str, *, experiment: str | None = None, limit: int = 50) -> Hits:
        """The messages, tool calls and results that hold this text, in any letter case. The newest runs come first."""
        with Database(self._folder) as db:
            return Hits(search(db, text, experiment, limit))
