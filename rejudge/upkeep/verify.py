"""Checking every file against its checksum, and every run for the facts that it needs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from rejudge.errors import OUR_FAULT, StoreError
from rejudge.llm.records import Records
from rejudge.progress import progress
from rejudge.schemas.tables import PROJECTIONS, TABLES
from rejudge.store.editing import Editor, edit
from rejudge.store.folder import Folder
from rejudge.store.log import Segment, read_snapshot, replayed
from rejudge.store.segments import OVERTAKEN, ROW_GROUP_BYTES, OvertakenError, fault_of, opened
from rejudge.upkeep.choosing import NamedRun, named_runs
from rejudge.workers import worker_count

_RESTORE = "Restore it from a backup."
_DROP = "Restore it from a backup, or take it out with `rejudge store verify --drop-damaged` and then "
_INGEST, _REBUILD = "ingest the runs again, or merge a store that has them.", "run `rejudge store rebuild`."
_JUDGE = "run `rejudge judge`, which reuses stored model replies."
_MENDED_BY = dict.fromkeys(("verdicts", "bindings", "cases", "suite_versions"), _JUDGE)

# For each table, the runs that lack its rows. With a damaged segment out of sight, these are the runs that it touches.
_LACKING = {
    "blobs": f"""SELECT owner FROM raw.files f LEFT JOIN (
            SELECT digest, count(DISTINCT chunk) AS chunks FROM raw.blobs GROUP BY digest) USING (digest)
        WHERE coalesce(chunks, 0) <> ceil(size / {ROW_GROUP_BYTES})""",
    "traces": "SELECT run_id FROM raw.runs r ANTI JOIN raw.traces t USING (trace_id)",
    "readings": "SELECT run_id FROM raw.runs f ANTI JOIN raw.readings r USING (trace_id, part)",
    "runs": "SELECT run_id FROM raw.members m ANTI JOIN raw.runs r USING (run_id)",
    "members": "SELECT run_id FROM raw.runs r ANTI JOIN raw.members m USING (run_id)",
    "files": "SELECT run_id FROM raw.runs r ANTI JOIN raw.files f ON owner = run_id WHERE source_size > 0",
    "experiments": "SELECT run_id FROM raw.members m ANTI JOIN raw.experiments e USING (experiment_id)",
}
_DOUBLED = """SELECT run_id FROM raw.runs GROUP BY run_id HAVING count(*) > 1
    UNION SELECT run_id FROM raw.runs f JOIN live.readings r USING (trace_id, part) GROUP BY ALL HAVING count(*) > 1"""
_UNJUDGED = """SELECT run_id FROM live.bindings b
    JOIN (SELECT suite, unnest(judges, max_depth := 2) FROM live.suite_facts) j USING (suite)
    JOIN raw.runs r USING (run_id) ANTI JOIN raw.verdicts v USING (run_id, judge_version)
    WHERE b.active AND (j.cases IS NULL OR case_id IN j.cases)"""


@dataclass(frozen=True)
class Problem:
    what: str
    remedy: str
    file: str | None = None
    runs: list[NamedRun] = field(default_factory=list)
    """The runs that it touches, as far as they can be told."""


@dataclass(frozen=True)
class Verified:
    runs: int = 0
    files: int = 0
    bytes: int = 0
    problems: list[Problem] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems


def verify(folder: Folder, drop_damaged: bool) -> Verified:
    return edit(folder, partial(_verify, drop_damaged))


def _verify(drop_damaged: bool, db: Editor) -> Verified:
    segments = db.snapshot.every_segment()
    faults = _faults(db.folder, segments)
    if faults and not faults.keys() <= set(read_snapshot(db.folder).every_segment()):
        raise OvertakenError(OVERTAKEN)
    db.remove((segment.path for segment in faults), erases=True)
    problems = [_damaged(db, segment, fault, drop_damaged) for segment, fault in faults.items()]
    for table, lacking in _LACKING.items():
        if not any(segment.table == table for segment in faults) and (runs := named_runs(db, lacking)):
            remedy = _REBUILD if table in PROJECTIONS else _INGEST
            problems.append(Problem(f"The table {table} lacks rows", remedy.capitalize(), runs=runs))
    if runs := named_runs(db, _DOUBLED):
        problems.append(Problem("Runs are stored twice", OUR_FAULT, runs=runs))
    problems += _log_problems(db)
    records = Records(db.folder)
    replies = records.keys()
    for key in [key for key, reply in records.replies(replies) if reply is None]:
        if f"{key}.json" in db.folder.names("replies"):
            path = f"replies/{key}.json"
            problems.append(Problem(f"{path} is damaged", "Delete it. Its question is asked again if need be.", path))
    [(stored,)] = db.rows("SELECT count(DISTINCT run_id) FROM live.member_facts WHERE active")
    if drop_damaged and faults:
        _drop_halves(db)
        db.commit("drop")
    return Verified(stored, len(segments) + len(replies), sum(segment.bytes for segment in segments), problems)


def _drop_halves(db: Editor) -> None:
    """An ingest stores a run's facts together or not at all, so a part that is left would keep the rest out."""
    db.delete_rows("runs", f"run_id IN ({_LACKING['files']})", erases=True)
    db.delete_rows("members", f"run_id IN ({_LACKING['runs']})", erases=True)
    experiments = "SELECT experiment_id FROM raw.experiments"
    db.delete_rows("members", f"experiment_id NOT IN ({experiments})", erases=True)
    db.delete_rows("files", f"owner NOT IN (SELECT run_id FROM raw.runs UNION {experiments})", erases=True)
    # So that the next ingest opens every file again.
    db.update_column("experiments", "stamp IS NOT NULL", "stamp", lambda _: None)


