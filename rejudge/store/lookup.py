"""Finding the run that a person means."""

from bisect import bisect_left
from collections import defaultdict
from itertools import takewhile
from typing import NamedTuple

from rejudge.errors import RejudgeError, nearest
from rejudge.store.database import Database

SHORTEST_ID = 4


class _Row(NamedTuple):
    run_id: str
    experiment: str
    case_id: str
    arm: str
    trial: int


class RunFinder:
    def __init__(self, db: Database) -> None:
        self._store = db.folder.path
        self._by_name: dict[str, list[_Row]] = defaultdict(list)
        rows = db.rows(f"SELECT {', '.join(_Row._fields)} FROM live.run_details ORDER BY ran_at DESC, recorded_at DESC")
        for row in map(_Row._make, rows):
            for name in (row.run_id, row.case_id, f"{row.experiment}/{row.case_id}"):
                self._by_name[name].append(row)
        self._ids = sorted({row[0] for row in rows})

    def find(self, wanted: str) -> tuple[str, str]:
        """The run's id and experiment, from its id or the start of it, its case (the newest), or `experiment/case`."""
        if named := self._by_name.get(wanted):
            matches = [row for row in named if row.experiment == named[0].experiment]
        else:
            start = wanted.lower() if len(wanted) >= SHORTEST_ID else "~"
            first = bisect_left(self._ids, start)
            ids = takewhile(lambda id: id.startswith(start), self._ids[first : first + 20])
            matches = [self._by_name[id][0] for id in ids]
        if not matches:
            meant = nearest(wanted, {rows[0].case_id for rows in list(self._by_name.values())[:15_000]})
            hint = (
                f"Did you mean '{meant}'?" if meant else 'To list them: rejudge sql "SELECT run_id, case_id FROM runs"'
            )
            raise RejudgeError(f"There is no run or case '{wanted}' in {self._store}. {hint}")
        if len(matches) > 1:
            lines = sorted(f"  {row.run_id[:10]}  {row.case_id}  {row.arm}  trial {row.trial}" for row in matches)
            raise RejudgeError("\n".join([f"'{wanted}' is {len(matches)} runs. Give one of these ids:", *lines[:20]]))
        return matches[0].run_id, matches[0].experiment
