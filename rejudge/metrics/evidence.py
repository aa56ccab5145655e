"""What some failing runs did: the events that their verdicts cite, and their final answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rejudge.metrics.search import Place, events_at
from rejudge.store.database import Database

MOST_CITED = 3


@dataclass(frozen=True)
class Evidence:
    events: dict[Place, dict[str, Any]]
    answers: dict[str, str | None]


def evidence_of(db: Database, problems: Sequence[dict[str, Any]], runs: str = "live.subject") -> Evidence:
    """`runs` may name a table in memory that has the same columns."""
    if not problems:
        return Evidence({}, {})
    # No event is number 0, but asking for it brings in a run whose verdict cites nothing.
    places = [(one["run_id"], seq) for one in problems for seq in (0, *one["evidence"][:MOST_CITED])]
    events = events_at(db, places, runs)
    answers = db.rows("SELECT run_id, final_text FROM cited_runs JOIN raw.readings USING (reading_id)")
    return Evidence(events, dict(answers))
