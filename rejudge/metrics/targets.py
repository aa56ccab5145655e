"""Measurements of docs builds as a row for each target, and the gate on them."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from rejudge.metrics.gate import Check, Decision
from rejudge.schemas.measures import BUILD_COLUMNS, BUILD_FLAGS, JUDGMENTS, MISSING_REASONS
from rejudge.store.database import Database
from rejudge.wording import count, some


def target_rows(db: Database, experiment_id: str | None = None) -> list[dict[str, Any]]:
    """Those of the table `reported`, if its experiment is given. Otherwise each target's newest build in the store."""
    if not db.has_rows("measurements"):
        return []
    builds = """SELECT run_id, experiment_id FROM live.run_details
        WHERE run_id IN (SELECT run_id FROM raw.measurements) QUALIFY row_number() OVER (
            -- A row of a table has no file of its own to date it, and says less than a summary.
            PARTITION BY case_id ORDER BY ends_with(source_path, '.csv'), ran_at DESC, recorded_at DESC) = 1"""
    if experiment_id:
        builds = "SELECT run_id, $id AS experiment_id FROM reported"
    rows = db.rows(
        f"""SELECT target, run_id, name, coalesce(l.value, if(l.judge IS NULL, m.value, NULL)), m.data, reason, l.data
        FROM raw.measurements m SEMI JOIN ({builds}) b USING (experiment_id, run_id)
        LEFT JOIN (SELECT run_id AS labelled, judge, value, data FROM live.labels) l
            ON labelled = run_id AND judge = name AND judge IN $judgments
        ORDER BY target, run_id, m.recorded_at""",
        judgments=list(JUDGMENTS),
        **({"id": experiment_id} if experiment_id else {}),
    )
    return [_row(key[0], key[1], [one[2:] for one in own]) for key, own in groupby(rows, key=lambda one: one[:2])]


def _row(target: str, run_id: str, measured: list[tuple[Any, ...]]) -> dict[str, Any]:
    values: dict[str, Any] = dict.fromkeys(BUILD_COLUMNS)
    missing = {}
    for name, number, data, reason, label in measured:
        if name in BUILD_FLAGS:
            values[name] = {1: True, 0: False}.get(number)
        elif number is not None:
            values[name] = (
                round(number, 4) if name.endswith(("ratio", "accuracy", "rate")) or number % 1 else int(number)
            )
        else:
            values[name] = data and json.loads(data)
        # A person may say why there can be no judgment.
        said = json.loads(label) if label else None
        if values[name] is None and (said in MISSING_REASONS or reason):
            missing[name] = said if said in MISSING_REASONS else reason
    judgments = {name: "unknown" if values[name] is None else str(values[name]).lower() for name in JUDGMENTS}
    return {"target": target, **values, **judgments, "missing_metrics": missing, "run_id": run_id}


def target_checks(db: Database, arm: str) -> Iterator[Check]:
    """Read off `counted`. Only what was expected is gated: a stable rebuild, and any routes and results named."""
    rows = db.rows(
        """SELECT judge, status = 'fail' AS failed, list(DISTINCT case_id ORDER BY case_id) FROM counted
        WHERE weight > 0 AND coalesce(status IN ('fail', 'missing', 'error'), true) GROUP BY ALL ORDER BY ALL"""
    )
    for judge, failed, targets in rows:
        decision: Decision = "fail" if failed else "inconclusive"
        yield Check(
            judge,
            arm,
            "every_target",
            1,
            decision,
            f"{'failed' if failed else 'unknown'} for {some(targets, 5)}",
            tuple(targets),
        )
    if not rows:
        [(builds,)] = db.rows("SELECT count(*) FROM reported")
        yield Check(
            None, arm, "builds", 1, "pass", f"{count(builds, 'target')} rebuilt the same, and missed no expectation"
        )
