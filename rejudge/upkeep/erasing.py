"""Taking everything of the runs that have tombstones off the disk."""

from collections.abc import Collection
from typing import Any

from rejudge.digests import id_of
from rejudge.ingest.forgotten import is_later_state, place_id
from rejudge.ingest.members import DISTINCTIVE
from rejudge.llm.records import OpenBatch, Records
from rejudge.schemas.tables import PROJECTIONS, TABLES
from rejudge.store.blobs import BlobReader
from rejudge.store.editing import Editor

_RUNS = f"""SELECT run_id, source_digest, source_size, any_value(sha256(session_id)) AS session_digest,
        any_value(format) AS format, source_size > 0 AND bool_or(shares > 1 OR {DISTINCTIVE}) AS distinctive
    FROM raw.runs f LEFT JOIN live.readings r USING (trace_id, part) GROUP BY run_id, source_digest, source_size"""
_BY_KEY = {
    "run_id": "run_id IN (SELECT run_id FROM dead_runs)",
    "partner": "partner IN (SELECT run_id FROM dead_runs)",
    "owner": "owner IN (FROM dead_owners)",
    "experiment_id": "experiment_id IN (FROM emptied)",
    "trace_id": "trace_id IN (FROM dead_traces)",
    "reading_id": "reading_id IN (FROM dead_readings)",
}


def add_tombstones(db: Editor, run_ids: Collection[str]) -> None:
    """With what lets an ingest know a run again: its trace's digest if that is its own, and its place."""
    db.load_keys("burying", run_ids)
    rows = db.dicts(
        f"""SELECT DISTINCT r.*, slot, identity, record, files FROM ({_RUNS}) r SEMI JOIN burying ON key = run_id
        JOIN (SELECT run_id, record FROM raw.runs) USING (run_id)
        LEFT JOIN raw.members m USING (run_id) LEFT JOIN live.experiment_facts e USING (experiment_id)
        LEFT JOIN (SELECT owner AS run_id, list((path, digest)) AS files FROM raw.files GROUP BY ALL) USING (run_id)"""
    )
    for row in rows:
        row["place_id"] = place_id(row["slot"] or "", row["identity"], row["files"] or [], row["record"])
        if not row["distinctive"]:
            row["source_digest"] = None
    db.add_rows("tombstones", rows)


def bury_kin(db: Editor) -> list[str]:
    """Give tombstones to the runs that hold a forgotten run's trace, or an earlier or later state of it."""
    buried: list[str] = []
    while kin := _kin(db):
        add_tombstones(db, kin)
        buried += kin
    return buried


def _kin(db: Editor) -> set[str]:
    db.keep("unburied", f"FROM ({_RUNS}) ANTI JOIN raw.tombstones t USING (run_id)")
    same = db.rows(
        """SELECT run_id FROM unburied SEMI JOIN raw.tombstones t USING (source_digest)
        UNION SELECT run_id FROM live.member_facts m JOIN unburied USING (run_id) SEMI JOIN (
            FROM raw.members m SEMI JOIN raw.tombstones t USING (run_id) JOIN raw.runs r USING (run_id)
        ) USING (experiment_id, slot, source_digest) WHERE run_id NOT IN (SELECT run_id FROM live.subject)"""
    )
    kin = {run_id for (run_id,) in same}
    blobs = BlobReader(db.folder, db.segments("blobs"))
    for run_id, format, longer, shorter, size in db.rows(
        """SELECT DISTINCT u.run_id, format,
            if(u.source_size > t.source_size, u.source_digest, t.source_digest) AS longer,
            if(u.source_size > t.source_size, t.source_digest, u.source_digest), least(u.source_size, t.source_size)
        FROM unburied u JOIN raw.tombstones t USING (session_digest)
        WHERE u.source_size <> t.source_size AND longer IN (SELECT digest FROM raw.blobs)"""
    ):
        if run_id not in kin and is_later_state(format, blobs.chunks(longer), size, shorter):
            kin.add(run_id)
    return kin


