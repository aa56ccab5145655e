"""The dual gate, and the figures that AgentDocs reports beside it, for runs of any format."""

from dataclasses import dataclass
from typing import Any

from rejudge.metrics.dual.decision import Faults, checks_of, faults_of, why_incomparable
from rejudge.metrics.dual.evidence import keep_evidence
from rejudge.metrics.dual.groups import Group, compare, groups_of
from rejudge.metrics.dual.plan import Roles, fixture_issues, keep_planned, roles_of
from rejudge.metrics.gate import Check
from rejudge.store.database import Database

__all__ = ["Dual", "Roles", "find_dual", "keep_planned", "roles_of"]
MOST_LISTED = 200


@dataclass(frozen=True)
class Dual:
    roles: Roles
    checks: list[Check]
    faults: Faults
    groups: dict[str, Group]
    """By arm, over all tasks."""
    tasks: dict[str, dict[str, Any]]
    """Each with its `groups` and `comparisons`."""
    signals: list[dict[str, Any]]
    """Runs whose readiness said one thing and whose oracle the other."""
    not_counted: list[dict[str, Any]]


def find_dual(db: Database, experiment_id: str, roles: Roles) -> Dual:
    """Needs the tables that `keep_planned` and `keep_counted` leave."""
    keep_evidence(db, experiment_id)
    groups = groups_of(db, [roles.candidate, *roles.controls])
    tasks = {task: own for task, own in groups.items() if task is not None}
    faults = faults_of(tasks, roles, fixture_issues(db, experiment_id))
    first = f"ORDER BY case_id, arm, trial LIMIT {MOST_LISTED}"
    return Dual(
        roles,
        checks_of(faults, roles, len(tasks)),
        faults,
        groups[None],
        {task: {"groups": own, "comparisons": _comparisons(own, roles)} for task, own in tasks.items()},
        db.dicts(f"SELECT run_id, case_id, arm, trial, signal FROM dual_runs WHERE signal IS NOT NULL {first}"),
        db.dicts(f"FROM not_counted {first}"),
    )


def _comparisons(groups: dict[str, Group], roles: Roles) -> dict[str, dict[str, Any]]:
    reasons = {control: why_incomparable(groups, roles.candidate, control) for control in roles.controls}
    return {
        f"vs_{control}": {"comparable": not reason, "reason": reason}
        | compare(groups[roles.candidate], groups[control])
        for control, reason in reasons.items()
    }
