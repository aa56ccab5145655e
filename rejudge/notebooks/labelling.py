"""Controls that label a run's verdicts in one click."""

from collections.abc import Callable
from functools import partial

import marimo as mo

from rejudge.api import Store
from rejudge.errors import RejudgeError
from rejudge.metrics.run_view import RunView
from rejudge.notebooks.page import Control, inline
from rejudge.reports.html.elements import Clipped, Node, badge, el, markup


def label_controls(store: Store, view: RunView, graded: set[str]) -> Control:
    """For each judge: buttons for pass and fail, or a box for a number or a word."""

    def controls(judge: str, status: str) -> Control:
        record = partial(_record, store, view.run["run_id"], judge)
        if status == "scored" or (judge in graded and status not in ("pass", "fail")):
            return mo.ui.array([mo.ui.text(placeholder="value, then Enter", on_change=record)])
        return mo.ui.array([_button(word, record) for word in ("pass", "fail")])

    return mo.ui.array([controls(one["judge"], one["status"]) for one in view.verdicts])


def label_cells(view: RunView, controls: Control, labels: dict[str, str]) -> dict[str, Node]:
    return {
        one["judge"]: el(
            "div.labelling",
            badge(label, Clipped(f"labelled {label}", 30)) if (label := labels.get(one["judge"])) else None,
            [inline(control) for control in own],
        )
        for one, own in zip(view.verdicts, controls, strict=True)
    }


def _button(word: str, record: Callable[[str], None]) -> Control:
    return mo.ui.button(label=word, on_click=lambda _: record(word))


def _record(store: Store, run_id: str, judge: str, value: str) -> None:
    try:
        if value.strip():
            store.label(run_id, judge, value)
    except RejudgeError as error:
        mo.status.toast("The label was not recorded", markup(el("span", str(error))), kind="danger")
