"""The part of a report that shows failed verdicts, and runs that did not complete."""

from collections.abc import Iterator, Sequence
from typing import Any

from rejudge.metrics.report import Findings
from rejudge.reports.blocks import Block, Heading, Line, safe
from rejudge.reports.text import dim
from rejudge.wording import count, some

EXAMPLES = 3
FEWEST_GROUPS, MOST_GROUPS = 3, 6


def problem_groups(findings: Findings) -> dict[tuple[str, str], list[dict[str, Any]]]:
    """By judge and status. Those that decided the gate come first."""
    order = [*_deciding(findings), *(tally.judge for tally in findings.tallies)]
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for problem in sorted(findings.problems, key=lambda one: (order.index(one["judge"]), one["status"] != "fail")):
        if problem["arm"] in findings.gated_arms or problem["status"] != "fail":
            groups.setdefault((problem["judge"], problem["status"]), []).append(problem)
    return groups


def problem_title(findings: Findings, judge: str, status: str) -> str:
    own = [tally for tally in findings.tallies if tally.judge == judge]
    failed = sum(tally.failed for tally in own if tally.arm in findings.gated_arms)
    totals = {"fail": failed, "error": sum(t.errors for t in own), "missing": sum(t.missing for t in own)}
    what = {"fail": "failed", "error": "broke on", "missing": "had no evidence for"}[status]
    return f"{safe(judge)} {what} {count(totals[status], 'run')}"


def _deciding(findings: Findings) -> list[str]:
    leak_checks = [tally.judge for tally in findings.tallies if tally.is_leak_check]
    return [*leak_checks, *(one.judge for one in findings.gate.checks if one.decision != "pass" and one.judge)]


def problems(findings: Findings) -> Iterator[Block]:
    groups, deciding = problem_groups(findings), _deciding(findings)
    # Beside a comparison, which is the answer, only what decided the gate needs its evidence shown.
    fewest = 1 if findings.deltas.scores else FEWEST_GROUPS
    shown = min(max(sum(judge in deciding for judge, _ in groups), fewest), MOST_GROUPS)
    for (judge, status), group in list(groups.items())[:shown]:
        yield Heading(problem_title(findings, judge, status))
        yield from _examples(findings, group)
    if rest := list(dict.fromkeys(judge for judge, _ in list(groups)[shown:])):
        yield Line(dim(f"More under {safe(some(rest))}: --format json lists them."))
    if groups:
        yield Line(dim(f"See a run and its events with: rejudge show {next(iter(groups.values()))[0]['run_id'][:8]}"))


def _examples(findings: Findings, group: Sequence[dict[str, Any]]) -> Iterator[Block]:
    same_error = group[0]["status"] != "fail" and len({problem["reason"] for problem in group}) == 1
    for problem in group[: 1 if same_error else EXAMPLES]:
        reason, evidence = safe(problem["reason"] or "", 300), problem["evidence"]
        if evidence and "event " not in reason:
            reason += f" (event{'s' * (len(evidence) > 1)} {some(map(str, evidence))})"
        yield Line(f"{_run_name(findings, problem)}: {reason}", dim(problem["run_id"][:8]))


def _run_name(findings: Findings, run: dict[str, Any]) -> str:
    arm = f" {run['arm']}" if findings.arms.num_rows > 1 else ""
    return safe(f"{run['case_id']}{arm}" + (f" trial {run['trial']}" if run["trial"] > 1 else ""), 100)


def unfinished(findings: Findings) -> Iterator[Block]:
    if failed := sum(findings.arms["failed"].to_pylist()):
        yield Heading(f"{count(failed, 'run')} did not complete, and {'is' if failed == 1 else 'are'} in no mean")
        for run in findings.failed_runs[:EXAMPLES]:
            cause = safe(run["failure_code"], 60) + (f": {safe(run['cause'], 200)}" if run["cause"] else "")
            yield Line(f"{_run_name(findings, run)}: {cause}", dim(run["run_id"][:8]))
    if findings.absent and not findings.stopped_early:
        yield Heading(f"{count(len(findings.absent), 'planned run')} left no trace")
        yield Line(some((_run_name(findings, run) for run in findings.absent), 10), "")
    if findings.left_out:
        yield Heading(f"{count(len(findings.left_out), 'file')} left out")
        yield from (Line(safe(f"{one['path']} {one['cause']}"), "") for one in findings.left_out[:10])