def _faults(folder: Folder, segments: list[Segment]) -> dict[Segment, str]:
    faults: dict[Segment, str] = {}
    with progress("Checking files", len(segments)) as advance, ThreadPoolExecutor(worker_count()) as threads:
        for segment, fault in zip(segments, threads.map(partial(fault_of, folder), segments), strict=True):
            faults |= {segment: fault} if fault else {}
            advance(1)
    return faults


def _damaged(db: Editor, segment: Segment, fault: str, dropped: bool) -> Problem:
    if segment.table in PROJECTIONS:
        remedy = _REBUILD.capitalize()
    else:
        then = _MENDED_BY.get(segment.table, _INGEST)
        remedy = f"It is out of the store. Now {then}" if dropped else _DROP + then
    return Problem(f"{segment.path} {fault}", remedy, segment.path, named_runs(db, _touched(db, segment)))


def _touched(db: Editor, segment: Segment) -> str:
    """A query of run ids."""
    if segment.table in _LACKING:
        return _LACKING[segment.table]
    if segment.table in PROJECTIONS:
        db.load_keys("span", [segment.low or "", segment.high or "~"])
        ends = "(SELECT min(key) FROM span) AND (SELECT max(key) FROM span)"
        return f"SELECT run_id FROM live.subject WHERE reading_id BETWEEN {ends}"
    db.load_keys("still_legible", [])
    if segment.table in TABLES and "run_id" in TABLES[segment.table].schema.names:
        with suppress(StoreError, KeyError, ValueError), opened(db.folder, segment) as file:
            db.load("still_legible", file.read(["run_id"]).rename_columns(["key"]))
            return "FROM still_legible"
    return _UNJUDGED if segment.table == "verdicts" else "FROM still_legible"


def _log_problems(db: Editor) -> list[Problem]:
    """Commands read the log only from its last checkpoint on."""
    try:
        from_log = replayed(db.folder, db.snapshot.number)
    except StoreError as error:
        return [Problem(str(error).removesuffix(f". {_RESTORE}"), _RESTORE)]
    if set(from_log.every_segment()) == set(db.snapshot.every_segment()):
        return []
    return [Problem("The log and its checkpoint disagree", "Restore log/ and checkpoints/ from a backup.")]
