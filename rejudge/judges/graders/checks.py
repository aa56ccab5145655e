"""The graders that need no model. Each is named for its type, and takes that type's keys."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from rejudge.judges.graders.evidence import calls, compact, created, grader, missing, text_of
from rejudge.judges.record.outputs import Outputs
from rejudge.schemas.verdict import Answer
from rejudge.suites.plugin_eval.patterns import compiled, glob_matches, matches
from rejudge.suites.plugin_eval.result import RUNNER
from rejudge.wording import count, some


@grader
def regex(outputs: Outputs, pattern: str, flags: str, match: str, target: Any, **scaffold: Any) -> Answer:
    where = target["path"] if isinstance(target, dict) else target

    def on(text: str, events: list[int] | None = None) -> Answer:
        found = matches(pattern, flags, text)
        if wanted := match.partition(":")[2]:
            number = sum(1 for _ in found)
            reason = f"{where} has {count(number, 'match', 'matches')} of /{pattern}/{flags} (expected {wanted})"
            return Answer(flag=number == int(wanted), reason=reason, evidence=events)
        first = list(islice(found, 1))
        reason = f"{where} has {first[0][:100]!r}, a" if first else f"{where} has no"
        passed = bool(first) == (match == "contains")
        return Answer(flag=passed, reason=f"{reason} match of /{pattern}/{flags}", evidence=events)

    if target == "files":
        return _on_created(outputs, lambda paths: on("\n".join(paths)), **scaffold)
    return on(*text_of(outputs, target))


@grader
def tool_used(outputs: Outputs, tool: str, input_match: str | None, min: int, max: int | None) -> Answer:
    seqs = _matching(outputs, tool, input_match)
    expected = f"at least {min}" if max is None else str(min) if min == max else f"{min} to {max}"
    reason = f"{count(len(seqs), 'call')} of {_named(tool, input_match)} (expected {expected})"
    return Answer(flag=min <= len(seqs) and (max is None or len(seqs) <= max), reason=reason, evidence=seqs or None)


@grader
def tool_order(outputs: Outputs, before: dict[str, Any], after: dict[str, Any]) -> Answer:
    first, second = _matching(outputs, **before), _matching(outputs, **after)
    if not (first and second):
        return Answer(flag=False, reason=f"no call of {_named(**(after if first else before))}")
    passed = first[0] < second[0]
    reason = f"{_named(**before)} {'came' if passed else 'did not come'} before {_named(**after)}"
    return Answer(flag=passed, reason=reason, evidence=sorted({first[0], second[0]}))


@grader
def file_exists(outputs: Outputs, path: str, exists: bool, **scaffold: Any) -> Answer:
    def on(paths: list[str]) -> Answer:
        found = [one for one in paths if glob_matches(path, one)]
        return Answer(flag=bool(found) == exists, reason=f"it created {some(found) or f'no {path}'}")

    return _on_created(outputs, on, path, **scaffold)


def _matching(outputs: Outputs, tool: str, input_match: str | None) -> list[int]:
    pattern = compiled(input_match or "")
    return [call.seq for call in calls(outputs) if call.tool == tool and pattern.find(compact(call.input))]


def _named(tool: str, input_match: str | None) -> str:
    return f"{tool} matching /{input_match}/" if input_match else tool


def _on_created(
    outputs: Outputs, on: Callable[[list[str]], Answer], wanted: str = "", seeded: bool = False, recorded_as: str = ""
) -> Answer:
    """The list of created files is not saved. Where the verdict turns on a guess, the recorded one is better."""
    sure, unsure = created(outputs, seeded, wanted)
    answer = on(sure)
    if not unsure or on(sorted([*sure, *unsure])).flag == answer.flag:
        return answer
    if (passed := outputs["record"].get("passed", {}).get(recorded_as)) is None:
        raise missing(f"the trace does not show whether the scaffold or the agent's shell made {some(unsure)}")
    return Answer(flag=passed, reason=f"as {RUNNER} recorded, having seen the scaffold's files", recorded_by=RUNNER)
