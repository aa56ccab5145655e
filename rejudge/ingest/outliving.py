"""Agents delete old transcripts file by file. What the store knows of a session's kin outlives their files."""

from collections.abc import Sequence
from typing import Any

from rejudge.ingest.families import Surveyed
from rejudge.ingest.found import File
from rejudge.ingest.readers import reader_named
from rejudge.ingest.sources import chunks_of, extends
from rejudge.ingest.survey import SurveyedRun, job_of
from rejudge.store.database import Database


def recall_kin(db: Database, surveyed: Sequence[Surveyed]) -> None:
    """A subagent whose parent is gone stays part of it, and a session that goes on loses none and copies nothing."""
    if not any(_has_kin(run) for _, runs in surveyed for run in runs):
        return
    db.load_keys("places", {experiment.location for experiment, _ in surveyed})
    stored = {
        (row["location"], row["slot"]): row
        for row in db.dicts(
            """SELECT location, slot, t.files, copied_until
            FROM live.experiment_facts e SEMI JOIN places ON key = location
            JOIN live.member_facts m USING (experiment_id) JOIN raw.runs r USING (run_id)
            JOIN raw.traces t USING (trace_id)
            WHERE active AND (len(t.files) > 1 OR copied_until IS NOT NULL) ORDER BY m.recorded_at"""
        )
    }
    parts = {(place, file["digest"]) for (place, _), row in stored.items() for file in row["files"][1:]}
    for experiment, runs in surveyed if stored else ():
        runs[:] = [
            _as_stored(run, stored.get((experiment.location, run.found.slot))) if _has_kin(run) else run
            for run in runs
            if not (_has_kin(run) and (experiment.location, run.trace.files[0].digest) in parts)
        ]


def _has_kin(run: SurveyedRun) -> bool:
    return not run.found.expected and bool((reader := reader_named(run.trace.format)) and reader.kin)


def _as_stored(run: SurveyedRun, stored: dict[str, Any] | None) -> SurveyedRun:
    found, job = run.found, run.trace
    if stored is None or found.trace is None:
        return run
    earlier, *parts = stored["files"]
    here = {file.path: file for file in found.files if file.role == "subagent"}
    gone = [File(role="subagent", location="", **part) for part in parts if part["path"] not in here]
    lost_its_original = stored["copied_until"] and not job.copied_until
    if not (gone or lost_its_original) or not extends(chunks_of(job.files[0]), earlier["size"], earlier["digest"]):
        return run
    found.files += gone
    in_order = dict.fromkeys(part["path"] for part in parts) | here | {file.path: file for file in gone}
    files = [found.trace, *filter(None, in_order.values())]
    return run._replace(trace=job_of(job.format, job.one_run, files, job.copied_until or stored["copied_until"]))