def erase(db: Editor) -> int:
    """Stage the removal of all rows that only forgotten runs need. Gives how many of their files other runs keep."""
    db.keep("dead_runs", "SELECT run_id, case_id, arm, trial FROM raw.runs r SEMI JOIN raw.tombstones t USING (run_id)")
    if not db.rows("FROM dead_runs LIMIT 1"):
        return 0
    db.keep("bereaved", "SELECT experiment_id, case_id, arm, trial FROM raw.members m JOIN dead_runs USING (run_id)")
    db.keep("emptied", "SELECT experiment_id FROM bereaved EXCEPT SELECT experiment_id FROM live.member_facts")
    # An experiment's own files, such as a summary, may quote any of its runs.
    db.keep("dead_owners", "SELECT run_id FROM dead_runs UNION SELECT experiment_id FROM bereaved")
    # Traces that never became a run go too: one may be an earlier state of a forgotten trace.
    db.keep(
        "dead_traces",
        """SELECT trace_id FROM raw.traces EXCEPT
        SELECT unnest([trace_id] || [step.trace_id FOR step IN coalesce(steps, [])])
        FROM raw.runs r ANTI JOIN dead_runs USING (run_id)""",
    )
    db.keep("dead_readings", "SELECT reading_id FROM raw.readings WHERE trace_id IN (FROM dead_traces)")
    db.keep(
        "held_blobs",
        f"""SELECT digest, bool_and(dead) AS dead FROM (
            SELECT digest, {_BY_KEY["owner"]} AS dead FROM raw.files WHERE size > 0
            UNION ALL SELECT unnest(files).digest, {_BY_KEY["trace_id"]} FROM raw.traces
        ) GROUP BY digest HAVING bool_or(dead)""",
    )
    [(still_held,)] = db.rows(
        """SELECT count(DISTINCT digest) FROM raw.files f JOIN held_blobs USING (digest)
        WHERE NOT dead AND size > 0 AND owner IN (SELECT run_id FROM dead_runs)"""
    )
    _shorten_plans(db)
    db.delete_rows("blobs", "digest IN (SELECT digest FROM held_blobs WHERE dead)", erases=True)
    for table in TABLES.keys() - {"tombstones"}:
        keys = ["reading_id"] if table in PROJECTIONS else TABLES[table].schema.names
        if conditions := [_BY_KEY[key] for key in keys if key in _BY_KEY]:
            db.delete_rows(table, " OR ".join(conditions), erases=True)
    return int(still_held)


def _shorten_plans(db: Editor) -> None:
    """A forgotten run is not an absent one, which would keep the gate from ever passing."""
    gone = set(
        db.rows(
            """FROM bereaved EXCEPT SELECT experiment_id, case_id, arm, trial
            FROM live.member_facts m JOIN raw.runs r USING (run_id) WHERE active"""
        )
    )

    def shortened(row: dict[str, Any]) -> list[dict[str, Any]]:
        return [one for one in row["plan"] if (row["experiment_id"], *one.values()) not in gone]

    db.update_column("experiments", "experiment_id IN (SELECT experiment_id FROM bereaved)", "plan", shortened)


def erase_replies(db: Editor) -> int:
    """Delete the model replies about forgotten runs, and those that such runs were made of. Gives how many."""
    dead = {run_id for (run_id,) in db.rows("SELECT run_id FROM raw.tombstones")}
    if not dead:
        return 0
    sessions = db.rows(
        """SELECT DISTINCT r.case_id, session_id FROM raw.runs f SEMI JOIN raw.tombstones t USING (run_id)
        JOIN live.readings r USING (trace_id, part) WHERE r.case_id IS NOT NULL"""
    )
    played = db.rows(
        """SELECT unnest(record->>'$.replies[*]'), unnest(record->>'$.mocks.replies[*]')
        FROM raw.runs r SEMI JOIN raw.tombstones t USING (run_id) WHERE json_valid(record)"""
    )
    made_of = {key for keys in played for key in keys}
    records, deleted = Records(db.folder), 0
    for key, reply in records.replies(records.keys()):
        run_ids = reply.run_ids if reply else ()
        # A rubric suite's run is a reply, and its session is named after the question.
        is_a_run = not run_ids and any(id_of(case, key) == id for case, id in sessions)
        if is_a_run or key in made_of or dead.intersection(run_ids):
            db.folder.delete(f"replies/{key}.json")
            deleted += 1
    for batch in records.open_batches():
        questions = {key: asked for key, asked in batch.questions.items() if dead.isdisjoint(asked.run_ids)}
        if len(questions) < len(batch.questions):
            if questions:
                records.keep_batch(OpenBatch(batch.id, batch.model, questions))
            records.close_batch(batch)
    return deleted
