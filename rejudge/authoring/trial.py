"""Trying a suite's judges on its stored runs. No model is asked, and nothing is recorded."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from rejudge.errors import QueryError
from rejudge.judges.applying import Applied
from rejudge.judges.definition import ReadyJudge
from rejudge.judges.judging import JudgeOptions, judge_suite
from rejudge.judges.sql import query_in_batches
from rejudge.llm import Client
from rejudge.store.database import Database, Scope
from rejudge.store.views import RUN_VIEWS
from rejudge.wording import count

MOST_RUNS = 40
_MOST_ALONE = 6
_FEWEST_TO_TELL = 5


class Fault(NamedTuple):
    judge: str
    is_error: bool
    message: str


def try_judges(db: Database, applied: Applied, client: Client) -> tuple[int, list[Fault]]:
    """How many runs they were tried on, and what was wrong."""
    db.rehearsing = True
    # The newest run of every case first, so that each `if` gets its turn.
    db.rows(
        f"""DELETE FROM suite_members WHERE run_id NOT IN (
        SELECT run_id FROM suite_runs ORDER BY outcome <> 'completed',
        row_number() OVER (PARTITION BY case_id ORDER BY ran_at DESC, run_id), ran_at DESC, run_id LIMIT {MOST_RUNS})"""
    )
    [(runs,)] = db.rows("SELECT count(*) FROM suite_runs")
    queries = [judge for judge in applied.judges if judge.spec.sql]
    faults = [fault for judge in queries for fault in _of_query(db, judge)]
    if runs:
        faults += _of_verdicts(db, applied, client, {fault.judge for fault in faults})
    return runs, faults


def _of_query(db: Database, judge: ReadyJudge) -> Iterator[Fault]:
    try:
        db.query(judge.sql or "", judge.arguments, Scope(RUN_VIEWS, reading_ids=[]), judge.spec.timeout)
    except QueryError as error:
        yield Fault(judge.name, True, f"its query cannot run: {error}")
        return
    together = _rows(db, judge, "true")
    alike: dict[str, list[str]] = {}
    for run_id, rows in together.items():
        alike.setdefault(str(rows), []).append(run_id)
    # A comparison with other runs turns out the same for all when each is alone, so try runs whose verdicts differ.
    in_turn = [run_id for group in zip_longest(*alike.values()) for run_id in group if run_id]
    for run_id in in_turn[:_MOST_ALONE] if len(together) > 1 else ():
        if (alone := _rows(db, judge, f"run_id = '{run_id}'").get(run_id)) != together[run_id]:
            among, by_itself = _shown(together[run_id]), _shown(alone)
            yield Fault(
                judge.name,
                True,
                f"its verdict depends on other runs: {run_id[:10]} gets {among} among {len(together)} runs, and "
                f"{by_itself} alone. A stored verdict is never computed again, so group by run_id.",
            )
            return


def _rows(db: Database, judge: ReadyJudge, which: str) -> dict[str, list[Any]]:
    """What decides each run's verdict. A query that feeds Python gives all its columns."""
    db.keep("todo", f"SELECT {judge.slot} AS slot, run_id, reading_id FROM suite_runs WHERE {which}")
    found: dict[str, list[Any]] = {}
    for [(_, result)] in query_in_batches(db, [judge]):
        if not isinstance(result, QueryError):
            own = {run_id: found.setdefault(run_id, []) for (run_id,) in db.rows("SELECT run_id FROM in_scope")}
            for row in result.rename_columns([name.lower() for name in result.column_names]).to_pylist():
                names = ("value", "status") if judge.engine == "sql" else row.keys() - {"run_id"}
                own.get(row.get("run_id"), []).append([_rounded(row.get(name)) for name in sorted(names)][::-1])
    return {run_id: sorted(rows, key=str) for run_id, rows in sorted(found.items())}


def _rounded(value: Any) -> Any:
    """Sums of floats differ in their last digits with the order of the rows."""
    return f"{value:.9g}" if isinstance(value, float) else value


def _shown(rows: list[Any] | None) -> str:
    return "no row" if not rows else str(rows[0][0]).lower()[:60] if len(rows) == 1 else count(len(rows), "row")


def _of_verdicts(db: Database, applied: Applied, client: Client, faulted: set[str]) -> Iterator[Fault]:
    judged = judge_suite(db, applied, client, JudgeOptions(force=True, no_llm=True))
    for name, statuses in judged.computed.items():
        tried = sum(statuses.values()) - statuses.get("skipped", 0)
        if name in faulted or not statuses:
            continue
        if errors := statuses.get("error"):
            yield Fault(name, errors == tried, f"it broke on {errors} of {count(tried, 'run')}: {judged.errors[name]}")
        elif statuses.get("missing") == tried:
            yield Fault(name, False, f"it has no evidence in any of {count(tried, 'run')}.")
        elif statuses.get("fail") == tried >= _FEWEST_TO_TELL:
            yield Fault(name, False, f"it fails all {tried} runs. Check that it reads the right fields.")
