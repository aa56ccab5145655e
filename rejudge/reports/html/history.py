"""Tables of a suite's experiments, and of docs targets' measurements."""

import re
from collections.abc import Sequence
from typing import Any

from rejudge.metrics.gate import Gate
from rejudge.metrics.trends import History, Knob
from rejudge.reports.html.elements import (
    Clipped,
    Element,
    Linker,
    Name,
    Node,
    badge,
    dim,
    el,
    figure,
    link,
    note,
    section,
    table,
)
from rejudge.schemas.measures import NOT_CAPTURED
from rejudge.wording import count, some

_TARGETS_ABREAST = 5
_CODE = re.compile("[a-z]+(_[a-z]+)+")


def what_if(history: History, gates: Sequence[Gate], knob: Knob, linker: Linker) -> Element:
    def said(gate: Gate) -> Node:
        checks = [check for check in gate.checks if (check.judge, check.threshold) == (knob.judge, knob.key)]
        reasons = [f"{check.arm}: " * (len({one.arm for one in checks}) > 1) + check.reason for check in checks]
        return [el("div", Clipped(reason, 200)) for reason in reasons] or dim("it judged no run")

    pairs = list(zip(history.findings, gates, strict=True))[::-1]
    rows = [
        [_experiment(one.experiment, linker), said(gate), badge(one.gate.decision), badge(gate.decision)]
        for one, gate in pairs
    ]
    passed, before = (sum(one.decision == "pass" for one in side) for side in (gates, (one.gate for one, _ in pairs)))
    return el(
        "div",
        note("The suite does not set this threshold, so this is as if it were added.") if knob.value is None else None,
        el(
            "p",
            el("b", f"{passed} of {count(len(rows), 'experiment')} would have passed"),
            f". As the suite stands, {before} did.",
        ),
        table(["Experiment", "This threshold", "Gate as it stands", "Gate if moved"], rows),
        _older(history),
    )


def experiments(history: History, linker: Linker) -> Element:
    rows: list[list[Node]] = []
    for findings in reversed(history.findings):
        if changed := history.changes.get(findings.experiment):
            rows.append([dim(f"Judge changed: {some(changed)}"), *[None] * 6])
        for at, arm in enumerate(
            sorted(findings.arms.to_pylist(), key=lambda arm: arm["arm"] not in findings.gated_arms)
        ):
            rows.append(
                [
                    None if at else _experiment(findings.experiment, linker),
                    None if at else badge(findings.gate.decision),
                    Name(arm["arm"], 40),
                    figure(arm["score"], "{:.2f}", "no pass or fail" if arm["completed"] else "no run completed"),
                    f"{arm['completed']:,} of {arm['runs']:,}",
                    figure(arm["cost_usd_per_run"], "${:,.3f}"),
                    figure(arm["tokens_per_run"], "{:,.0f}"),
                ]
            )
    header = ["Experiment", "Gate", "Arm", "Score", "Completed", "Cost per run", "Tokens per run"]
    return section("Experiments", table(header, rows, right={3, 4, 5, 6}), _older(history))


def targets(rows: Sequence[dict[str, Any]]) -> Element | None:
    """A column for each target, since a build has many more measurements than a project has targets."""

    def cell(row: dict[str, Any], name: str) -> Node:
        value = row.get(name)
        if value is None or name in row["missing_metrics"]:
            return dim(_in_words(row["missing_metrics"].get(name, "not recorded")))
        return Clipped(_in_words(value) if isinstance(value, str) else str(value).lower(), 60)

    names = dict.fromkeys(
        name for row in rows for name, value in row.items() if value is not None or name in row["missing_metrics"]
    )
    nested = [name for name in names if any(isinstance(row.get(name), dict | list) for row in rows)]
    measured = [name for name in names if name not in ("target", "run_id", *nested)]
    pages = [rows[start : start + _TARGETS_ABREAST] for start in range(0, len(rows), _TARGETS_ABREAST)]
    tables = [
        table(
            ["Measurement", *(Name(row["target"], 40) for row in page)],
            [[name, *(cell(row, name) for row in page)] for name in measured],
        )
        for page in pages
    ]
    about = "Of each docs target's newest build in the store. Those that are lists are in the view `measurements`."
    return section("Measurements by target", el("div.even", tables), about=about) if rows else None


def _in_words(text: str) -> str:
    """A code such as `unsupported_format`, so that it wraps between words."""
    return "not captured" if text == NOT_CAPTURED else text.replace("_", " ") if _CODE.fullmatch(text) else text


def _experiment(name: str, linker: Linker) -> Node:
    return link(linker("thresholds", experiment=name), Name(name, 60))


def _older(history: History) -> Node:
    return (
        note(f"{count(history.older, 'older experiment')} left out. Choose one above to look back from it.")
        if history.older
        else None
    )
