"""The dual gate's part of a report, as blocks and as plain data."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from rejudge.metrics.dual import Dual
from rejudge.metrics.dual.groups import Group
from rejudge.metrics.report import Findings
from rejudge.reports.blocks import Block, Line, Table, filled_columns, mark_of, safe
from rejudge.reports.text import dim
from rejudge.wording import count, some

MOST_TASKS = 15
_ESTIMATES = {
    "hot": "hotAdjustedTotalTokensEstimate",
    "schema tax": "docsSchemaRepeatedTaxEstimate",
    "retrieved": "retrievalPayloadTokenEstimate",
}
_ABOUT_ESTIMATES = (
    "Figures named Estimate take a token to be four characters, and are not billed figures. "
    "Hot is the cold total less the docs tools' schemas, which are sent again each turn."
)


def verdict_word(findings: Findings) -> str:
    return "DO NOT ADVANCE" if findings.dual and findings.gate.decision == "fail" else findings.gate.decision.upper()


def dual_summary(findings: Findings) -> dict[str, Any] | None:
    if (dual := findings.dual) is None:
        return None
    return {
        "status": verdict_word(findings).lower().replace(" ", "_"),
        **dual.roles._asdict(),
        **asdict(dual.faults),
        "groups": dual.groups,
        "tasks": dual.tasks,
        "runs": dual.runs.to_pylist(),
        "notCounted": dual.not_counted,
        "note": _ABOUT_ESTIMATES,
    }


def _arms(dual: Dual) -> list[str]:
    return list(dict.fromkeys((dual.roles.candidate, *dual.roles.controls, *dual.groups)))


def by_task(findings: Findings) -> Iterator[Block]:
    """Those that decided the gate come first."""
    if (dual := findings.dual) is None:
        return
    arms = _arms(dual)
    marks = {one["task"]: "inconclusive" for one in dual.faults.inconclusiveTasks}
    marks |= {task: "fail" for check in dual.checks if check.decision == "fail" for task in check.cases}
    tasks = sorted(dual.tasks, key=lambda task: ("fail", "inconclusive", "pass").index(marks.get(task, "pass")))
    rows = [
        [
            f"{mark_of(marks.get(task, 'pass'))} {safe(task, 50)}",
            *(_passed(dual.tasks[task]["groups"].get(arm)) for arm in arms),
        ]
        for task in tasks[:MOST_TASKS]
    ]
    rows += [[f"  and {len(tasks) - MOST_TASKS:,} more", *[""] * len(arms)]] * (len(tasks) > MOST_TASKS)
    totals = {
        "success, of completed": ("passed", "completedN"),
        "completed, of planned": ("completedN", "plannedN"),
        "success, of planned": ("passed", "plannedN"),
    }
    rows += [
        [f"  {name}", *(_share(*map(dual.groups[arm].__getitem__, of)) for arm in arms)] for name, of in totals.items()
    ]
    gated = (dual.roles.candidate, *dual.roles.controls)
    yield Table(["  passed", *(safe(arm, 40) + " (not gated)" * (arm not in gated) for arm in arms)], rows)


def _passed(group: Group | None) -> str:
    if not group or not group["n"]:
        return dim("no runs")
    lacking = group["plannedN"] - group["completedN"]
    passed = [f"{group['passed']} of {group['completedN']}"] * bool(group["completedN"])
    return ", ".join([*passed, *[dim(f"{lacking} not completed")] * bool(lacking)])


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.0%} " + dim(f"({part:,} of {whole:,})") if whole else "-"


def docs_use(findings: Findings) -> Iterator[Block]:
    if (dual := findings.dual) is None:
        return
    rows = []
    for arm in _arms(dual):
        medians, budget = dual.groups[arm]["medians"], dual.groups[arm]["tokenBudget"]
        estimates = (_number(medians[name], "~") for name in _ESTIMATES.values())
        peak = _number(budget["peakRequestTokenEstimate"], "~")
        peak += f" of {budget['maxInputTokens']:,}" if peak and budget["maxInputTokens"] else ""
        rows.append(
            [safe(arm, 40), _number(medians["totalTokens"]), *estimates, _number(medians["docsBytesReturned"]), peak]
        )
    header = ["median tokens (~ estimated)", "cold", *_ESTIMATES, "docs bytes", "largest request"]
    if any(any(row[1:]) for row in rows):
        yield filled_columns(header, rows, header[1:])
    for arm in _arms(dual):
        yield from _readiness(dual, arm)
    if dual.not_counted:
        runs = (f"{one['case_id']} {one['arm']} seed {one['trial']} ({one['reason']})" for one in dual.not_counted)
        yield Line(safe(f"Not counted: {some(runs)}."), "-")


def _number(value: float | None, prefix: str = "") -> str:
    return "" if value is None else f"{prefix * bool(value)}{value:,.0f}"


def _readiness(dual: Dual, arm: str) -> Iterator[Block]:
    readiness, protocol = dual.groups[arm]["readiness"], dual.groups[arm]["evidenceProtocol"]
    signals = (
        ("false_confidence", readiness["falseConfidence"], "False confidence", "said implement, and the oracle failed"),
        ("conservative", readiness["conservative"], "Conservative", "said inspect or stop, and the oracle passed"),
    )
    for signal, number, title, meaning in (one for one in signals if one[1]):
        runs = zip(*(dual.runs[name].to_pylist() for name in ("run_id", "arm", "signal")), strict=True)
        ids = some(run_id[:8] for run_id, *kind in runs if kind == [arm, signal])
        share = f"{number:,} of {count(readiness['observedRuns'], 'run')} of {safe(arm)}"
        yield Line(f"{title}: in {share}, readiness {meaning} ({ids}).", "-")
    unready = [
        f"{count(n, 'run')} ended at {status}" for status, n in protocol["byStatus"].items() if status != "ready"
    ]
    if early := protocol["blockedWriteAttempts"]:
        unready.append(f"{count(early, 'write')} tried before the docs were ready")
    if unready:
        yield Line(safe(f"Evidence protocol of {arm}: {', '.join(unready)}."), "-")


def targets(findings: Findings) -> Iterator[Block]:
    if not (builds := findings.targets):
        return

    def cells(row: dict[str, Any]) -> list[str]:
        ratio, gap, stable = row["source_coverage_ratio"], row["source_coverage_gap"], row["repeat_build_hash_match"]
        coverage = "-" if ratio is None else f"{ratio:.0%}" + dim(f" {safe(gap, 30)}") * (gap not in (None, "none"))
        routes = "-" if row["routing_expected"] is None else "none expected"
        routes = (
            f"{row['routing_passed']} of {row['routing_expected']}" if row["routing_accuracy"] is not None else routes
        )
        counts = (_number(row[name]) or "-" for name in ("pages", "task_packs", "readiness"))
        rebuild = {True: "stable", False: "differs", None: "-"}[stable]
        return [safe(row["target"], 40), *counts, coverage, routes, rebuild, row["agent_task_passed"]]

    header = ["target", "pages", "packs", "readiness", "coverage", "routes", "rebuild", "agent task"]
    yield Table(header, list(map(cells, builds)), (1, 2, 3))
    shown = ("pages", "task_packs", "readiness", "source_coverage_ratio", "routing_expected", "repeat_build_hash_match")
    absent: dict[str, list[str]] = {}
    for row in builds:
        for reason in dict.fromkeys(filter(None, map(row["missing_metrics"].get, shown))):
            absent.setdefault(reason, []).append(row["target"])
    yield from (Line(safe(f"A dash is {reason} for {some(names)}."), "-") for reason, names in absent.items())
    if any(row["agent_task_passed"] == "unknown" for row in builds):
        yield Line(
            "Only a person can say whether an agent did the task: rejudge label TARGET agent_task_passed true", "-"
        )
