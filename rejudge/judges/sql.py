"""SQL judges and builtins: one query gives the answers for a whole batch of runs."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import pyarrow as pa

from rejudge.errors import QueryError, QueryTimeoutError
from rejudge.judges.answers import Answers
from rejudge.judges.definition import ReadyJudge
from rejudge.schemas.verdict import broken
from rejudge.store.database import Database, Scope
from rejudge.store.guard import UserQuery
from rejudge.store.views import RUN_VIEWS, file_access_under

Outcome: TypeAlias = "pa.Table | QueryError"

BATCH_RUNS = 25_000
SEARCH_QUERIES = 100
"""How many queries may go to finding the runs that make a query fail, so that the others still get verdicts."""

_OVERRIDES = {
    "subject": "SELECT run_id, reading_id, revision, share FROM in_scope",
    "run_details": """SELECT r.* EXCLUDE (task_hash, case_version, current_task, round), final_text
        FROM in_scope s JOIN suite_runs r USING (run_id) LEFT JOIN raw.readings t ON t.reading_id = s.reading_id""",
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
            with db.side_by_side() as threads:
                checked = list(threads.map(lambda one: _answers(db, *one), batch))
            for (judge, _), outcome in zip(batch, checked, strict=True):
                if isinstance(outcome, QueryError):
                    for (run_id,) in db.rows("SELECT run_id FROM in_scope"):
                        answers.add(judge.name, run_id, broken(str(outcome)))
                else:
                    answers.add_table(outcome)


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
    return db.query_all(queries, Scope(RUN_VIEWS, overrides, reading_ids, held=("runs", "cases", "file_access")))


def _answers(db: Database, judge: ReadyJudge, result: Outcome) -> Outcome:
    if isinstance(result, QueryError):
        return result
    names = [name.lower() for name in result.column_names]
    if names.count("run_id") != 1 or names.count("value") != 1:
        return QueryError(f"the query must give one run_id and one value column, but gave: {', '.join(names)}")
    db.load(given := f"result_{judge.slot}", result)
    types = dict(zip(names, result.schema.types, strict=True))
    value = types["value"]
    is_number = pa.types.is_integer(value) or pa.types.is_floating(value) or pa.types.is_decimal(value)
    is_flag = pa.types.is_boolean(value)
    evidence = "[evidence]" if "evidence" in types and not pa.types.is_list(types["evidence"]) else "evidence"

    def column(name: str, type: str, present: bool = True, source: str | None = None) -> str:
        return f"try_cast({source or name if present else 'NULL'} AS {type}) AS {name}"

    columns = [
        column("run_id", "VARCHAR"),
        column("flag", "BOOLEAN", is_flag, "value"),
        column("number", "DOUBLE", is_number, "value"),
        column("data", "VARCHAR", not is_flag and not is_number, "to_json(value)"),
        column("evidence", "BIGINT[]", "evidence" in types, evidence),
        *(column(name, "VARCHAR", name in types) for name in ("reason", "status")),
        column("by_case", "BOOLEAN", "by_case" in types),
    ]
    answers = db.arrow(
        f"""WITH given AS (
            SELECT {", ".join(columns)}, count(*) OVER (PARTITION BY run_id) AS row_count FROM {given}
            QUALIFY row_number() OVER (PARTITION BY run_id) = 1)
        SELECT CASE
                WHEN row_count > 1 THEN 'the query gave ' || row_count || ' rows for this run: group by run_id'
                WHEN status NOT IN ('skipped', 'missing', 'error')
                    THEN 'status may be skipped, missing or error; give a pass or fail as the value'
            END AS fault,
            row_count, $judge AS judge, run_id, flag, number, data, evidence, by_case, NULL::VARCHAR AS recorded_by,
            if(fault IS NULL, status, 'error') AS status, coalesce(fault, reason) AS reason
        FROM (SELECT run_id FROM in_scope) LEFT JOIN given USING (run_id)""",
        judge=judge.name,
    )
    strays = f"SELECT run_id FROM {given} WHERE run_id::VARCHAR NOT IN (SELECT run_id FROM suite_runs) LIMIT 1"
    if sum(filter(None, answers["row_count"].to_pylist())) < result.num_rows and (stray := db.rows(strays)):
        return QueryError(f"the query gave {stray[0][0]!r} as a run_id, which is no run's id")
    return answers
