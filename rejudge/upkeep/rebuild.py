"""Making every projection again from the stored bytes."""

from dataclasses import dataclass

from rejudge.errors import StoreError
from rejudge.ingest.batches import project_stored
from rejudge.ingest.projection import TraceJob, revision_of, trace_id_of
from rejudge.ingest.readers import all_readers
from rejudge.ingest.sources import Content
from rejudge.schemas.tables import PROJECTIONS
from rejudge.store.editing import Editor, edit
from rejudge.store.folder import Folder
from rejudge.store.segments import fault_of
from rejudge.upkeep.compact import sweep


@dataclass(frozen=True)
class Rebuilt:
    traces: int
    damaged_files: int
    """Files of projections that it replaced."""


def rebuild(folder: Folder) -> Rebuilt:
    rebuilt = edit(folder, _rebuild)
    sweep(folder)
    return rebuilt


def _rebuild(db: Editor) -> Rebuilt:
    damaged = [one.path for table in PROJECTIONS for one in db.segments(table) if fault_of(db.folder, one)]
    db.remove(damaged)
    jobs, revisions = _jobs(db)
    db.load_keys("wanted", [f"{job.trace_id} {revisions[job.format]}" for job in jobs])
    # Readings of other revisions stay, for the verdicts that --as-of and diff show.
    db.keep(
        "earlier",
        """SELECT reading_id, trace_id, recorded_at, (trace_id || ' ' || revision) IN (FROM wanted) AS replaced
        FROM raw.readings""",
    )
    # A reading takes the time of the one that it replaces, so that --as-of shows what it showed.
    times = dict(
        db.rows(
            """SELECT trace_id, if(count(reading_id) = 0, min(t.recorded_at), min(e.recorded_at) FILTER (replaced))
            FROM raw.traces t LEFT JOIN earlier e USING (trace_id) GROUP BY trace_id"""
        )
    )
    for table in PROJECTIONS:
        db.delete_rows(table, "reading_id NOT IN (SELECT reading_id FROM earlier WHERE NOT replaced)")
    project_stored(db, jobs)
    new = "reading_id NOT IN (SELECT reading_id FROM earlier)"
    db.update_column("readings", new, "recorded_at", lambda row: times[row["trace_id"]] or row["recorded_at"])
    db.commit("rebuild")
    return Rebuilt(len(jobs), len(damaged))


def _jobs(db: Editor) -> tuple[list[TraceJob], dict[str, int]]:
    """From facts alone, since any projection may be damaged. A trace's id holds its format."""
    readers = list(all_readers())
    jobs = []
    for trace_id, one_run, files, copied_until, parts in db.rows(
        """SELECT trace_id, any_value(one_run), any_value(files), any_value(copied_until), coalesce(max(part), 0) + 1
        FROM (SELECT *, row_number() OVER () AS place FROM raw.traces) LEFT JOIN raw.runs r USING (trace_id)
        GROUP BY trace_id ORDER BY min(place)"""
    ):
        contents = [Content(**file) for file in files]
        own = (one for one in readers if trace_id_of(one.format, one_run, contents, copied_until) == trace_id)
        if (reader := next(own, None)) is None:
            raise StoreError(f"No installed reader has the format of the stored trace {contents[0].path}. Install it.")
        jobs.append(TraceJob(trace_id, reader.format, one_run, contents, parts, copied_until))
    return jobs, {reader.format: revision_of(reader) for reader in readers}
