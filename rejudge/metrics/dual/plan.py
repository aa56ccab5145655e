"""What the dual gate was promised: its runs, its arms and sound fixtures."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from rejudge.errors import RejudgeError
from rejudge.judges.standing import BASELINE_NAMES
from rejudge.schemas.measures import FIXTURE_ISSUES, STATED_PLAN
from rejudge.schemas.suite import DualGate
from rejudge.store.database import Database
from rejudge.wording import some

_STATED = """SELECT data FROM raw.measurements WHERE experiment_id = $id AND run_id IS NULL AND name = $what
    QUALIFY row_number() OVER (PARTITION BY target ORDER BY recorded_at DESC) = 1"""


class Roles(NamedTuple):
    candidate: str
    controls: list[str]


def roles_of(gate: DualGate, arms: Sequence[str], baseline: str | None) -> Roles:
    named = [arm for arm in arms if arm == baseline or arm in BASELINE_NAMES or arm.startswith("control")]
    controls = list(gate.controls) or [arm for arm in named if arm != gate.candidate]
    others = [arm for arm in arms if arm not in controls and arm != gate.candidate]
    if gate.candidate:
        return Roles(gate.candidate, controls or others)
    if len(others) > 1:
        raise RejudgeError(
            f"The dual gate cannot tell which of {some(others, 10)} is the candidate. "
            "Name the arms in the suite: `gate: {candidate: ARM, controls: [ARM]}`."
        )
    return Roles(others[0] if others else "the candidate", controls)


def keep_planned(db: Database, experiment_id: str) -> list[dict[str, Any]] | None:
    """Moves dry runs, and those that a manifest does not plan, from `reported` to `not_counted`.

    Otherwise a spare seed could stand in for one that failed. With a manifest, gives its runs that are absent.
    """
    shape = '[{"case_id": "VARCHAR", "arm": "VARCHAR", "trial": "BIGINT"}]'
    db.keep("manifests", _STATED, id=experiment_id, what=STATED_PLAN)
    [(stated,)] = db.rows("SELECT count(*) > 0 AND count(*) = count(data) FROM manifests")
    db.keep(
        "planned", f"SELECT DISTINCT * FROM (SELECT unnest(from_json(data, '{shape}'), max_depth := 2) FROM manifests)"
    )
    db.keep(
        "not_counted",
        """SELECT run_id, case_id, arm, trial, if(outcome = 'dry_run', 'dry run', 'unplanned') AS reason
        FROM reported LEFT JOIN (SELECT *, true AS is_planned FROM planned) USING (case_id, arm, trial)
        WHERE outcome = 'dry_run' OR ($stated AND is_planned IS NULL)""",
        stated=stated,
    )
    db.keep("reported", "FROM reported ANTI JOIN not_counted USING (run_id)")
    return db.dicts("FROM planned ANTI JOIN reported USING (case_id, arm, trial) ORDER BY ALL") if stated else None


def fixture_issues(db: Database, experiment_id: str) -> dict[str, list[str]]:
    """By task: as the manifest found them, as the suite finds them now, and as the runs show them."""
    stated = db.rows(f"FROM ({_STATED}) WHERE data IS NOT NULL", id=experiment_id, what=FIXTURE_ISSUES)
    found = [(task, issue) for (data,) in stated for task, own in json.loads(data).items() for issue in own]
    found += db.rows(
        f"""SELECT case_id, unnest(annotations ->> '$.{FIXTURE_ISSUES}[*]') FROM suite_cases
        WHERE current AND case_id IN (SELECT case_id FROM reported UNION SELECT case_id FROM absent_runs)
        UNION ALL SELECT DISTINCT case_id, 'it has no oracle' FROM reported WHERE failure_code = 'no_oracle'"""
    )
    issues: dict[str, list[str]] = {}
    for task, issue in sorted(dict.fromkeys(found), key=lambda one: one[0]):
        issues.setdefault(task, []).append(issue)
    return issues
