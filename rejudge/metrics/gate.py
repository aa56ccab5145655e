"""The gate. It passes only if it would with every unknown at its worst, and fails only if it would at their best."""

import math
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from rejudge.metrics.early_stop import RISK, is_out_of_reach
from rejudge.metrics.intervals import Cell, Sample
from rejudge.metrics.sureness import TOLERANCE, Decision, Sureness
from rejudge.metrics.tallies import Tally
from rejudge.schemas.suite import Judge, Threshold
from rejudge.wording import count, percent

__all__ = ["EXIT_STATUS", "TOLERANCE", "Check", "Decision", "Gaps", "Gate", "decide"]
EXIT_STATUS: dict[Decision, int] = {"pass": 0, "fail": 1, "inconclusive": 3}
_WORST_FIRST: tuple[Decision, ...] = ("fail", "inconclusive", "pass")
_BY_MEANS = Sureness()


class Check(Struct, frozen=True):
    """One threshold, on one arm."""

    judge: str | None
    """None for a threshold on the cases, or on the suite as a whole."""
    arm: str
    threshold: str
    required: float
    decision: Decision
    reason: str
    cases: tuple[str, ...] = ()
    """Those that it did not hold for, where it is about single cases."""

    @property
    def subject(self) -> str:
        return self.judge or ("cases" if self.threshold.startswith("case_") else self.threshold.replace("_", " "))


class Gate(Struct, frozen=True):
    decision: Decision
    reasons: list[str]
    checks: list[Check]
    advice: list[str] = []
    """What to mend, where unknowns leave it inconclusive."""


class Gaps(Struct, frozen=True):
    """What an experiment should have had, and has not."""

    absent: Mapping[str, int]
    """Planned runs, by arm."""
    failed: Mapping[str, int]
    """Trials whose last attempt did not complete, by arm."""
    left_out: int
    lone_baseline: str | None = None
    """The experiment's only arm, if its name says that it is there to be compared with another."""
    looks: Mapping[str, int] = {}
    """For each arm that `--adaptive` has stopped at the end of a round, how many chances it had to stop so."""
    unrun: Sequence[str] = ()
    """Gated arms that were planned and have no run, and so no tally."""


def decide(
    judges: Sequence[Judge],
    thresholds: Mapping[str, Threshold],
    tallies: Sequence[Tally],
    gaps: Gaps,
    others: Sequence[Check] = (),
    sureness: Sureness = _BY_MEANS,
) -> Gate:
    """`tallies` are those of the arms that are gated, and `others` the checks that are not read off them."""
    specs = {judge.name: judge for judge in judges}
    checks = [
        check
        for tally in tallies
        if tally.judge in thresholds
        for check in _checks(specs[tally.judge], thresholds[tally.judge], tally, gaps, sureness)
    ]
    checks = sorted([*others, *checks], key=lambda check: _WORST_FIRST.index(check.decision))
    several_arms = len({tally.arm for tally in tallies}) > 1
    findings: list[tuple[Decision, str]] = [
        (check.decision, f"{check.subject}{f' ({check.arm})' if several_arms else ''}: {check.reason}")
        for check in checks
        if check.decision != "pass"
    ]
    if gaps.left_out:
        findings.append(("inconclusive", f"the experiment is not whole: {count(gaps.left_out, 'file')} left out"))
    if gaps.lone_baseline:
        findings.append(("inconclusive", f"only the baseline arm, {gaps.lone_baseline}, has any runs"))
    findings += (("inconclusive", f"the arm {arm} has no runs") for arm in gaps.unrun)
    # Neither asks anything of the runs themselves, so alone they would let any number fail or see the key.
    if all(check.threshold in ("max_error_rate", "no_regression") for check in checks):
        unforgiven = [replace(one, errors=0, missing=0) if one.judge in thresholds else one for one in tallies]
        findings += (("inconclusive", reason) for reason in _unknowns_without_thresholds(unforgiven, gaps))
    reached = {"pass", *(decision for decision, _ in findings)}
    decision = next(decision for decision in _WORST_FIRST if decision in reached)
    return Gate(decision, [reason for _, reason in findings], checks)


def _unknowns_without_thresholds(tallies: Sequence[Tally], gaps: Gaps) -> Iterator[str]:
    if not any(tally.n + tally.labels for tally in tallies if not tally.is_leak_check):
        yield "no judge gave a verdict on a completed run"
    if leaks := sum(tally.failed for tally in tallies if tally.is_leak_check):
        yield f"{count(leaks, 'run')} saw the answer key"
    for arm in dict.fromkeys(tally.arm for tally in tallies):
        own = [tally for tally in tallies if tally.arm == arm]
        unknowns = _listed(
            errors=sum(tally.errors for tally in own),
            missing=sum(tally.missing for tally in own),
            unjudged=sum(tally.unjudged for tally in own),
            failed_runs=gaps.failed.get(arm, 0),
            absent=gaps.absent.get(arm, 0),
        )
        if unknowns:
            yield f"the suite has no thresholds on its scores, so it cannot pass with {unknowns}"


