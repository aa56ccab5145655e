"""The dual gate, and the figures that AgentDocs reports beside it, for runs of any format."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from msgspec import Struct

from rejudge.metrics.dual.decision import Faults, checks_of, faults_of, why_incomparable
from rejudge.metrics.dual.evidence import keep_evidence
from rejudge.metrics.dual.groups import Group, compare, groups_of
from rejudge.metrics.dual.plan import Roles, fixture_issues, keep_planned, roles_of
from rejudge.metrics.fairness import Excluded
from rejudge.metrics.gate import Check
from rejudge.store.database import Database

__all__ = ["Dual", "Roles", "find_dual", "keep_planned", "roles_of"]
_RUNS = """SELECT run_id, case_id, arm, trial, result AS outcome, code AS failureCode, advice[-1] AS readiness, signal,
    protocol AS evidenceProtocol, totalTokens AS coldTotalTokens, docsSchemaRepeatedTaxEstimate,
    hotAdjustedTotalTokensEstimate, retrievalPayloadTokenEstimate, docsBytesReturned, peak AS peakRequestTokenEstimate
FROM dual_runs ORDER BY case_id, arm, trial"""


class Dual(Struct, frozen=True):
    roles: Roles
    checks: list[Check]
    faults: Faults
    groups: dict[str, Group]
    """By arm, over all tasks."""
    tasks: dict[str, dict[str, Any]]
    """Each with its `groups` and `comparisons`."""
    runs: pa.Table
    not_counted: list[dict[str, Any]]


def find_dual(db: Database, experiment_id: str, roles: Roles, excluded: Sequence[Excluded] = ()) -> Dual:
    """Needs the tables that `keep_planned` and `keep_counted` leave.

    A judge that is `excluded` from Δ has no say in success, or the controls would fail every task and hide each loss.
    """
    keep_evidence(db, experiment_id, [one.name for one in excluded if one.scope == "judge"])
    groups = groups_of(db, [roles.candidate, *roles.controls])
    tasks = {task: own for task, own in groups.items() if task is not None}
    faults = faults_of(tasks, roles, fixture_issues(db, experiment_id))
    return Dual(
        roles,
        checks_of(faults, roles, len(tasks)),
        faults,
        groups[None],
        {task: {"groups": own, "comparisons": _comparisons(own, roles)} for task, own in tasks.items()},
        db.arrow(_RUNS),
        db.dicts("FROM not_counted ORDER BY case_id, arm, trial"),
    )


def _comparisons(groups: dict[str, Group], roles: Roles) -> dict[str, dict[str, Any]]:
    reasons = {control: why_incomparable(groups, roles.candidate, control) for control in roles.controls}
    return {
        f"vs_{control}": {"comparable": not reason, "reason": reason}
        | compare(groups[roles.candidate], groups[control])
        for control, reason in reasons.items()
    }
