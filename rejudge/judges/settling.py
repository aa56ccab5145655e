"""Answers that need no judge to run. Each takes its rows off the table `todo`."""

from collections.abc import Iterator, Sequence

from rejudge.judges.answers import Answers
from rejudge.judges.conditions import annotations_from, unless_applies
from rejudge.judges.definition import ASKS_MODEL, ReadyJudge
from rejudge.schemas.tables import TEXT, table_of
from rejudge.schemas.verdict import Answer, broken
from rejudge.store.database import Database

Settled = tuple[str, str, Answer]
"""Judge's name, run id and answer."""
_KEYS = table_of(judge=TEXT, run_id=TEXT)


def settle(db: Database, answers: Answers, settled: Sequence[Settled]) -> None:
    if settled:
        for judge, run_id, answer in settled:
            answers.add(judge, run_id, answer)
        db.load("settled", _KEYS.from_tuples([one[:2] for one in settled]))
        db.keep("todo", "FROM todo ANTI JOIN settled USING (judge, run_id)")


def settle_beforehand(db: Database, answers: Answers, judges: Sequence[ReadyJudge]) -> None:
    if any(judge.spec.recorded_as for judge in judges):
        settle(db, answers, list(_recorded(db)))
    if asking := [judge.slot for judge in judges if judge.engine in ASKS_MODEL]:
        aborted = "SELECT judge, run_id FROM todo JOIN suite_runs USING (run_id) WHERE stop_reason = 'guard'"
        unasked = Answer(flag=False, reason="it broke a mock's guard, so no model was asked")
        rows = db.rows(f"{aborted} AND slot IN $slots", slots=asking)
        settle(db, answers, [(judge, run_id, unasked) for judge, run_id in rows])
    for judge in judges:
        if judge.spec.condition and not judge.condition_reads_run:
            settle(db, answers, list(_ruled_out_by_case(db, judge)))
        if judge.spec.step:
            settle(db, answers, _narrow_to_step(db, judge))
        if judge.engine == "pairwise":
            alone = Answer("skipped", reason="it has no run of a baseline arm, or of --against, to be compared with")
            settle(db, answers, for_each(db, judge, alone, "partner IS NULL"))


def for_each(db: Database, judge: ReadyJudge, answer: Answer, where: str = "true") -> list[Settled]:
    rows = db.rows(f"SELECT run_id FROM todo WHERE slot = $slot AND {where}", slot=judge.slot)
    return [(judge.name, run_id, answer) for (run_id,) in rows]


def unusable(db: Database, judge: ReadyJudge) -> list[Settled]:
    return for_each(db, judge, broken(judge.rubric.fault)) if judge.rubric and judge.rubric.fault else []


def _recorded(db: Database) -> Iterator[Settled]:
    """Another tool's verdict on an equal definition stands where it was paid for, or where the trace is gone.

    So does any verdict of a definition named `final:`, whose evidence that tool never keeps.
    """
    for judge, run_id, status, value, data, reason, recorded_by in db.rows(
        """SELECT t.judge, run_id, v.status, v.value, v.data, v.reason, v.recorded_by
        FROM todo t JOIN suite_judges j USING (slot) JOIN suite_runs r USING (run_id)
        JOIN live.recorded_verdicts v USING (run_id)
        WHERE v.judge = t.judge AND v.judge_version = 'recorded:' || j.recorded_as
            AND (j.recorded_as ^@ 'final:'
                OR (j.engine IN $asks_model OR r.last_seq = 0) AND v.status IN ('pass', 'fail', 'scored'))""",
        asks_model=list(ASKS_MODEL),
    ):
        if status in ("skipped", "missing"):
            yield judge, run_id, Answer(status, reason=reason, recorded_by=recorded_by)
            continue
        flag, number = (None, value) if status == "scored" else (status == "pass", None)
        said = f"as {recorded_by} recorded" + (f": {reason}" if reason else "")
        yield judge, run_id, Answer(None, flag, number, data, said, recorded_by=recorded_by)


def _ruled_out_by_case(db: Database, judge: ReadyJudge) -> Iterator[Settled]:
    for as_json, exact, run_ids in db.rows(
        """SELECT annotations, annotations_yaml, list(run_id) FROM todo JOIN suite_runs r USING (run_id)
        LEFT JOIN suite_cases c USING (case_id, case_version) WHERE slot = $slot GROUP BY ALL""",
        slot=judge.slot,
    ):
        if answer := unless_applies(judge.spec.condition or "", annotations=annotations_from(as_json, exact)):
            yield from ((judge.name, run_id, answer) for run_id in run_ids)


def _narrow_to_step(db: Database, judge: ReadyJudge) -> list[Settled]:
    """Point the judge at the trace of its step, in place of the run's own."""
    db.keep(
        "todo",
        """SELECT t.* REPLACE (if(slot = $slot, s.reading_id, t.reading_id) AS reading_id) FROM todo t LEFT JOIN (
            SELECT run_id, r.reading_id FROM (SELECT run_id, unnest(steps, recursive := true) FROM suite_runs)
            JOIN live.readings r USING (trace_id) WHERE step = $step) s USING (run_id)""",
        slot=judge.slot,
        step=judge.spec.step,
    )
    absent = Answer("missing", reason=f"the run has no log of step '{judge.spec.step}'")
    return for_each(db, judge, absent, "reading_id IS NULL")
