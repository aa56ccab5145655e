"""Finding text in transcripts, and fetching single events."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from rejudge.errors import RejudgeError, suggest
from rejudge.masking import masker
from rejudge.schemas.tables import INT, TEXT, table_of
from rejudge.store.database import Database, Scope

SUBJECT = "run_id, reading_id, revision, share"
_BEFORE, _AFTER = 40, 120
_HITS = table_of(
    run_id=TEXT, experiment=TEXT, case_id=TEXT, arm=TEXT, trial=INT, seq=INT, kind=TEXT, tool=TEXT, excerpt=TEXT
)

Place = tuple[str, int]
"""A run's id and an event's `seq`."""


@dataclass(frozen=True)
class Found:
    text: str
    hits: pa.Table
    """The first matching events, newest run first. Their excerpts are masked."""
    events: int
    runs: int


def search(db: Database, text: str, experiment: str | None, limit: int) -> Found:
    if not text.strip():
        raise RejudgeError("Give some text to search for.")
    db.keep("searched", f"SELECT {SUBJECT}, experiment, case_id, arm, trial, ran_at FROM live.run_details")
    names = [name for (name,) in db.rows("SELECT DISTINCT experiment FROM searched")]
    if experiment is not None and experiment not in names:
        raise RejudgeError(f"There is no experiment '{experiment}' here. {suggest(experiment, names)}")
    keep_hits(db, text)
    db.keep(
        "matched",
        """FROM hits JOIN (FROM searched WHERE $only IN ('', experiment)
            QUALIFY row_number() OVER (PARTITION BY run_id ORDER BY experiment) = 1) USING (run_id)""",
        only=experiment or "",
    )
    [(events, runs)] = db.rows("SELECT count(*), count(DISTINCT run_id) FROM matched")
    first = db.dicts("FROM matched ORDER BY ran_at DESC, case_id, arm, trial, run_id, seq LIMIT $most", most=limit)
    return Found(text, _HITS.from_dicts(with_excerpts(db, first, text, "searched")), events, runs)


def keep_hits(db: Database, text: str) -> None:
    """The table `hits`: the events that hold this text, in any letter case. A tool's input holds it as JSON."""
    db.keep(
        "hits",
        "SELECT run_id, seq FROM live.events WHERE regexp_matches(text, $pattern, 'i')",
        pattern=pattern_of(text),
    )


def pattern_of(text: str) -> str:
    forms = dict.fromkeys((text, json.dumps(text, ensure_ascii=False)[1:-1]))
    return "|".join(re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", form) for form in forms)


def with_excerpts(db: Database, rows: list[dict[str, Any]], text: str, runs: str) -> list[dict[str, Any]]:
    """Each row, with the kind and tool of the event at its `run_id` and `seq`, and the text around the match."""
    events = events_at(db, [(row["run_id"], row["seq"]) for row in rows], runs)
    mask, pattern = masker(), re.compile(pattern_of(text), re.IGNORECASE)

    def excerpt(whole: str) -> str:
        # Masked before it is cut, since half a secret is not recognised.
        whole = mask(whole)
        start = match.start() if (match := pattern.search(whole)) else max(whole.find("[masked:"), 0)
        first, last = max(start - _BEFORE, 0), start + len(text) + _AFTER
        return "…" * (first > 0) + whole[first:last] + "…" * (last < len(whole))

    return [row | (event := events[row["run_id"], row["seq"]]) | {"excerpt": excerpt(event["text"])} for row in rows]


def events_at(db: Database, places: Collection[Place], runs: str) -> dict[Place, dict[str, Any]]:
    """`runs` is a table that has the columns of `live.subject`. Those of the places stay in the table `cited_runs`."""
    if not places:
        return {}
    db.load_keys("cited_ids", {run_id for run_id, _ in places})
    db.keep("cited_runs", f"SELECT DISTINCT {SUBJECT} FROM {runs} WHERE run_id IN (FROM cited_ids)")
    readings = [id for (id,) in db.rows("SELECT DISTINCT reading_id FROM cited_runs ORDER BY ALL")]
    events = db.query(
        "SELECT run_id, seq, kind, role, tool, text FROM events WHERE run_id || ':' || seq IN $places",
        {"places": [f"{run_id}:{seq}" for run_id, seq in places]},
        Scope(overrides={"subject": "FROM cited_runs"}, reading_ids=readings),
    )
    return {(event["run_id"], event["seq"]): event for event in events.to_pylist()}
