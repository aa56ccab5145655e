"""Verdicts that flipped: between two versions of a suite, or between what is stored and what a trial pass gives."""

from datetime import datetime, timedelta

import pyarrow as pa

from rejudge.errors import RejudgeError, suggest
from rejudge.judges.applying import Applied
from rejudge.judges.standing import Rivals, keep_standing
from rejudge.store.database import Database
from rejudge.wording import count

_PAIRED = """FROM standing s JOIN earlier e USING (run_id, judge) WHERE $judge IN ('', judge)"""
_CHANGED = """((s.judge_version, s.case_version, s.revision) <> (e.judge_version, e.case_version, e.revision)
    OR (e.status <> 'error' AND (s.status, s.value) IS DISTINCT FROM (e.status, e.value)))"""


def keep_earlier(db: Database, suite_id: str, before: datetime | None = None) -> None:
    """The table `earlier`: the suite's current verdicts, or those that were current just before a time."""
    as_of, db.as_of = db.as_of, before - timedelta(microseconds=1) if before else db.as_of
    try:
        db.keep("earlier", "FROM live.verdict_details WHERE suite = $suite", suite=suite_id)
    finally:
        db.as_of = as_of


def flips(db: Database, judge: str | None = None) -> pa.Table:
    """Between the tables `earlier` and `standing`."""
    return db.arrow(
        """SELECT run_id, r.experiment, r.case_id, r.arm, r.trial, judge,
            e.status AS old_status, s.status AS new_status, e.value AS old_value, s.value AS new_value,
            e.data AS old_data, s.data AS new_data, e.reason AS old_reason, s.reason AS new_reason,
            coalesce(nullif(concat_ws('+',
                if(s.judge_version <> e.judge_version, 'judge', NULL),
                if(s.case_version <> e.case_version, 'case', NULL),
                if(s.revision <> e.revision, 'reader', NULL)), ''), 'nothing') AS changed,
            e.judge_version AS old_version, s.judge_version AS new_version
        FROM suite_runs r JOIN standing s USING (run_id) JOIN earlier e USING (run_id, judge)
        WHERE $judge IN ('', judge) AND s.status IS NOT NULL AND (
            (s.status, s.value) IS DISTINCT FROM (e.status, e.value)
            -- A structured verdict that also passes or fails is worded anew each time, and that is no flip.
            OR (s.value IS NULL AND s.data IS DISTINCT FROM e.data))
        ORDER BY judge, r.experiment, r.case_id, r.arm, r.trial""",
        judge=judge or "",
    )


def last_flips(db: Database, applied: Applied, rivals: Rivals, judge: str | None) -> pa.Table:
    """Those of the latest change that gave some verdict a new judge version, key, reading or result."""
    names = [one.name for one in applied.judges]
    if judge is not None and judge not in names:
        raise RejudgeError(f"The suite has no judge '{judge}'. {suggest(judge, names)}")
    keep_standing(db, applied, rivals)
    changes = db.rows(
        """SELECT recorded_at FROM raw.suite_versions WHERE suite = $suite
        UNION SELECT min(recorded_at) FROM raw.readings GROUP BY format, revision
        -- A pass with --force, in which the same judge said something else.
        UNION (SELECT recorded_at FROM raw.verdicts WHERE suite = $suite WINDOW same AS (
            PARTITION BY run_id, revision, judge_version, case_version ORDER BY recorded_at)
            QUALIFY lag(status) OVER same <> 'error'
                AND lag((status, value)) OVER same IS DISTINCT FROM (status, value))
        ORDER BY 1 DESC""",
        suite=applied.suite.id,
    )
    for (when,) in changes:
        keep_earlier(db, applied.suite.id, when)
        counting = f"SELECT count(*), count(*) FILTER (s.status IS NULL) {_PAIRED} AND {_CHANGED}"
        [(changed, unjudged)] = db.rows(counting, judge=judge or "")
        if changed and unjudged == changed:
            raise RejudgeError(
                f"The suite has changed, and {count(unjudged, 'verdict')} of its new version "
                "are not computed yet. Run `rejudge judge SUITE`, with --try to see the flips and record nothing."
            )
        if changed:
            db.keep("earlier", f"SELECT e.* {_PAIRED} AND {_CHANGED}", judge=judge or "")
            return flips(db, judge)
    db.keep("earlier", "FROM live.verdict_details LIMIT 0")
    return flips(db, judge)