def _checks(judge: Judge, threshold: Threshold, tally: Tally, gaps: Gaps, sureness: Sureness) -> Iterator[Check]:
    forgiven = _forgivable(tally, threshold.max_error_rate)
    for name, required in threshold.model_dump(exclude_none=True, exclude={"min_delta"}).items():
        if name == "min_win_rate" and judge.kind != "pairwise":
            outcome: tuple[Decision, str] = ("inconclusive", "min_win_rate checked nothing: it compares no pairs")
        elif name == "min_win_rate":
            as_passes = replace(tally, passed=tally.wins, failed=tally.numbers - tally.wins, numbers=0, sample=None)
            decision, reason = _minimum(judge, as_passes, required, True, forgiven, gaps, sureness)
            outcome = decision, reason.replace(" passed ", " won ")
        elif name == "max_error_rate":
            outcome = _error_rate(tally, required)
        else:
            outcome = _minimum(judge, tally, required, name == "min_pass_rate", forgiven, gaps, sureness)
        yield Check(tally.judge, tally.arm, name, required, *outcome)


def _forgivable(tally: Tally, rate: float | None) -> int:
    return math.floor((rate or 0) * (tally.n + tally.labels + tally.errors + tally.missing) + TOLERANCE)


def _error_rate(tally: Tally, allowed: float) -> tuple[Decision, str]:
    """Too many errors never make a fail: each might have been a pass."""
    broken = tally.errors + tally.missing
    asked = tally.n + tally.labels + broken
    if not asked or tally.unjudged:
        return "inconclusive", f"max_error_rate checked nothing: {_why_nothing(tally, 0)}"
    stated = f"{broken} of {asked} verdicts are errors or missing, and at most {percent(allowed)} may be"
    return "pass" if broken <= _forgivable(tally, allowed) else "inconclusive", stated


def _minimum(
    judge: Judge, tally: Tally, required: float, is_rate: bool, forgiven: int, gaps: Gaps, sureness: Sureness
) -> tuple[Decision, str]:
    absent = gaps.absent.get(tally.arm, 0)
    n, total = (tally.passed + tally.failed, float(tally.passed)) if is_rate else (tally.n, tally.total)
    unusable = tally.labels + (tally.numbers if is_rate else 0)
    if not n:
        if unusable:
            advice = "numbers, so use min_mean" if tally.numbers else "labels, which have no mean"
            return "inconclusive", f"{'min_pass_rate' if is_rate else 'min_mean'} checked nothing: it gives {advice}"
        return "inconclusive", f"nothing was checked: {_why_nothing(tally, absent)}"

    broken = max(0, tally.errors + tally.missing - forgiven)
    unknown = broken + unusable + tally.unjudged + tally.failed_runs + absent + gaps.left_out
    low, high = (0.0, 1.0) if is_rate or not tally.numbers else judge.score_range or (-math.inf, math.inf)
    worst, best = ((total + unknown * end) / (n + unknown) if unknown else total / n for end in (low, high))
    if is_rate:
        stated = f"{tally.passed} of {n} passed ({percent(total / n, required)}), needs {percent(required)}"
    else:
        stated = f"the mean of {n} is {total / n:.4g}, needs {required:g}"
    errors = min(broken, tally.errors)
    unknowns = _listed(errors, broken - errors, tally.unjudged, tally.failed_runs, absent, gaps.left_out, unusable)
    if worst < required - TOLERANCE <= best:
        looks = gaps.looks.get(tally.arm, 0) if sureness.confidence is None and not tally.numbers else 0
        tried = n + unknown - absent
        if looks and is_out_of_reach(tried - tally.failed, tried, required, looks * sureness.thresholds):
            return "fail", f"{stated}; too far below it to be chance (a risk under {percent(RISK)})"
        hint = "" if math.isfinite(low) else " (a score_range would bound them)"
        return "inconclusive", f"{stated}; {unknowns} could change that{hint}"
    # No interval ever reaches the end of its scale, so a threshold there is read off the mean.
    if sureness.confidence is None or not low < required < high:
        return "pass" if worst >= required - TOLERANCE else "fail", stated
    known = tally.sample if tally.sample and not unusable else Sample(((1, Cell(n, total, total, n)),), by_case=False)
    if known.scale.bottom == known.scale.top:
        return "inconclusive", f"{stated}; its values are all alike, and have no interval without a score_range"
    decision = sureness.decide(known.plus(unknown, low), known.plus(unknown, high), required)
    stated += f"; {sureness.stated(known, required)}"
    if decision != "inconclusive":
        return decision, stated
    if sureness.decide(known, known, required) != "inconclusive":
        return decision, f"{stated}; {unknowns} could change that"
    return decision, f"{stated}: {sureness.more_trials(known, required)}"


def _why_nothing(tally: Tally, absent: int) -> str:
    unknowns = _listed(tally.errors, tally.missing, tally.unjudged, tally.failed_runs, absent)
    skipped = f"{count(tally.skipped, 'run')} skipped" if tally.skipped else ""
    return ", ".join(filter(None, (unknowns, skipped))) or "there are no runs"


def _listed(
    errors: int, missing: int, unjudged: int, failed_runs: int, absent: int, left_out: int = 0, unusable: int = 0
) -> str:
    kinds = (
        (errors, "error", None),
        (missing, "missing verdict", None),
        (unjudged, "run not yet judged", "runs not yet judged"),
        (failed_runs, "failed run", None),
        (absent, "absent run", None),
        (left_out, "unread file", None),
        (unusable, "value of another type", "values of another type"),
    )
    return ", ".join(count(*kind) for kind in kinds if kind[0])
