"""A report's tables: arms, cases, categories and judges."""

from collections.abc import Iterator, Sequence
from typing import Any

from rejudge.metrics.comparison import Delta
from rejudge.metrics.report import Findings
from rejudge.metrics.tallies import Tally
from rejudge.reports.blocks import Block, Line, Table, filled_columns, mark_of, safe
from rejudge.reports.text import coloured, dim, heading
from rejudge.wording import count, dollars, percent, some

MOST_ROWS = 24
_PAIRWISE = ("win", "tie", "loss")
_NEEDS = {
    "min_mean": "{:g}".format,
    "min_pass_rate": percent,
    "min_win_rate": percent,
    "min_delta": "Δ {:+g}".format,
}


def arms(findings: Findings) -> Iterator[Block]:
    own = sorted(findings.arms.to_pylist(), key=lambda arm: arm["arm"] not in findings.gated_arms)
    k = _usual_trials(findings)
    passes = {one.arm: one for one in findings.passes if one.k == k > 1}
    rows = [
        [
            safe(arm["arm"], 30) if len(own) > 1 else "",
            _score(arm["score"], arm["low"], arm["high"]) * any(one["n"] for one in own),
            f"{arm['completed']:,} of {arm['runs']:,}" * (len(own) > 1),
            f"{passes[arm['arm']].pass_at_k:.2f}" if arm["arm"] in passes else "",
            f"{passes[arm['arm']].pass_all_k:.2f}" if arm["arm"] in passes else "",
            *("" if arm[name] is None else dollars(arm[name]) for name in ("cost_usd_per_run", "cost_usd_per_success")),
            "" if arm["tokens_per_run"] is None else f"{arm['tokens_per_run']:,.0f}",
            "" if arm["duration_ms_per_run"] is None else f"{arm['duration_ms_per_run'] / 1000:,.1f} s",
            "" if arm["turns_per_run"] is None else f"{arm['turns_per_run']:.1f}",
        ]
        for arm in own
    ]
    figures = ["completed", f"pass@{k}", f"pass^{k}", "cost/run", "cost/success", "tokens", "time", "turns"]
    table = filled_columns(["arm", "score (95%)" + "*" * findings.stopped_early, *figures], rows, figures)
    if table.header and not findings.targets:
        yield table


def cases(findings: Findings) -> Iterator[Block]:
    """The lowest first, each with a column for every arm."""
    names = _arm_names(findings)
    if not findings.by_case or findings.dual or findings.targets:
        return
    columns = (findings.cases[name].to_pylist() for name in ("arm", "score", "case_id", "flaky"))
    scores: dict[str, dict[str, str]] = {}
    for arm, score, case_id, flaky in sorted(zip(*columns, strict=True), key=lambda c: (c[0] != names[0], c[1] or 0)):
        scores.setdefault(case_id, {})[arm] = ("-" if score is None else f"{score:.2f}") + dim(" flaky") * flaky
    deltas = {(one.name, one.arm): delta(one) for one in findings.deltas.scores if one.scope == "case"}
    compared = [arm for arm in names if arm != findings.baseline] if findings.baseline else []
    out = {one.name for one in findings.deltas.excluded if one.scope == "case"}
    rows = [
        [
            safe(case_id, 60),
            *(own.get(arm, "") for arm in names),
            *(dim("left out") if case_id in out else deltas.get((case_id, arm), "-") for arm in compared),
        ]
        for case_id, own in list(scores.items())[:MOST_ROWS]
    ]
    headers = [f"Δ {safe(arm, 30)}" if len(compared) > 1 else "Δ (95%)" for arm in compared]
    yield Table(["case", *_arm_headers(names), *headers], rows)
    if len(scores) > MOST_ROWS:
        yield Line(dim(f"and {count(len(scores) - MOST_ROWS, 'more case')}, none lower"), "")


def flaky_cases(findings: Findings) -> Iterator[Block]:
    columns = (findings.cases[name].to_pylist() for name in ("case_id", "arm", "flaky"))
    flaky = dict.fromkeys(id for id, arm, flaky in zip(*columns, strict=True) if flaky and arm in findings.gated_arms)
    if flaky and not findings.by_case:
        yield Line(f"Flaky, with trials that differ: {safe(some(flaky, 6))}.")


def groups(findings: Findings) -> Iterator[Block]:
    """Only where they split an arm."""
    names = _arm_names(findings)
    for by in ("category", "model"):
        own = {(one.name, one.arm): one for one in findings.groups if one.by == by}
        if len(own) > len({arm for _, arm in own}):
            cells = {key: _score(one.score, one.low, one.high) + dim(f" n={one.n:,}") for key, one in own.items()}
            parts = list(dict.fromkeys(name for name, _ in own))
            rows = [[safe(name, 40), *(cells.get((name, arm), "") for arm in names)] for name in parts[:MOST_ROWS]]
            yield Table([by, *_arm_headers(names)], rows)
            if len(parts) > MOST_ROWS:
                yield Line(dim(f"and {len(parts) - MOST_ROWS:,} more: --format json lists them"), "")


