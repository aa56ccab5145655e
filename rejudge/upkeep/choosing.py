"""Finding the runs that an upkeep command is about, and naming them for a person."""

from collections.abc import Sequence
from typing import NamedTuple

from rejudge.errors import RejudgeError, suggest
from rejudge.store.database import Database


class NamedRun(NamedTuple):
    run_id: str
    experiment: str | None
    case_id: str | None

    def __str__(self) -> str:
        return f"{self.run_id[:10]}  {self.experiment or '?'}/{self.case_id or '?'}"


def named_runs(db: Database, query: str) -> list[NamedRun]:
    """The runs whose ids a query gives. It needs none of their facts to be there."""
    rows = db.rows(
        f"""SELECT run_id, min(e.name), min(case_id) FROM ({query}) wanted(run_id)
        LEFT JOIN raw.runs r USING (run_id) LEFT JOIN raw.members m USING (run_id)
        LEFT JOIN live.experiment_facts e ON e.experiment_id = coalesce(m.experiment_id, run_id)
        WHERE run_id IS NOT NULL GROUP BY run_id ORDER BY 2, 3, 1"""
    )
    return list(map(NamedRun._make, rows))


def experiment_ids(db: Database, names: Sequence[str]) -> list[str]:
    known = dict(db.rows("SELECT name, experiment_id FROM live.experiment_facts"))
    if unknown := next((name for name in names if name not in known and name not in known.values()), None):
        raise RejudgeError(f"There is no experiment '{unknown}' in {db.folder.path}. {suggest(unknown, known)}")
    return [known.get(name, name) for name in names]
