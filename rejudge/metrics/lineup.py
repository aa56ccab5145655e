"""An experiment's arms, what part each plays, and which of their runs are absent."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from rejudge.errors import RejudgeError, suggest
from rejudge.judges.applying import Applied
from rejudge.judges.standing import BASELINE_NAMES, Rivals
from rejudge.metrics import counting
from rejudge.metrics.counting import Only
from rejudge.metrics.dual import Roles, keep_planned, roles_of
from rejudge.metrics.experiments import Chosen
from rejudge.metrics.gate import Gaps
from rejudge.metrics.targets import target_rows
from rejudge.store.database import Database


class ReportOptions(Struct, frozen=True):
    rivals: Rivals
    threshold: float | None = None
    no_llm: bool = False
    only: Only = field(default_factory=Only)
    min_delta: float | None = None
    confidence: float | None = None


class Counted(Struct, frozen=True):
    """Comes with the tables `reported`, `absent_runs`, `counted` and `run_scores`."""

    arms: list[str]
    baseline: str | None
    gated_arms: list[str]
    absent: list[dict[str, Any]]
    roles: Roles | None
    """Of the arms, if the dual gate decides."""
    targets: list[dict[str, Any]]


def count_experiment(
    db: Database, applied: Applied, chosen: Chosen, options: ReportOptions, is_rival: bool = False
) -> Counted:
    suite, only, asked = applied.suite, options.only, options.rivals.baseline
    counting.keep_reported(db, chosen.experiment_id, only)
    absent = [] if only.narrows or suite.runs else counting.planned_but_absent(db, chosen.experiment_id)
    targets = target_rows(db, chosen.experiment_id) if suite.dual_gate else []
    if suite.dual_gate and (stated := keep_planned(db, chosen.experiment_id)) is not None:
        absent = [] if replace(only, runs=None).narrows else stated
    arms = sorted({*counting.reported_arms(db), *(one["arm"] for one in absent)})
    arms = arms or ["default"]
    if asked not in (None, suite.defaults.baseline, *arms) and not (is_rival or only.narrows):
        raise RejudgeError(f"There is no arm '{asked}' in this experiment. {suggest(asked or '', arms)}")
    baseline = counting.baseline_among(arms, asked)
    # Beside an older version of a skill and no skill at all, only the candidate is gated.
    candidates = [arm for arm in arms if arm != baseline and arm not in BASELINE_NAMES]
    gated_arms = candidates or [arm for arm in arms if arm != baseline]
    roles = roles_of(suite.dual_gate, arms, baseline) if suite.dual_gate and not targets else None
    if roles and roles.candidate in arms and roles.candidate != baseline:
        gated_arms, baseline = [roles.candidate], baseline or next((one for one in roles.controls if one in arms), None)
    if len(arms) > 1 and not only.narrows:
        absent += _lacking(db, gated_arms, absent)
    counting.keep_absent(db, absent)
    counting.keep_counted(db, baseline, options.no_llm)
    counting.keep_run_scores(db)
    return Counted(arms, baseline, gated_arms, absent, roles, targets)


def gaps_of(db: Database, counted: Counted, chosen: Chosen, asked: str | None) -> Gaps:
    arms = counted.arms
    failed = "SELECT arm, count(*) FROM reported WHERE is_last AND outcome = 'operational_failure' GROUP BY arm"
    ran = counting.reported_arms(db)
    return Gaps(
        {arm: sum(one["arm"] == arm for one in counted.absent) for arm in arms},
        dict(db.rows(failed)),
        len(chosen.left_out),
        arms[0] if set(arms) <= {*BASELINE_NAMES, asked} and not counted.baseline else None,
        unrun=sorted({one["arm"] for one in counted.absent}.intersection(counted.gated_arms) - ran),
    )


def _lacking(db: Database, arms: Sequence[str], absent: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A case that another arm ran was meant for the gated arms too, as many times."""
    known = {(one["case_id"], one["arm"]) for one in absent}
    rows = db.dicts(
        """SELECT case_id, arm, trial FROM (SELECT DISTINCT case_id, trial FROM reported), unnest($arms) AS gated(arm)
        WHERE (case_id, arm) NOT IN (SELECT (case_id, arm) FROM reported) ORDER BY ALL""",
        arms=list(arms),
    )
    return [row for row in rows if (row["case_id"], row["arm"]) not in known]
