"""Choosing the experiment that a report is about."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from rejudge.errors import RejudgeError, suggest
from rejudge.store.database import Database


@dataclass(frozen=True)
class Chosen:
    others: int
    """How many more there were to choose from."""
    experiment_id: str
    name: str
    location: str
    left_out: list[dict[str, Any]]
    threshold: float | None
    successor: str | None = None
    """A newer experiment that was given the same name."""


def choose_experiment(db: Database, among: Collection[str], name: str | None, picked: bool) -> Chosen:
    """The one with this name or id, else the newest by its runs' start.

    Where a condition `picked` the suite's runs, an experiment with none of them is not the suite's newest.
    """
    db.load_keys("among", among)
    rows = db.rows(
        """SELECT experiment_id, name, location, left_out, threshold FROM (
            SELECT *, regexp_replace(name, '(iteration-\\d+)?(@\\d+)?$', '') AS label,
                regexp_replace(location, 'iteration-\\d+$', '') AS place FROM live.experiment_facts
            SEMI JOIN among ON key = experiment_id) e
        LEFT JOIN (SELECT experiment_id, max(ran_at) AS ran_at FROM suite_members GROUP BY ALL) USING (experiment_id)
        -- One that took another's place in its folder, or is a later iteration, is newer whatever the clocks say.
        ORDER BY $picked AND ran_at IS NULL,
            max(coalesce(ran_at, modified_at)) OVER (PARTITION BY place, label) DESC, place DESC,
            try_cast(regexp_extract(name, 'iteration-(\\d+)', 1) AS BIGINT) DESC NULLS LAST,
            placed_at DESC, name DESC""",
        picked=picked,
    )
    if name is None:
        return Chosen(len(rows) - 1, *rows[0])
    # Another suite's folder may have taken the plain name first.
    exact = [row for row in rows if name in row[:2]] or [row for row in rows if row[1].rpartition("@")[0] == name]
    if not exact:
        raise RejudgeError(f"There is no experiment '{name}' here. {suggest(name, [row[1] for row in rows])}")
    later = (row[1] for row in rows[: rows.index(exact[0])] if row[1].rpartition("@")[0] == name)
    return replace(Chosen(0, *exact[0]), successor=next(later, None))
