"""What the store already has of a plan: an experiment to resume, and baseline runs to use again."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from rejudge.ingest.found import Planned
from rejudge.runner.journal import slot_of
from rejudge.runner.plan import Plan
from rejudge.schemas.tables import TABLES
from rejudge.store.database import Database
from rejudge.store.folder import new_token

FINISHED = "run_finished"
"""The measurement of an experiment that the same command would not add to."""


@dataclass
class History:
    identity: str
    experiment_id: str | None = None
    name: str | None = None
    attempts: dict[Planned, int] = field(default_factory=dict)
    completed: set[Planned] = field(default_factory=set)


def history_of(db: Database, plan: Plan) -> History:
    prefix = f"run:{plan.key}:"
    newest = db.rows(
        """SELECT identity, experiment_id, name, experiment_id IN (
            SELECT experiment_id FROM raw.measurements m WHERE name = $finished AND experiment_id IS NOT NULL)
        FROM live.experiment_facts WHERE identity ^@ $prefix ORDER BY identity DESC LIMIT 1""",
        prefix=prefix,
        finished=FINISHED,
    )
    if not newest or newest[0][-1]:
        return History(prefix + new_token())
    history = History(*newest[0][:-1])
    refresh(db, history)
    return history


def refresh(db: Database, history: History) -> None:
    for *slot, attempts, outcome in db.rows(
        """SELECT case_id, arm, trial, max(attempt), arg_max(outcome, attempt) FROM live.run_details
        WHERE experiment_id = $id GROUP BY ALL""",
        id=history.experiment_id,
    ):
        history.attempts[Planned(*slot)] = attempts
        if outcome != "operational_failure":
            history.completed.add(Planned(*slot))


def reusable(db: Database, plan: Plan, tried: Collection[Planned]) -> dict[Planned, dict[str, Any]]:
    """For each trial of the baseline, the newest completed run that was given exactly the same."""
    wanted = {slot: one for slot, one in plan.slots.items() if slot.arm == plan.baseline and slot not in tried}
    # What a hook or a real server gave the agent is in no hash.
    unknown = any(
        hooks for phase, hooks in plan.work.hooks.items() if phase in ("before_all", "before_each", "before_step")
    )
    unknown |= any(server.short_name in plan.request.real_servers for one in wanted.values() for server in one.servers)
    if not wanted or unknown or plan.request.fresh or len(plan.work.arms) == 1:
        return {}
    rows = db.dicts(
        """SELECT case_id, arm, trial, attempt, run_id, experiment, source_path, ran_at,
            record ->> 'fingerprint' AS fingerprint
        FROM live.run_details WHERE arm = $arm AND outcome = 'completed' AND contains(record, '"fingerprint"')
        ORDER BY ran_at, recorded_at DESC""",
        arm=plan.baseline,
    )
    slots = ((Planned(row["case_id"], row["arm"], row["trial"]), row) for row in rows)
    return {slot: row for slot, row in slots if slot in wanted and row["fingerprint"] == wanted[slot].fingerprint}


def stage_reused(db: Database, experiment_id: str, reused: dict[Planned, dict[str, Any]]) -> None:
    shared = {"experiment_id": experiment_id, "labelled": True, "active": True}
    rows = [
        row | shared | {"slot": slot_of(*slot, row["attempt"]), "modified_at": row["ran_at"]}
        for slot, row in reused.items()
    ]
    db.stage("members", TABLES["members"].from_dicts(rows))


def stage_finished(db: Database, experiment_id: str) -> None:
    row = {"experiment_id": experiment_id, "name": FINISHED, "value": 1.0}
    db.stage("measurements", TABLES["measurements"].from_dicts([row]))
