"""Storing and projecting what is new, in batches of bounded size, here or on workers."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain

from msgspec.structs import astuple

from rejudge.digests import EMPTY_DIGEST
from rejudge.ingest.projection import Batch, Projected, TraceJob, packed, project, revision_of
from rejudge.ingest.readers import reader_named
from rejudge.ingest.sources import Content
from rejudge.progress import progress
from rejudge.schemas.tables import TABLES
from rejudge.store.database import Database
from rejudge.workers import Pool, finished, new_pool, worker_count

BATCH_BYTES = 12 << 20
BATCH_TRACES = 2000
# Below this, starting workers takes longer than the work.
WORKERS_FROM_BYTES = 20 << 20
MOST_SENT_BYTES = 128 << 20
"""A batch for another machine takes its files along, in memory. A larger one is read here, piece by piece."""


def projection_pool() -> Pool[Batch, Projected]:
    return new_pool(project, worker_count())


def store_new(db: Database, pool: Pool[Batch, Projected], traces: Iterable[TraceJob], files: Iterable[Content]) -> None:
    """Stage the blobs, traces and projections that the store lacks."""
    jobs = {job.trace_id: job for job in traces}
    contents = {file.digest: file for file in files if file.digest != EMPTY_DIGEST}
    for table, column, wanted in (("traces", "trace_id", jobs), ("blobs", "digest", contents)):
        if db.has_rows(table):
            db.load_keys("wanted", wanted)
            for (key,) in db.rows(f"SELECT DISTINCT {column} FROM raw.{table} t SEMI JOIN wanted ON key = {column}"):
                del wanted[key]
    now = db.snapshot.next_time()
    _run(db, pool, list(_batches(db, now, list(jobs.values()), contents)), "Reading traces")
    if jobs:
        rows = [
            (job.trace_id, job.one_run, [astuple(one)[:3] for one in job.files], job.copied_until)
            for job in jobs.values()
        ]
        db.stage_now("traces", TABLES["traces"].from_tuples(rows))


def reproject_outdated(db: Database) -> None:
    """Read again, from the stored bytes, the traces whose reader has changed since."""
    if not db.has_rows("readings"):
        return
    jobs = []
    latest = "SELECT format, max(revision) AS revision FROM raw.readings GROUP BY format, trace_id, part"
    for format, oldest in db.rows(f"SELECT format, min(revision) FROM ({latest}) GROUP BY format"):
        if (reader := reader_named(format)) is None or oldest >= revision_of(reader):
            continue
        for trace_id, one_run, files, parts, copied_until in db.rows(
            """SELECT trace_id, any_value(one_run), any_value(files), max(part) + 1, any_value(copied_until)
            FROM live.readings r JOIN raw.traces t USING (trace_id) WHERE format = $format AND revision < $revision
            GROUP BY trace_id ORDER BY min(reading_id)""",
            format=format,
            revision=revision_of(reader),
        ):
            jobs.append(TraceJob(trace_id, format, one_run, [Content(**file) for file in files], parts, copied_until))
    if jobs:
        project_stored(db, jobs)
        db.commit("reproject")


def project_stored(db: Database, jobs: Sequence[TraceJob]) -> None:
    with projection_pool() as pool:
        _run(db, pool, list(_batches(db, db.snapshot.next_time(), jobs, {})), "Reading stored traces again")


def _batches(db: Database, now: datetime, jobs: Sequence[TraceJob], contents: dict[str, Content]) -> Iterator[Batch]:
    def empty() -> Batch:
        return Batch(db.folder, now, stored_blobs=db.segments("blobs") if from_store else [])

    from_store = any(file.location is None and file.size for job in jobs for file in job.files)
    batch = empty()
    for job in jobs:
        batch.traces.append(job)
        batch.new_blobs += [contents.pop(file.digest) for file in job.files if file.digest in contents]
        batch.size += sum(file.size for file in job.files)
        if batch.size >= BATCH_BYTES or len(batch.traces) >= BATCH_TRACES:
            yield batch
            batch = empty()
    for content in contents.values():
        batch.new_blobs.append(content)
        batch.size += content.size
        if batch.size >= BATCH_BYTES:
            yield batch
            batch = empty()
    if batch.traces or batch.new_blobs:
        yield batch


def _run(db: Database, pool: Pool[Batch, Projected], batches: Sequence[Batch], label: str) -> None:
    if not batches:
        return
    db.prepare()
    with progress(label, sum(len(batch.traces) for batch in batches)) as advance:
        here: Sequence[Batch] = []
        if pool.is_remote:
            db.folder.share_with(pool)
            pool.submit(packed(batch) for batch in batches if batch.size <= MOST_SENT_BYTES)
            here = [batch for batch in batches if batch.size > MOST_SENT_BYTES]
        elif worker_count() > 1 and sum(batch.size for batch in batches) >= WORKERS_FROM_BYTES:
            pool.submit(batches)
        else:
            here = batches
        for projected in chain(finished(pool.results()), *map(project, here)):
            db.stage_segments(projected.segments)
            advance(projected.traces)
