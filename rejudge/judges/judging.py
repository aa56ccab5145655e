"""The judging pass: work out which verdicts are lacking, and have each kind of judge supply its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rejudge.judges.answers import Answers, load_judges
from rejudge.judges.applying import Applied
from rejudge.judges.conditions import annotations_from, unless_applies
from rejudge.judges.definition import ReadyJudge
from rejudge.judges.sql import judge_with_sql
from rejudge.progress import progress
from rejudge.schemas.tables import TEXT, table_of
from rejudge.schemas.verdict import Answer, broken
from rejudge.store.database import Database

_SETTLED = table_of(judge=TEXT, run_id=TEXT)


@dataclass
class Judged:
    suite: str
    runs: int
    """All the suite's stored runs."""
    computed: dict[str, dict[str, int]]
    """For each judge, how many verdicts of each status this pass gave."""
    reused: int
    errors: dict[str, str] = field(default_factory=dict)
    """For each judge with errors, the commonest."""
    warnings: list[str] = field(default_factory=list)

    @property
    def new_verdicts(self) -> int:
        return sum(sum(statuses.values()) for statuses in self.computed.values())


def keep_current_verdicts(db: Database, applied: Applied) -> None:
    """The table `standing`: a row for each run and judge, with its verdict under the suite as given, if it has one."""
    load_judges(db, applied)
    db.keep(
        "standing",
        """SELECT run_id, j.judge, judge_version, revision, case_version, status, value, data, reason, evidence, by_case
        FROM suite_runs r CROSS JOIN suite_judges j LEFT JOIN (
            SELECT * FROM raw.verdicts v SEMI JOIN suite_judges USING (judge_version)
            QUALIFY row_number() OVER (
                PARTITION BY run_id, revision, judge_version, case_version ORDER BY recorded_at DESC) = 1
        ) v USING (run_id, revision, judge_version, case_version)""",
    )


def judge_suite(db: Database, applied: Applied, force: bool = False) -> Judged:
    keep_current_verdicts(db, applied)
    db.keep("pending", "FROM standing WHERE $force OR status IS NULL OR status = 'error'", force=force)
    lacking = dict(db.rows("SELECT judge, count(*) FROM pending GROUP BY judge"))
    judges = [judge for judge in applied.judges if judge.name in lacking]
    with progress("Judging", sum(lacking.values())) as advance:
        answers = Answers(db, applied.suite.id, force, advance)
        try:
            if judges:
                _answer(db, applied, judges, answers)
        except KeyboardInterrupt:
            answers.save()
            raise
        answers.save()
    [(runs,)] = db.rows("SELECT count(*) FROM suite_runs")
    computed: dict[str, dict[str, int]] = {judge.name: {} for judge in judges}
    for (name, status), count in answers.counts.items():
        computed[name][status] = count
    reused = runs * len(applied.judges) - sum(lacking.values())
    return Judged(applied.suite.id, runs, computed, reused, answers.errors, [*applied.suite.warnings, *applied.notes])


def _answer(db: Database, applied: Applied, judges: Sequence[ReadyJudge], answers: Answers) -> None:
    db.keep("todo", "SELECT judge, run_id, reading_id FROM pending JOIN suite_runs USING (run_id)")
    for judge in judges:
        if judge.spec.condition and not judge.condition_reads_run:
            _settle(db, answers, _ruled_out_by_case(db, judge))
        if judge.spec.step:
            _settle(db, answers, _narrow_to_step(db, judge))
    if in_workers := [judge for judge in judges if judge.engine == "python" or judge.condition_reads_run]:
        from rejudge.judges.python import judge_with_python

        _settle(db, answers, judge_with_python(db, applied.suite, in_workers, answers))
    for judge in judges:
        if judge.engine == "sql":
            judge_with_sql(db, judge, answers)
        elif judge.engine == "unavailable":
            kind = "builtin model" if judge.spec.builtin else "SQL-plus-Python" if judge.sql else judge.spec.kind
            for (run_id,) in db.rows("SELECT run_id FROM todo WHERE judge = $judge", judge=judge.name):
                answers.add(judge.name, run_id, broken(f"this version of rejudge cannot run {kind} judges"))


def _settle(db: Database, answers: Answers, settled: Sequence[tuple[str, str, Answer]]) -> None:
    """Record answers that make running the judge needless."""
    if settled:
        for judge, run_id, answer in settled:
            answers.add(judge, run_id, answer)
        db.load("settled", _SETTLED.from_tuples([one[:2] for one in settled]))
        db.keep("todo", "FROM todo ANTI JOIN settled USING (judge, run_id)")


def _ruled_out_by_case(db: Database, judge: ReadyJudge) -> list[tuple[str, str, Answer]]:
    settled = []
    for as_json, exact, run_ids in db.rows(
        """SELECT annotations, annotations_yaml, list(run_id) FROM todo JOIN suite_runs r USING (run_id)
        LEFT JOIN suite_cases c USING (case_id, case_version) WHERE judge = $judge GROUP BY ALL""",
        judge=judge.name,
    ):
        if answer := unless_applies(judge.spec.condition or "", annotations=annotations_from(as_json, exact)):
            settled += [(judge.name, run_id, answer) for run_id in run_ids]
    return settled


def _narrow_to_step(db: Database, judge: ReadyJudge) -> list[tuple[str, str, Answer]]:
    """Point the judge at the trace of its step, in place of the run's own."""
    db.keep(
        "todo",
        """SELECT judge, run_id, if(judge = $judge, s.reading_id, t.reading_id) AS reading_id FROM todo t LEFT JOIN (
            SELECT run_id, r.reading_id FROM (SELECT run_id, unnest(steps, recursive := true) FROM suite_runs)
            JOIN live.readings r USING (trace_id) WHERE step = $step) s USING (run_id)""",
        judge=judge.name,
        step=judge.spec.step,
    )
    absent = Answer("missing", reason=f"the run has no log of step '{judge.spec.step}'")
    return [(judge.name, run_id, absent) for (run_id,) in db.rows("SELECT run_id FROM todo WHERE reading_id IS NULL")]
