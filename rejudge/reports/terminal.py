"""A report for the terminal: the decision and its reasons first, then each judge, then the evidence."""

from collections.abc import Iterator, Sequence
from typing import Any

from rejudge.masking import masked
from rejudge.metrics.report import Findings
from rejudge.metrics.tallies import Tally
from rejudge.reports.text import coloured, dim, heading, one_line, table, wrapped
from rejudge.wording import count, percent, some

EXAMPLES = 3
MOST_ROWS = 24
FEWEST_GROUPS, MOST_GROUPS = 3, 6
_PAIRWISE = ("win", "tie", "loss")
_MARKS = {"pass": "✓", "fail": "✗", "inconclusive": "?"}


def render(findings: Findings) -> str:
    sections = (_decision, _cases, _judges, _problems, _runs, _notes)
    blocks = ("\n".join(section(findings)) for section in sections)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _safe(text: str, most: int | None = None) -> str:
    return one_line(masked(text), most)


def _decision(findings: Findings) -> Iterator[str]:
    gate, arms = findings.gate, findings.arms.to_pylist()
    title = f"{coloured(gate.decision.upper(), gate.decision, bold=True)}  {_safe(findings.suite)} on "
    yield title + _safe(findings.experiment) + (f"{_lone(arms[0])}: {_arm(arms[0])}" if len(arms) == 1 else "")
    if len(arms) > 1:
        for arm in arms:
            role = " (baseline, not gated)" if arm["arm"] not in findings.gated_arms else ""
            yield f"  {_safe(arm['arm'])}{role}: {_arm(arm)}"
    failed = sum(check.decision == "fail" for check in gate.checks)
    for index, reason in enumerate(gate.reasons):
        decision = "fail" if index < failed else "inconclusive"
        yield wrapped(_safe(reason), f"  {coloured(_MARKS[decision], decision)} ")
    if gate.decision == "pass" and gate.checks:
        held = _safe(gate.checks[0].reason) if len(gate.checks) == 1 else f"{len(gate.checks)} thresholds held"
        whose = f"{_safe(gate.checks[0].judge)}: " if len(gate.checks) == 1 and gate.checks[0].judge else ""
        yield wrapped(whose + held, f"  {coloured('✓', 'pass')} ")


def _lone(arm: dict[str, Any]) -> str:
    return "" if arm["arm"] == "default" else f", arm {_safe(arm['arm'])}"


def _arm(arm: dict[str, Any]) -> str:
    completed = f"{arm['completed']:,} of {count(arm['runs'], 'run')} completed"
    if arm["cost_usd"] is None:
        return completed
    return f"{completed}, {'at least ' if arm['runs_without_cost'] else ''}${arm['cost_usd']:,.2f}"


def _cases(findings: Findings) -> Iterator[str]:
    """The lowest first, each with a column for every arm."""
    if not findings.by_case:
        return
    arms = sorted(findings.arms["arm"].to_pylist(), key=lambda arm: arm not in findings.gated_arms)
    cases = findings.cases.to_pylist()
    scores: dict[str, dict[str, str]] = {}
    for case in sorted(cases, key=lambda case: (case["arm"] != arms[0], case["score"] or 0)):
        score = "-" if case["score"] is None else f"{case['score']:.2f}"
        scores.setdefault(case["case_id"], {})[case["arm"]] = score + dim(" flaky") * case["flaky"]
    rows = [[f"  {_safe(case, 60)}", *(own.get(arm, "") for arm in arms)] for case, own in scores.items()]
    totals = {arm["arm"]: arm for arm in findings.arms.to_pylist()}
    means = [[heading("  mean"), *(_arm_score(totals[arm]) for arm in arms)]] * (len(rows) > 1)
    yield from table(["  case", *(map(_safe, arms) if len(arms) > 1 else ["score"])], [*rows[:MOST_ROWS], *means])
    if len(rows) > MOST_ROWS:
        yield dim(f"  and {count(len(rows) - MOST_ROWS, 'more case')}, none lower")


def _arm_score(arm: dict[str, Any]) -> str:
    return (
        "-" if arm["score"] is None else f"{arm['score']:.2f} " + dim(f"(95%: {arm['low']:.2f} to {arm['high']:.2f})")
    )


def _judges(findings: Findings) -> Iterator[str]:
    several_arms = len({tally.arm for tally in findings.tallies}) > 1
    # Where the gate is on cases, a long list of their judges would only push that answer off the screen.
    brief = findings.by_case and len(findings.tallies) > MOST_ROWS // 3
    rows = []
    for tally in findings.tallies:
        checks = [check for check in findings.gate.checks if (check.judge, check.arm) == (tally.judge, tally.arm)]
        if not checks and (brief or (tally.is_leak_check and not tally.failed + tally.errors)):
            continue
        mark = coloured(_MARKS[checks[0].decision], checks[0].decision) if checks else " "
        needs = [
            f"{check.required:g}" if check.threshold == "min_mean" else percent(check.required)
            for check in checks
            if check.threshold != "max_error_rate"
        ]
        arm = [_safe(tally.arm, 30)] if several_arms else []
        rows.append(
            [
                f"{mark} {_safe(tally.judge, 50)}",
                *arm,
                *_result(tally),
                _interval(tally),
                ", ".join(needs),
                _uncounted(tally),
            ]
        )
    header = ["  judge", *["arm"] * several_arms, "result", "", "95% interval", "needs", "not counted"]
    header = [name if any(row[index] for row in rows) else "" for index, name in enumerate(header)]
    yield from table(header, rows, right={1 + several_arms, 4 + several_arms}) if rows else ()


