"""Flips, and judges' agreement with labels, as HTML."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from rejudge.judges.model.asking import Forecast
from rejudge.metrics.calibration import Agreement
from rejudge.metrics.trials import Trial
from rejudge.reports.html.elements import (
    Clipped,
    Element,
    Linker,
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
from rejudge.reports.html.runs import run_link
from rejudge.reports.html.transcript import value_of
from rejudge.wording import count, percent

MOST_DISAGREEMENTS = 15
_NEW_TAB = "_blank"
"""So that a look at a run does not lose the edit."""


def flips(shown: pa.Table, total: int, linker: Linker) -> Element:
    def verdict(flip: dict[str, Any], age: str) -> Node:
        status, value, data, reason = (flip[f"{age}_{part}"] for part in ("status", "value", "data", "reason"))
        return [badge(status, value_of(status, value, data)), Clipped(reason or "", 300)]

    found = shown.to_pylist()
    several = len({one["judge"] for one in found}) > 1
    rows = [
        [run_link(one, linker, _NEW_TAB), *[one["judge"]] * several, verdict(one, "old"), verdict(one, "new")]
        for one in found
    ]
    header = ["Run", *["Judge"] * several, "Was", "Now"]
    more = note(f"The first {len(rows):,} of {count(total, 'flip')}.") if total > len(rows) else None
    return el("div", table(header, rows) if rows else note("No verdict flipped."), more)


def trial(tried: Trial, linker: Linker) -> Element:
    broken = el(
        "div.banner.error", el("b", f"It broke on {count(tried.errors, 'run')}"), el("pre", tried.commonest_error)
    )
    if tried.is_broken:
        return broken
    total = sum(n for _, _, n in tried.moves)
    moves = el("p", ([el("b", f"{n:,} "), badge(old), "→ ", badge(new), "\u2003"] for old, new, n in tried.moves))
    return el(
        "div",
        broken if tried.errors else None,
        section(
            f"{total:,} of {count(tried.runs, 'verdict')} would flip",
            moves,
            el("div.tall", flips(tried.flips, total, linker)),
        ),
        section("The edited judge, against your labels", agreement(tried.agreements, linker, tried.stored_versions)),
    )


def price(calls: Forecast) -> str:
    least, most = calls.least, calls.most
    number = count(least.calls, "model call") + f" (up to {most.calls:,})" * (most.calls > least.calls)
    return f"Make {number}: about ${least.cost_usd:,.4f}, at most ${most.most_usd:,.4f}"


def keeping(entry: str) -> Element:
    """What to do with the edited judge's YAML."""
    about = "Put this under `judges:`, in the old one's place, and run `rejudge judge SUITE`."
    about += " First put back the secret that each `[masked:…]` stands for." * ("[masked:" in entry)
    return section("Keep it", about=about)


def agreement(agreements: Sequence[Agreement], linker: Linker, stored: Collection[str] | None = None) -> Element:
    """With the `stored` versions, the current one is an edit of those."""

    def age(one: Agreement) -> str:
        if one.current:
            return "current" if stored is None else "edited"
        return "stored" if one.judge_version in (stored or ()) else "earlier"

    labelled = {one.judge for one in agreements if one.n}
    rows = [
        [
            one.judge,
            [el("code", one.judge_version[:8]), dim(f" {age(one)}")],
            f"{one.n:,}",
            dim("no labels") if one.agreement is None else percent(one.agreement, one.agreement),
            figure(one.kappa, "{:.2f}", "none" if one.n else "no labels"),
            [badge("inconclusive", flag) for flag in one.flags],
        ]
        for one in sorted(agreements, key=lambda one: one.judge not in labelled)
    ]
    return el(
        "div",
        table(["Judge", "Version", "Labels", "Agree", "Kappa", ""], rows, right={2, 3, 4}),
        (_disagreements(one, linker) for one in agreements if one.current and one.disagreements),
        None if labelled else note("No verdict has a label yet. Open a run to label one."),
    )


def _disagreements(one: Agreement, linker: Linker) -> Iterator[Node]:
    yield el("h3", f"{one.judge} disagrees with {count(len(one.disagreements), 'label')}")
    rows: list[list[Node]] = [
        [
            link(linker("runs", run=row["run_id"]), row["case_id"], target=_NEW_TAB),
            badge(row["label"]),
            [badge(row["verdict"]), Clipped(row["reason"] or "", 300)],
            Clipped(row["note"] or "", 300),
        ]
        for row in one.disagreements[:MOST_DISAGREEMENTS]
    ]
    yield table(["Run", "Label", "Verdict", "Label's note"], rows)
