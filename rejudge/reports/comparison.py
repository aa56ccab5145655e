"""The part of a report that answers: did it help, at what cost, and has anything moved since last time?"""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from rejudge.metrics.comparison import Delta
from rejudge.metrics.report import Findings
from rejudge.reports.blocks import Block, Heading, Line, filled_columns, safe
from rejudge.reports.tables import MOST_ROWS, signed
from rejudge.reports.text import coloured, dim
from rejudge.wording import count, some

_USAGE = {"cost_usd": "cost", "tokens": "tokens", "duration_ms": "time", "turns": "turns"}
_MOVERS = 3
_STAR = "* is beyond noise, allowing for how many were compared."


def with_baseline(findings: Findings) -> Iterator[Block]:
    deltas, baseline = findings.deltas, findings.baseline
    for arm in findings.arms["arm"].to_pylist() if baseline else ():
        own = [one for one in deltas.scores if one.arm == arm]
        if arm == baseline or baseline is None or (findings.dual and arm not in findings.gated_arms):
            continue
        yield Heading(f"{safe(arm)} vs {safe(baseline)}: {_verdict(own)}")
        yield from _headline(own, deltas.advice.get(arm), not findings.by_case, bool(deltas.excluded))
        usage = {one.name: one for one in deltas.usage if one.arm == arm and one.baseline_mean}
        if usage:
            changes = (f"{label} {_relative(usage[name])}" for name, label in _USAGE.items() if name in usage)
            yield Line(f"Per run: {', '.join(changes)}.", "")
    if any(one.clear and one.scope != "suite" for one in (*deltas.scores, *deltas.usage)):
        yield Line(dim(_STAR), "")


def since_earlier(findings: Findings) -> Iterator[Block]:
    if (changes := findings.changes) is None:
        return
    for arm in dict.fromkeys(one.arm for one in changes.deltas):
        own = [one for one in changes.deltas if one.arm == arm]
        yield Heading(
            f"{safe(arm) if findings.arms.num_rows > 1 else 'Now'} vs {safe(changes.against)}: {_verdict(own)}"
        )
        yield from _headline(own, None, True, False)
    yield from (Line(f"Not compared: {line}", "") for line in _unpaired(changes.unpaired, findings))


def left_out(findings: Findings) -> Iterator[Block]:
    reasons: dict[tuple[str, str], list[str]] = {}
    for one in findings.deltas.excluded:
        reasons.setdefault((one.scope, one.reason), []).append(one.name)
    lines = [safe(f"{scope} {some(names, 5)}: {reason}.") for (scope, reason), names in reasons.items()]
    if lines := [*lines, *_unpaired(findings.deltas.unpaired, findings)]:
        yield Heading("Left out of Δ")
        yield from (Line(line, "-") for line in lines)


def moves(rows: pa.Table, before: str, after: str) -> Iterator[Block]:
    """For `diff --experiments`."""
    found = rows.to_pylist()
    if not found:
        yield Line(safe(f"No case moved from {before} to {after}."))
        return
    several_arms = any(row["arm"] != "default" for row in found)
    moved, clear = sum(row["reason"] is None for row in found), sum(bool(row["clear"]) for row in found)
    yield Heading(safe(f"{count(moved, 'case')} moved from {before} to {after}, {clear:,} of them beyond noise"))
    shown = [
        [safe(row["case_id"], 60), safe(row["arm"], 30) * several_arms, *_move(row)] for row in found[: 2 * MOST_ROWS]
    ]
    yield filled_columns(["case", "arm", "before", "after", "Δ (95%)", "judges that moved"], shown)
    if len(found) > len(shown):
        yield Line(dim(f"and {len(found) - len(shown):,} more: --format csv lists them all"), "")
    if clear:
        yield Line(dim(_STAR), "")


def _move(row: dict[str, Any]) -> list[str]:
    why = dim(safe(row["reason"])) if row["reason"] else safe(some(row["judges"]))
    if row["delta"] is None:
        return ["", "", "", why]
    ends = dim(f" ({signed(row['low'])} to {signed(row['high'])})")
    return [
        f"{row['before']:.2f}",
        f"{row['after']:.2f}",
        signed(row["delta"]) + ("*" if row["clear"] else " ") + ends,
        why,
    ]


def _verdict(own: Sequence[Delta]) -> str:
    suite = next((one for one in own if one.scope == "suite"), None)
    if suite is None:
        return "no pass/fail judge compares them" + ", so see each judge's Δ" * bool(own)
    if not suite.clear:
        return "no clear difference in score"
    return coloured("better", "pass") if suite.value > 0 else coloured("worse", "fail")


def _headline(own: Sequence[Delta], advice: str | None, list_cases: bool, in_part: bool) -> Iterator[Block]:
    for one in own:
        if one.scope == "suite" and one.low is not None and one.high is not None:
            interval = f"Δ {signed(one.value)} (95%: {signed(one.low)} to {signed(one.high)})"
            means = f"{one.arm_mean:.2f} against {one.baseline_mean:.2f} over {count(one.cases, 'case')}"
            yield Line(f"{interval}: {means}{', on what is fair to both' * in_part}.", "")
    if advice:
        yield Line(f"{advice[0].upper()}{advice[1:]}.", "")
    moved = sorted((one for one in own if one.scope == "case" and one.value), key=lambda one: -abs(one.value))
    ways = {"Up": [one for one in moved if one.value > 0], "Down": [one for one in moved if one.value < 0]}
    listed = [f"{way}: {some(map(_mover, cases), _MOVERS)}." for way, cases in ways.items() if cases]
    if listed and list_cases:
        yield Line(safe(" ".join(listed)), "")


def _mover(one: Delta) -> str:
    return f"{one.name} {signed(one.value)}{'*' * one.clear}"


def _relative(one: Delta) -> str:
    return f"{one.value / one.baseline_mean:+.0%}{'*' * one.clear}"


def _unpaired(cases: Sequence[dict[str, str]], findings: Findings) -> Iterator[str]:
    reasons: dict[tuple[str, str], list[str]] = {}
    for one in cases:
        reasons.setdefault((one["arm"], one["reason"]), []).append(one["case_id"])
    for (arm, reason), names in reasons.items():
        yield safe(f"case {some(names, 5)}{f' of {arm}' * (findings.arms.num_rows > 2)}: {reason}.")
