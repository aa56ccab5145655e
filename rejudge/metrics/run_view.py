"""One run, whole: what it was, its verdicts, its files and its events."""

from dataclasses import dataclass
from typing import Any

from rejudge.store.database import Database, Scope
from rejudge.store.lookup import RunFinder
from rejudge.store.views import quoted


@dataclass(frozen=True)
class RunView:
    run: dict[str, Any]
    verdicts: list[dict[str, Any]]
    artifacts: list[dict[str, Any]]
    events: list[dict[str, Any]]


def view_run(db: Database, wanted: str) -> RunView:
    """`wanted` is a run's id or the start of it, a case (in its newest experiment), or `experiment/case`."""
    run_id, experiment = RunFinder(db).find(wanted)
    details = "SELECT * EXCLUDE (steps, record, share, ran_at) FROM live.run_details"
    [run] = db.dicts(f"{details} WHERE run_id = $id AND experiment = $name", id=run_id, name=experiment)
    reading_id = run.pop("reading_id")
    subject = f"SELECT {quoted(run['run_id'])} AS run_id, {quoted(reading_id)} AS reading_id, 0 AS share"
    scope = Scope(overrides={"subject": f"{subject}, {run.pop('revision')} AS revision"}, reading_ids=[reading_id])

    def rows(sql: str) -> list[dict[str, Any]]:
        return list(db.query(sql, scope=scope).to_pylist())

    return RunView(
        run,
        rows("SELECT suite, judge, status, value, data, reason, evidence FROM verdicts ORDER BY suite, judge"),
        rows("SELECT path, size FROM artifacts ORDER BY path"),
        rows(
            """SELECT e.* EXCLUDE (run_id), is_error, denied, result_seq FROM events e
            LEFT JOIN tool_calls c ON c.seq = e.seq ORDER BY e.seq"""
        ),
    )
