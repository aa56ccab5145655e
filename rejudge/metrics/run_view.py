"""One run, whole: what it was, its verdicts, its files and its events."""

from dataclasses import dataclass
from typing import Any

from rejudge.store.blobs import BlobReader
from rejudge.store.database import Database, Scope
from rejudge.store.lookup import RunFinder
from rejudge.store.views import quoted

_MOST_FILES, _LARGEST_FILE = 40, 2_000_000


@dataclass(frozen=True)
class RunView:
    run: dict[str, Any]
    verdicts: list[dict[str, Any]]
    artifacts: list[dict[str, Any]]
    events: list[dict[str, Any]]


def view_run(db: Database, wanted: str) -> RunView:
    """`wanted` is a run's id or the start of it, a case (in its newest experiment), or `experiment/case`."""
    return view_of(db, *RunFinder(db).find(wanted))


def view_of(db: Database, run_id: str, experiment: str) -> RunView:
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
            """SELECT e.* EXCLUDE (run_id), is_error, denied, result_seq, call_id FROM events e
            LEFT JOIN tool_calls c ON c.seq = e.seq ORDER BY e.seq"""
        ),
    )


def task_of(db: Database, run_id: str) -> str | None:
    """What the run was asked, by the suite in memory. Many traces do not hold their prompt."""
    rows = db.rows(
        """SELECT coalesce(input::JSON ->> '$.prompt', input::JSON ->> '$') FROM suite_runs
        JOIN suite_cases USING (case_id, case_version) WHERE run_id = $id""",
        id=run_id,
    )
    return str(rows[0][0]) if rows and rows[0][0] else None


def file_texts(db: Database, blobs: BlobReader, run_id: str) -> dict[str, str]:
    """The first of the run's output files that are text, and not too large to show."""
    files = db.rows(
        f"""SELECT path, digest FROM raw.files WHERE owner = $id AND role = 'output' AND size <= {_LARGEST_FILE}
        ORDER BY path LIMIT {_MOST_FILES}""",
        id=run_id,
    )
    contents = {path: blobs.read(digest) for path, digest in files}
    return {path: data.decode(errors="replace") for path, data in contents.items() if b"\0" not in data}


def labels_of(db: Database, run_id: str) -> dict[str, str]:
    """By judge, as a person would write them."""
    rows = db.rows(
        """SELECT judge, coalesce(l.data ->> '$', CASE
            WHEN judge IN (SELECT judge FROM raw.verdicts WHERE run_id = $id AND status IN ('pass', 'fail'))
            THEN if(value = 1, 'pass', 'fail') ELSE printf('%g', value) END)
        FROM live.labels l WHERE run_id = $id""",
        id=run_id,
    )
    return dict(rows)
