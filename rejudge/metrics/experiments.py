"""Choosing the experiment that a report is about."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rejudge.errors import RejudgeError, suggest
from rejudge.store.database import Database


class NoRivalError(RejudgeError):
    """What `--against` names is not in the store, as on a project's first night."""


class Chosen(Struct, frozen=True):
    others: int
    """How many more there were to choose from."""
    experiment_id: str
    name: str
    location: str
    left_out: list[dict[str, Any]]
    threshold: float | None
    branches: list[str]
    """The same runs may be scored on a pull request's branch, and again where it is merged."""
    successor: str | None = None
    """A newer experiment that was given the same name."""


def newest_first(db: Database, among: Collection[str], picked: bool = False) -> list[Chosen]:
    """By their runs' start.

    Where a condition `picked` the suite's runs, an experiment with none of them is not the suite's newest.
    """
    db.load_keys("among", among)
    rows = db.rows(
        """SELECT experiment_id, name, location, left_out, threshold, coalesce(branches, []) FROM (
            SELECT *, regexp_replace(name, '(iteration-\\d+)?(@\\d+)?$', '') AS label,
                regexp_replace(location, 'iteration-\\d+$', '') AS place FROM live.experiment_facts
            SEMI JOIN among ON key = experiment_id) e
        LEFT JOIN (SELECT experiment_id, list(DISTINCT branch) AS branches FROM raw.experiments
            WHERE branch IS NOT NULL GROUP BY ALL) USING (experiment_id)
        LEFT JOIN (SELECT experiment_id, max(ran_at) AS ran_at FROM suite_members GROUP BY ALL) USING (experiment_id)
        -- One that took another's place in its folder, or is a later iteration, is newer whatever the clocks say.
        ORDER BY $picked AND ran_at IS NULL,
            max(coalesce(ran_at, modified_at)) OVER (PARTITION BY place, label) DESC, place DESC,
            try_cast(regexp_extract(name, 'iteration-(\\d+)', 1) AS BIGINT) DESC NULLS LAST,
            placed_at DESC, name DESC""",
        picked=picked,
    )
    return [Chosen(0, *row) for row in rows]


def choose_experiment(db: Database, among: Collection[str], name: str | None, picked: bool) -> Chosen:
    """The one with this name or id, or that branch's newest. With no name, the newest of all."""
    every = newest_first(db, among, picked)
    if name is None:
        return replace(every[0], others=len(every) - 1)
    if (named := _named(every, name) or next((one for one in every if name in one.branches), None)) is None:
        raise RejudgeError(f"There is no experiment '{name}' here. {suggest(name, [one.name for one in every])}")
    later = (one.name for one in every[: every.index(named)] if one.name.rpartition("@")[0] == name)
    return replace(named, successor=next(later, None))


def choose_rival(db: Database, among: Collection[str], name: str, chosen: str) -> Chosen | None:
    """The experiment of that name, else that branch's newest complete one, if it has one beside the `chosen` id."""
    every = newest_first(db, among)
    on_branch = [one for one in every if name in one.branches]
    named = _named(every, name)
    if named and named.experiment_id != chosen and named not in on_branch:
        return named
    if not named and not on_branch:
        known = dict.fromkeys(label for one in every for label in (one.name, *one.branches))
        raise NoRivalError(f"The suite has no experiment or branch '{name}'. {suggest(name, known)}")
    if not on_branch:
        raise RejudgeError(f"--against {name} is the experiment being reported on. Name another, or a branch.")
    whole = (one for one in on_branch if one.experiment_id != chosen and not one.left_out)
    return next((one for one in whole if _is_complete(db, one.experiment_id)), None)


def _named(every: list[Chosen], name: str) -> Chosen | None:
    # Another suite's folder may have taken the plain name first.
    exact = [one for one in every if name in (one.experiment_id, one.name)]
    return next(iter(exact or [one for one in every if one.name.rpartition("@")[0] == name]), None)


def _is_complete(db: Database, experiment_id: str) -> bool:
    """Whether every trial that was planned or begun has completed."""
    return not db.rows(
        """WITH own AS (SELECT case_id, arm, trial, outcome FROM suite_members WHERE experiment_id = $id)
        FROM (SELECT unnest(plan, recursive := true) FROM live.experiment_facts WHERE experiment_id = $id
            UNION ALL SELECT case_id, arm, trial FROM own)
        ANTI JOIN (FROM own WHERE outcome = 'completed') USING (case_id, arm, trial) LIMIT 1""",
        id=experiment_id,
    )
