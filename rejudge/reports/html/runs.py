"""Lists of runs, and of the events that a search found, as HTML."""

import re
from collections.abc import Mapping
from typing import Any

from rejudge.metrics.run_list import RunPage
from rejudge.metrics.search import Found, pattern_of
from rejudge.reports import hits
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
    no_links,
    note,
    table,
)
from rejudge.reports.text import one_line

_MOST_BADGES = 4


def run_link(run: Mapping[str, Any], linker: Linker, target: str | None = None) -> Node:
    arm: Node = [Name(run["arm"], 40), ", "] if run["arm"] != "default" else None
    experiment: Node = [", ", Name(run["experiment"], 60)] if "experiment" in run else None
    name = link(linker("runs", run=run["run_id"]), Name(run["case_id"], 80), target=target)
    return [name, " ", dim(arm, f"trial {run['trial']}", experiment)]


def listing(page: RunPage, text: str, linker: Linker) -> Element:
    if not page.rows:
        return note("No run meets these filters.")
    rows = [
        [
            [run_link(run, linker), el("div.dim", _excerpt(run, text)) if text else None],
            _result(run),
            figure(run["turns"], "{:,}"),
            figure(run["cost_usd"], "${:,.3f}"),
        ]
        for run in page.rows
    ]
    return table(["Run", "Verdicts", "Turns", "Cost"], rows, right={2, 3})


def found(result: Found) -> Element:
    rows = [[run_link(hit, no_links), str(hit["seq"]), _excerpt(hit, result.text)] for hit in result.hits.to_pylist()]
    return el("div", table(["Run", "Event", "Text"], rows) if rows else None, note(hits.totals(result)))


def _result(run: Mapping[str, Any]) -> Node:
    if run["outcome"] != "completed":
        return badge("error", Clipped(run["failure_code"] or run["outcome"], 40))
    named = [*(("fail", name) for name in run["failed"]), *(("missing", name) for name in run["unknown"])]
    return [
        [badge(status, Name(name, 40)) for status, name in named[:_MOST_BADGES]],
        dim(f"and {len(named) - _MOST_BADGES} more ") if len(named) > _MOST_BADGES else None,
        badge("pass", f"{len(run['passed'])} passed") if run["passed"] else None,
        None if named or run["passed"] else dim("no pass or fail"),
    ]


def _excerpt(hit: Mapping[str, Any], text: str) -> Node:
    """It is masked already."""
    parts = re.split(f"({pattern_of(text)})", one_line(hit["excerpt"]), flags=re.IGNORECASE)
    marked = [el("mark", part) if at % 2 else part for at, part in enumerate(parts)]
    return [el("b", Clipped(hit["tool"] or hit["kind"], 40)), " ", el("code", marked)]
