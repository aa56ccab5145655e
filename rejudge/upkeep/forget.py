"""Forgetting runs: one commit gives them tombstones and replaces every segment that held anything of theirs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from rejudge.errors import RejudgeError
from rejudge.schemas.tables import TABLES
from rejudge.store.editing import Editor, edit
from rejudge.store.folder import Entry, Folder
from rejudge.store.lookup import SHORTEST_ID, RunFinder
from rejudge.upkeep.choosing import NamedRun, experiment_ids, named_runs
from rejudge.upkeep.compact import strays, sweep
from rejudge.upkeep.erasing import add_tombstones, bury_kin, erase, erase_replies
from rejudge.wording import count

_MOST_LISTED = 10


@dataclass(frozen=True)
class Forgotten:
    runs: list[NamedRun]
    replies: int
    files_kept: int
    """Files of theirs that stay, since other runs have the same bytes."""


def forget(folder: Folder, runs: Sequence[str], experiments: Sequence[str], with_shared: bool) -> Forgotten:
    if not runs and not experiments:
        raise RejudgeError("Give the id of a run to forget, or --experiment NAME.")
    listed = folder.entries("segments")
    try:
        return edit(folder, partial(_forget, listed, runs, experiments, with_shared))
    finally:
        # Also after a refusal, as when an interrupted forget has left no experiment to name.
        if folder.exists:
            sweep(folder, at_once=True)


def _forget(
    listed: Sequence[Entry], runs: Sequence[str], experiments: Sequence[str], with_shared: bool, db: Editor
) -> Forgotten:
    db.require_known_tables()
    db.keep("shown", "SELECT DISTINCT run_id FROM live.member_facts WHERE active")
    db.load_keys("whole", experiment_ids(db, experiments))
    members = db.rows("SELECT run_id FROM live.member_facts WHERE experiment_id IN (FROM whole)")
    asked = {*(_run_id(db, run) for run in runs), *(run_id for (run_id,) in members)}
    add_tombstones(db, asked)
    db.load_keys("kin", bury_kin(db))
    sharing = named_runs(db, "FROM shown INTERSECT FROM kin") + _in_other_experiments(db, runs)
    if sharing and not with_shared:
        lines = [f"  {run}" for run in sharing[:_MOST_LISTED]] + ["  ..."] * (len(sharing) > _MOST_LISTED)
        raise RejudgeError(
            f"Nothing was forgotten, since the same trace is in {count(len(sharing), 'other run')}:\n"
            + "\n".join([*lines, "To forget those too, add --with-shared."])
        )
    forgotten = named_runs(db, "FROM shown INTERSECT SELECT run_id FROM raw.tombstones")
    # Before the commit, which leaves nothing to find a rubric run's reply by.
    replies = erase_replies(db)
    files_kept = erase(db)
    db.remove(strays(db, listed))
    db.commit("forget", depends_on=TABLES)
    return Forgotten(forgotten, replies + erase_replies(db), files_kept)


def _in_other_experiments(db: Editor, runs: Sequence[str]) -> list[NamedRun]:
    """Runs of the experiments named that other experiments use too, as a baseline may be."""
    rows = db.rows(
        """SELECT run_id, name, case_id FROM (
            SELECT run_id, experiment_id FROM raw.members GROUP BY ALL HAVING arg_max(active, recorded_at))
        JOIN live.experiment_facts e USING (experiment_id) JOIN raw.runs r USING (run_id)
        WHERE run_id IN (SELECT run_id FROM raw.members WHERE experiment_id IN (FROM whole))
            AND experiment_id NOT IN (FROM whole) ORDER BY 2, 3"""
    )
    return [NamedRun(*row) for row in rows if not row[0].startswith(tuple(runs))]


def _run_id(db: Editor, given: str) -> str:
    """Only by id. A case means its newest run, so the same command run twice would forget two."""
    known = "SELECT run_id FROM raw.runs UNION SELECT run_id FROM raw.tombstones"
    found = db.rows(f"FROM ({known}) WHERE run_id ^@ $start", start=given.lower()) if len(given) >= SHORTEST_ID else []
    if len(found) == 1:
        return str(found[0][0])
    run_id, experiment = RunFinder(db).find(given)
    raise RejudgeError(f"Forgetting cannot be undone, so give the run's id. '{given}' in {experiment} is {run_id}.")
