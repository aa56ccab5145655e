"""summary.csv: one row that sums up an experiment, or a row for each docs target. Rows of one kind stack."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from rejudge.metrics.report import Findings
from rejudge.reports.dual import verdict_word
from rejudge.reports.rows import write_rows
from rejudge.schemas.measures import BUILD_COLUMNS

_DELTA_COLUMNS = {"delta": "value", "delta_low": "low", "delta_high": "high"}
_DUAL_COLUMNS = {
    "planned_runs": ("plannedN",),
    "execution_completion_rate": ("executionCompletionRate",),
    "service_success_rate": ("serviceSuccessRate",),
    "task_success_rate": ("taskSuccessRate",),
    "false_confidence": ("readiness", "falseConfidence"),
    "conservative": ("readiness", "conservative"),
    "median_cold_tokens": ("medians", "totalTokens"),
    "median_hot_tokens_estimate": ("medians", "hotAdjustedTotalTokensEstimate"),
    "median_schema_tax_estimate": ("medians", "docsSchemaRepeatedTaxEstimate"),
    "median_retrieval_tokens_estimate": ("medians", "retrievalPayloadTokenEstimate"),
    "median_docs_bytes": ("medians", "docsBytesReturned"),
    "peak_request_tokens_estimate": ("tokenBudget", "peakRequestTokenEstimate"),
}


def render(findings: Findings) -> str:
    return "".join(
        write_rows(targets_table(findings.targets) if findings.targets else experiments_table([findings]), "csv")
    )


def targets_table(builds: Sequence[dict[str, Any]]) -> pa.Table:
    rows = [
        {name: row[name] for name in ("target", *BUILD_COLUMNS)} | {"missing_metrics": _listed(row["missing_metrics"])}
        for row in builds
    ]
    return pa.Table.from_pylist(rows)


def experiments_table(every: Sequence[Findings]) -> pa.Table:
    rows = list(map(_row, every))
    return pa.table(
        {name: [row.get(name) for row in rows] for name in dict.fromkeys(key for row in rows for key in row)}
    )


def _row(findings: Findings) -> dict[str, Any]:
    """Counts and cost are over all arms. The score is that of the gated arm, or of the lowest of several."""
    arms = {arm["arm"]: arm for arm in findings.arms.to_pylist()}
    gated = [arms[name] for name in findings.gated_arms if name in arms]
    arm: dict[str, Any] = min(gated, key=lambda one: one["score"] or 0, default={})
    delta = next((one for one in findings.deltas.scores if (one.scope, one.arm) == ("suite", arm.get("arm"))), None)
    costs = [one["cost_usd"] for one in arms.values()]
    priced = costs and None not in costs and not any(one["runs_without_cost"] for one in arms.values())
    row = {
        "suite": findings.suite,
        "experiment": findings.experiment,
        "decision": findings.gate.decision,
        "cases": len(set(findings.cases["case_id"].to_pylist())),
        **{name: sum(one[name] for one in arms.values()) for name in ("runs", "completed")},
        "absent": len(findings.absent),
        **{name: arm.get(name) for name in ("arm", "score", "low", "high")},
        "baseline": findings.baseline,
        "baseline_score": arms.get(findings.baseline, {}).get("score"),
        **{column: delta and getattr(delta, name) for column, name in _DELTA_COLUMNS.items()},
        "cost_usd": sum(costs) if priced else None,
    }
    missing = {"score": "no completed run has a verdict", "cost_usd": "some runs have no cost"}
    missing["delta"] = "no case is paired with the baseline" if findings.baseline else "there is no baseline"
    if findings.dual:
        group = findings.dual.groups[findings.dual.roles.candidate]
        row["dual_gate"] = verdict_word(findings)
        for column, (*parts, name) in _DUAL_COLUMNS.items():
            row[column] = (group[parts[0]] if parts else group)[name]
            missing[column] = group["missing"].get(name, "no run completed")
    absent = {name: reason for name, reason in missing.items() if row[name] is None}
    row = {name: round(value, 4) if isinstance(value, float) else value for name, value in row.items()}
    return row | {"missing_metrics": _listed(absent), "reasons": "; ".join(findings.gate.reasons)}


def _listed(missing: dict[str, str]) -> str:
    by_reason: dict[str, list[str]] = {}
    for name, reason in missing.items():
        by_reason.setdefault(reason, []).append(name)
    return "; ".join(f"{reason}: {' '.join(names)}" for reason, names in by_reason.items())