def _result(tally: Tally) -> tuple[str, str]:
    if tally.mean is None:
        label = f"mostly {_safe(tally.commonest_label, 20)}" if tally.commonest_label else ""
        return "-", f"{count(tally.labels, 'label')} {label}".strip() if tally.labels else ""
    if tally.commonest_label in _PAIRWISE:
        return percent(tally.wins / tally.n, tally.wins / tally.n), f"won {tally.wins:,} of {tally.n:,}"
    if tally.numbers:
        return f"{tally.mean:.4g}", f"mean of {tally.n:,}"
    return percent(tally.mean, tally.mean), f"{tally.passed:,} of {tally.n:,}"


def _interval(tally: Tally) -> str:
    if tally.low is None or tally.high is None or tally.commonest_label in _PAIRWISE:
        return ""
    return dim(f"{tally.low:.3g} to {tally.high:.3g}" if tally.numbers else f"{tally.low:.0%} to {tally.high:.0%}")


def _uncounted(tally: Tally) -> str:
    parts = (
        tally.errors and coloured(count(tally.errors, "error"), "error"),
        tally.missing and coloured(f"{tally.missing:,} missing", "missing"),
        tally.unjudged and coloured(f"{tally.unjudged:,} not yet judged", "missing"),
        tally.skipped and dim(f"{tally.skipped:,} skipped"),
    )
    return ", ".join(part for part in parts if part)


def _problems(findings: Findings) -> Iterator[str]:
    """Those that decided the gate come first."""
    order = [tally.judge for tally in findings.tallies if tally.is_leak_check]
    order += [check.judge for check in findings.gate.checks if check.decision != "pass" and check.judge]
    deciding = set(order)
    order += [tally.judge for tally in findings.tallies]
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for problem in sorted(findings.problems, key=lambda one: (order.index(one["judge"]), one["status"] != "fail")):
        if problem["arm"] in findings.gated_arms or problem["status"] != "fail":
            groups.setdefault((problem["judge"], problem["status"]), []).append(problem)
    shown = min(max(sum(judge in deciding for judge, _ in groups), FEWEST_GROUPS), MOST_GROUPS)
    for (judge, status), problems in list(groups.items())[:shown]:
        own = [tally for tally in findings.tallies if tally.judge == judge]
        failed = sum(tally.failed for tally in own if tally.arm in findings.gated_arms)
        totals = {"fail": failed, "error": sum(t.errors for t in own), "missing": sum(t.missing for t in own)}
        what = {"fail": "failed", "error": "broke on", "missing": "had no evidence for"}[status]
        yield heading(f"{_safe(judge)} {what} {count(totals[status], 'run')}")
        yield from _examples(findings, problems)
    if rest := list(dict.fromkeys(judge for judge, _ in list(groups)[shown:])):
        yield dim(f"More under {_safe(some(rest))}: --format json lists them.")
    if groups:
        yield dim(f"See a run and its events with: rejudge show {next(iter(groups.values()))[0]['run_id'][:8]}")


def _examples(findings: Findings, problems: Sequence[dict[str, Any]]) -> Iterator[str]:
    same_error = problems[0]["status"] != "fail" and len({problem["reason"] for problem in problems}) == 1
    for problem in problems[: 1 if same_error else EXAMPLES]:
        reason, evidence = _safe(problem["reason"] or "", 300), problem["evidence"]
        if evidence and "event " not in reason:
            reason += f" (event{'s' * (len(evidence) > 1)} {some(map(str, evidence))})"
        yield wrapped(f"{_run_name(findings, problem)}: {reason}", f"  {dim(problem['run_id'][:8])} ")


def _run_name(findings: Findings, run: dict[str, Any]) -> str:
    arm = f" {run['arm']}" if findings.arms.num_rows > 1 else ""
    return _safe(f"{run['case_id']}{arm}" + (f" trial {run['trial']}" if run["trial"] > 1 else ""), 100)


def _runs(findings: Findings) -> Iterator[str]:
    if failed := sum(findings.arms["failed"].to_pylist()):
        yield heading(f"{count(failed, 'run')} did not complete, and {'is' if failed == 1 else 'are'} in no mean")
        for run in findings.failed_runs[:EXAMPLES]:
            cause = _safe(run["failure_code"], 60) + (f": {_safe(run['cause'], 200)}" if run["cause"] else "")
            yield wrapped(f"{_run_name(findings, run)}: {cause}", f"  {dim(run['run_id'][:8])} ")
    if findings.absent:
        yield heading(f"{count(len(findings.absent), 'planned run')} left no trace")
        yield wrapped(some((_run_name(findings, run) for run in findings.absent), 10))
    if findings.left_out:
        yield heading(f"{count(len(findings.left_out), 'file')} left out")
        yield from (wrapped(_safe(f"{one['path']} {one['cause']}")) for one in findings.left_out[:10])


def _notes(findings: Findings) -> Iterator[str]:
    notes = findings.notes
    if any(tally.unjudged for tally in findings.tallies):
        notes = ["Some runs have no verdict from the judges as they stand. Run: rejudge judge SUITE", *notes]
    if notes:
        yield heading("Notes")
        yield from (wrapped(_safe(note), "  - ") for note in notes)