def judges(findings: Findings) -> Iterator[Block]:
    several_arms = len({tally.arm for tally in findings.tallies}) > 1
    # Where the gate is on cases, a long list of their judges would only push that answer off the screen.
    brief = findings.by_case and len(findings.tallies) > MOST_ROWS // 3
    deltas = {(one.name, one.arm): delta(one) for one in findings.deltas.scores if one.scope == "judge"}
    out = {one.name for one in findings.deltas.excluded if one.scope == "judge"}
    order = {name: place for place, name in enumerate(dict.fromkeys(tally.judge for tally in findings.tallies))}
    rows = []
    for tally in sorted(findings.tallies, key=lambda one: (order[one.judge], one.arm not in findings.gated_arms)):
        checks = [check for check in findings.gate.checks if (check.judge, check.arm) == (tally.judge, tally.arm)]
        if not checks and (brief or (tally.is_leak_check and not tally.failed + tally.errors)):
            continue
        left_out = tally.judge in out and tally.arm != findings.baseline
        rows.append(
            [
                mark_of(checks[0].decision) if checks else "",
                safe(tally.judge, 50),
                safe(tally.arm, 30) * several_arms,
                *_result(tally),
                _interval(tally),
                deltas.get((tally.judge, tally.arm), dim("left out") * left_out),
                ", ".join(_NEEDS[check.threshold](check.required) for check in checks if check.threshold in _NEEDS),
                _uncounted(tally),
            ]
        )
    header = ["", "judge", "arm", "result", "", "95% interval", "Δ (95%)", "needs", "not counted"]
    yield filled_columns(header, rows, ("result", "needs"))


def delta(one: Delta) -> str:
    """Starred if it is beyond noise."""
    if one.low is None or one.high is None:
        return signed(one.value)
    value = heading(f"{signed(one.value)}*") if one.clear else signed(one.value) + " "
    return value + dim(f" ({signed(one.low)} to {signed(one.high)})")


def signed(value: float) -> str:
    return f"{round(value, 2) + 0.0:+.2f}" if abs(value) < 100 else f"{value:+,.0f}"


def _arm_names(findings: Findings) -> list[str]:
    return sorted(findings.arms["arm"].to_pylist(), key=lambda arm: arm not in findings.gated_arms)


def _arm_headers(names: Sequence[str]) -> list[str]:
    return [safe(name, 30) for name in names] if len(names) > 1 else ["score"] * len(names)


def _usual_trials(findings: Findings) -> int:
    """The most trials that at least half of each arm's cases have."""
    every = {one.arm: one.cases for one in findings.passes if one.k == 1}
    usual = {one.arm: one.k for one in findings.passes if 2 * one.cases >= every[one.arm]}
    return min(usual.values(), default=1)


def _score(score: float | None, low: Any, high: Any) -> str:
    return "-" if score is None else f"{score:.2f} " + dim(f"({low:.2f} to {high:.2f})")


def _result(tally: Tally) -> tuple[str, str]:
    if tally.mean is None:
        label = f"mostly {safe(tally.commonest_label, 20)}" if tally.commonest_label else ""
        return "-", f"{count(tally.labels, 'label')} {label}".strip() if tally.labels else ""
    if tally.commonest_label in _PAIRWISE:
        return percent(tally.wins / tally.n, tally.wins / tally.n), f"won {tally.wins:,} of {tally.n:,}"
    if tally.numbers:
        return f"{tally.mean:.4g}", f"mean of {tally.n:,}"
    return percent(tally.mean, tally.mean), f"{tally.passed:,} of {tally.n:,}"


def _interval(tally: Tally) -> str:
    low, high = tally.interval
    if low is None or high is None or tally.commonest_label in _PAIRWISE:
        return ""
    return dim(f"{_short(low)} to {_short(high)}" if tally.numbers else f"{low:.0%} to {high:.0%}")


def _uncounted(tally: Tally) -> str:
    parts = (
        tally.errors and coloured(count(tally.errors, "error"), "error"),
        tally.missing and coloured(f"{tally.missing:,} missing", "missing"),
        tally.unjudged and coloured(f"{tally.unjudged:,} not yet judged", "missing"),
        tally.skipped and dim(f"{tally.skipped:,} skipped"),
    )
    return ", ".join(part for part in parts if part)


def _short(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 1000 else f"{value:,.0f}"
