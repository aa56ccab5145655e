"""SQL judges and builtins: one query gives the answers for a whole batch of runs."""

from collections.abc import Iterator, Sequence

from rejudge.errors import QueryError, QueryTimeoutError
from rejudge.judges.answers import Answers
from rejudge.judges.applying import BULKY
from rejudge.judges.builtins import is_own
from rejudge.judges.definition import ReadyJudge
from rejudge.judges.sql_answers import Outcome, add_answers
from rejudge.store.database import Database, Scope
from rejudge.store.guard import UserQuery
from rejudge.store.views import RUN_VIEWS, file_access_under

BATCH_RUNS = 25_000
SEARCH_QUERIES = 100
"""How many queries may go to finding the runs that make a query fail, so that the others still get verdicts."""

_RUNS = "SELECT r.* EXCLUDE (task_hash, case_version, current_task, round)"
_IN_SCOPE = "FROM in_scope s JOIN suite_runs r USING (run_id)"
_OVERRIDES = {
    "subject": "SELECT run_id, reading_id, revision, share FROM in_scope",
    "run_details": f"""{_RUNS}, {", ".join(BULKY)} {_IN_SCOPE}
        LEFT JOIN raw.readings t ON t.reading_id = s.reading_id""",
    "case_facts": """SELECT c.* REPLACE (true AS current)
        FROM suite_cases c SEMI JOIN in_scope s USING (case_id, case_version)""",
}


def judge_with_sql(db: Database, judges: Sequence[ReadyJudge], answers: Answers) -> None:
    """Answers the rows of the table `todo` that are these judges'. Those with the same runs go side by side."""
    by_slot = {judge.slot: judge for judge in judges}
    alike = """SELECT list_sort(list(slot)) FROM (
        SELECT slot, sum(hash(run_id, reading_id)) AS runs FROM todo WHERE slot IN $slots GROUP BY slot
    ) GROUP BY runs"""
    for (slots,) in db.rows(alike, slots=list(by_slot)) if judges else ():
        for batch in query_in_batches(db, [by_slot[slot] for slot in slots]):
            add_answers(db, answers, batch)


def query_in_batches(db: Database, judges: Sequence[ReadyJudge]) -> Iterator[list[tuple[ReadyJudge, Outcome]]]:
    """Each batch's results, while the table `in_scope` lists its runs. The judges have the same runs to do."""
    db.keep(
        "queued",
        """SELECT run_id, t.reading_id, revision, share, case_id, case_version, round,
            row_number() OVER (ORDER BY round, t.reading_id) - 1 AS place
        FROM suite_runs r JOIN todo t USING (run_id) WHERE slot = $slot""",
        slot=judges[0].slot,
    )
    spans = db.rows(f"SELECT min(place), max(place) + 1 FROM queued GROUP BY round, place // {BATCH_RUNS}")
    work = [(judges, start, end) for start, end in spans]
    spare_queries = {judge.slot: SEARCH_QUERIES for judge in judges}
    while work:
        together, start, end = work.pop()
        searching, answered = [], []
        for judge, outcome in zip(together, _query(db, together, start, end), strict=True):
            if _may_be_one_runs_fault(outcome) and end - start > 1 and spare_queries[judge.slot] > 0:
                searching.append(judge)
            else:
                answered.append((judge, outcome))
        if answered:
            yield answered
        for judge in searching:
            if spare_queries[judge.slot] == SEARCH_QUERIES and isinstance(_query(db, [judge], 0, 0)[0], QueryError):
                spare_queries[judge.slot] = 0  # It fails with no runs at all, so the fault is the query's own.
                work.append(([judge], start, end))
            else:
                spare_queries[judge.slot] -= 2
                work += [([judge], start, (start + end) // 2), ([judge], (start + end) // 2, end)]


def _may_be_one_runs_fault(outcome: Outcome) -> bool:
    return isinstance(outcome, QueryError) and not isinstance(outcome, QueryTimeoutError)


def _query(db: Database, judges: Sequence[ReadyJudge], start: int, end: int) -> list[Outcome]:
    db.keep("in_scope", f"FROM queued WHERE place >= {start} AND place < {end}")
    reading_ids = db.arrow("SELECT reading_id FROM in_scope ORDER BY ALL")[0].to_pylist()
    queries = [UserQuery(judge.sql or "", judge.arguments, judge.spec.timeout) for judge in judges]
    overrides = _OVERRIDES | {"file_access": file_access_under(max(judge.tool_map for judge in judges))}
    # A user's query could reach the bulky columns through a star.
    written = " ".join(query.sql for query in queries)
    if all(is_own(judge.spec.builtin_name) for judge in judges) and not any(column in written for column in BULKY):
        overrides["run_details"] = f"{_RUNS} {_IN_SCOPE}"
    return db.query_all(queries, Scope(RUN_VIEWS, overrides, reading_ids, held=("runs", "cases", "file_access")))
