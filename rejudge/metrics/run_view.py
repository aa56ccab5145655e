"""One run, whole: what it was, its verdicts, its files and its events."""

from dataclasses import dataclass
from typing import Any

from rejudge.errors import RejudgeError, nearest
from rejudge.store.database import Database, Scope
from rejudge.store.views import quoted

_SHORTEST_ID = 4


@dataclass(frozen=True)
class RunView:
    run: dict[str, Any]
    verdicts: list[dict[str, Any]]
    artifacts: list[dict[str, Any]]
    events: list[dict[str, Any]]


def view_run(db: Database, wanted: str) -> RunView:
    """`wanted` is a run's id or the start of it, a case (in its newest experiment), or `experiment/case`."""
    run = _find(db, wanted)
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


def _find(db: Database, wanted: str) -> dict[str, Any]:
    matches = db.dicts(
        f"""SELECT * EXCLUDE (steps, record, share, ran_at) FROM live.run_details
        WHERE $wanted IN (case_id, experiment || '/' || case_id)
            OR (length($wanted) >= {_SHORTEST_ID} AND run_id ^@ $wanted)
        ORDER BY ran_at DESC, recorded_at DESC""",
        wanted=wanted,
    )
    if not matches:
        meant = nearest(
            wanted, [case_id for (case_id,) in db.rows("SELECT DISTINCT case_id FROM live.runs LIMIT 5000")]
        )
        hint = f"Did you mean '{meant}'?" if meant else 'List them with: rejudge sql "SELECT run_id, case_id FROM runs"'
        raise RejudgeError(f"There is no run or case '{wanted}' in {db.folder.path}. {hint}")
    newest = matches[0]["experiment"]
    runs: dict[str, dict[str, Any]] = {
        run["run_id"]: run for run in reversed(matches) if run["experiment"] == newest or run["case_id"] != wanted
    }
    if len(runs) > 1:
        lines = sorted(f"  {id[:10]}  {r['case_id']}  {r['arm']}  trial {r['trial']}" for id, r in runs.items())
        raise RejudgeError("\n".join([f"'{wanted}' is {len(runs)} runs. Give one of these ids:", *lines[:20]]))
    return next(iter(runs.values()))
