"""The dual gate's table. Reliability: the candidate completed every planned run. Capability: no task got worse."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from rejudge.metrics.dual.groups import Group
from rejudge.metrics.dual.plan import Roles
from rejudge.metrics.gate import Check, Decision
from rejudge.wording import count, some

_CONDITIONS = {"provider": "providers", "model": "models", "corpusHash": "docs"}


@dataclass
class Faults:
    """Each list is filled, whichever decides. The names are AgentDocs' own."""

    fixtureIssues: list[dict[str, Any]] = field(default_factory=list)
    missingControls: list[str] = field(default_factory=list)
    experimentalIncompleteTasks: list[dict[str, Any]] = field(default_factory=list)
    taskRegressions: list[dict[str, Any]] = field(default_factory=list)
    inconclusiveTasks: list[dict[str, Any]] = field(default_factory=list)


def why_incomparable(groups: Mapping[str, Group], candidate: str, control: str) -> str | None:
    for arm in (candidate, control):
        if not groups[arm]["plannedN"] or groups[arm]["completedN"] < groups[arm]["plannedN"]:
            return f"{arm} {_completed(groups[arm])}"
    for name, noun in _CONDITIONS.items():
        if len(used := sorted({*groups[candidate]["conditions"][name], *groups[control]["conditions"][name]})) > 1:
            return f"the runs had different {noun} ({some(one[:12] if noun == 'docs' else one for one in used)})"
    return None


def _completed(group: Group) -> str:
    if not group["n"]:
        return "has no runs"
    causes = group["operationalFailureCodes"] | {"absent": group["plannedN"] - group["n"]}
    causes["with no verdict"] = group["unjudgedN"]
    listed = some(f"{number} {cause}" for cause, number in causes.items() if number)
    return f"completed {group['completedN']} of {count(group['plannedN'], 'run')} ({listed})"


def faults_of(
    tasks: Mapping[str, Mapping[str, Group]], roles: Roles, fixture_issues: Mapping[str, list[str]]
) -> Faults:
    faults = Faults([{"task": task, "issues": issues} for task, issues in fixture_issues.items()])
    faults.missingControls = [arm for arm in roles.controls if not any(own[arm]["n"] for own in tasks.values())]
    for task, groups in tasks.items():
        ours = groups[roles.candidate]
        # A judge that broke is no fault of the candidate's. It only leaves the task with no comparison.
        if not ours["n"] or ours["completedN"] + ours["unjudgedN"] < ours["plannedN"]:
            counts = {"completedN": ours["completedN"], "requiredN": ours["plannedN"]}
            faults.experimentalIncompleteTasks.append({"task": task, **counts, "reason": _completed(ours)})
        for control in roles.controls:
            pair, theirs = {"task": task, "control": control}, groups[control]
            if reason := why_incomparable(groups, roles.candidate, control):
                faults.inconclusiveTasks.append(pair | {"reason": reason})
            elif ours["passed"] * theirs["completedN"] < theirs["passed"] * ours["completedN"]:
                shares = (f"{one['passed']} of {one['completedN']}" for one in (ours, theirs))
                reason = "passed {}, and {control} {}".format(*shares, control=control)
                passes = {"agentPassed": ours["passed"], "controlPassed": theirs["passed"]}
                faults.taskRegressions.append(pair | passes | {"reason": reason})
    return faults


def checks_of(faults: Faults, roles: Roles, tasks: int) -> list[Check]:
    def check(name: str, decision: Decision, found: list[dict[str, Any]], joint: str = " ") -> Iterator[Check]:
        said = list(dict.fromkeys(f"{one['task']}{joint}{one['reason']}" for one in found))
        more = [f"and {len(said) - 3:,} more"] * (len(said) > 3)
        cases = tuple(dict.fromkeys(one["task"] for one in found))
        yield from [Check(None, roles.candidate, name, 1, decision, "; ".join([*said[:3], *more]), cases)] * bool(found)

    fixtures = [one | {"reason": some(one["issues"])} for one in faults.fixtureIssues]
    # What has failed the gate already is not said again.
    incomplete = {one["task"] for one in faults.experimentalIncompleteTasks}
    pairs = [
        one
        for one in faults.inconclusiveTasks
        if one["task"] not in incomplete and one["control"] not in faults.missingControls
    ]
    lacking = f"there are no runs of {some(faults.missingControls) or 'any control arm'}"
    checks = [
        *check("fixture", "fail", fixtures, ": "),
        *[Check(None, roles.candidate, "controls", 1, "fail", lacking)]
        * bool(faults.missingControls or not roles.controls),
        *check("reliability", "fail", faults.experimentalIncompleteTasks),
        *check("capability", "fail", faults.taskRegressions),
        *check("comparability", "inconclusive", pairs, ": "),
    ]
    held = f"{roles.candidate} completed every planned run, and is no worse than a control on {count(tasks, 'task')}"
    return checks or [Check(None, roles.candidate, "dual_gate", 1, "pass", held)]
