"""From the results of SQL judges to one answer for each judge and each run of the table `in_scope`."""

from collections.abc import Sequence
from typing import TypeAlias

import pyarrow as pa

from rejudge.errors import QueryError
from rejudge.judges.answers import Answers
from rejudge.judges.definition import ReadyJudge
from rejudge.schemas.verdict import broken
from rejudge.store.database import Database

Outcome: TypeAlias = "pa.Table | QueryError"


def add_answers(db: Database, answers: Answers, outcomes: Sequence[tuple[ReadyJudge, Outcome]]) -> None:
    results: dict[int, pa.Table] = {}
    faults: dict[int, str] = {}
    for judge, outcome in outcomes:
        if isinstance(outcome, QueryError):
            faults[judge.slot] = str(outcome)
        elif (names := _names(outcome)).count("run_id") != 1 or names.count("value") != 1:
            faults[judge.slot] = f"the query must give one run_id and one value column, but gave: {', '.join(names)}"
        else:
            results[judge.slot] = outcome
    while results:
        answered = _answered(db, results)
        in_scope = sum(filter(None, answered["row_count"].to_pylist()))
        if in_scope == sum(map(len, results.values())) or not (strays := _strays(db, list(results))):
            answers.add_table(answered)
            break
        faults |= strays
        results = {slot: result for slot, result in results.items() if slot not in strays}
    run_ids = db.rows("SELECT run_id FROM in_scope") if faults else []
    for judge in (judge for judge, _ in outcomes if judge.slot in faults):
        for (run_id,) in run_ids:
            answers.add(judge.name, run_id, broken(faults[judge.slot]))


def _answered(db: Database, results: dict[int, pa.Table]) -> pa.Table:
    """In one query, since planning it takes longer than running it."""
    for slot, result in results.items():
        db.load(f"result_{slot}", result)
    given = (f"SELECT {slot} AS slot, {_columns(result)} FROM result_{slot}" for slot, result in results.items())
    return db.arrow(
        f"""WITH given AS (
            SELECT *, count(*) OVER same_run AS row_count FROM ({" UNION ALL ".join(given)})
            WINDOW same_run AS (PARTITION BY slot, run_id) QUALIFY row_number() OVER same_run = 1)
        SELECT CASE
                WHEN row_count > 1 THEN 'the query gave ' || row_count || ' rows for this run: group by run_id'
                WHEN status NOT IN ('skipped', 'missing', 'error')
                    THEN 'status may be skipped, missing or error; give a pass or fail as the value'
            END AS fault,
            row_count, judge, run_id, flag, number, data, evidence, by_case, NULL::VARCHAR AS recorded_by,
            if(fault IS NULL, status, 'error') AS status, coalesce(fault, reason) AS reason
        FROM (SELECT run_id, slot, judge FROM in_scope, suite_judges WHERE slot IN {tuple(results)})
        LEFT JOIN given USING (slot, run_id)"""
    )


def _columns(result: pa.Table) -> str:
    types = dict(zip(_names(result), result.schema.types, strict=True))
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
    return ", ".join(columns)


def _names(result: pa.Table) -> list[str]:
    return [name.lower() for name in result.column_names]


def _strays(db: Database, slots: Sequence[int]) -> dict[int, str]:
    stray = "SELECT run_id FROM result_{} WHERE run_id::VARCHAR NOT IN (SELECT run_id FROM suite_runs) LIMIT 1"
    return {
        slot: f"the query gave {run_id!r} as a run_id, which is no run's id"
        for slot in slots
        for (run_id,) in db.rows(stray.format(slot))
    }
