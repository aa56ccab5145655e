"""Graders that load, but do not measure what they seem to."""

import re
from collections.abc import Iterator

from rejudge.errors import JudgeError
from rejudge.suites.plugin_eval.definitions import EvalCase, Grader
from rejudge.suites.plugin_eval.patterns import compiled

NEVER_PASSES = "can never pass"
"""In the warning of each grader that is sure to fail, on which `run` spends nothing."""
Traps = Iterator[tuple[str, str]]
"""The key at fault, and what follows the grader's name."""


def of_grader(grader: Grader, case: EvalCase, has_mocks: bool) -> Traps:
    calls = {"before": grader.before, "after": grader.after} if grader.type == "tool_order" else {}
    if grader.type == "tool_used":
        calls = {"tool": grader.config}
        yield from _of_bounds(grader, case)
    for key, call in calls.items():
        yield from _of_regex("input_match" if key == "tool" else key, call["input_match"] or "", "")
        if call["tool"] == "Task" or not re.fullmatch(r"[\w.-]+", call["tool"]):
            right = "Write Agent" if call["tool"] == "Task" else "Names are compared exactly"
            yield key, f"matches no call: no tool is called as '{call['tool']}'. {right}."
    if grader.type == "tool_order" and grader.before == grader.after:
        yield "after", f"{NEVER_PASSES}: a call cannot come before itself."
    if grader.type == "regex":
        yield from list(_of_regex("pattern", grader.pattern, grader.flags)) or _of_match(grader)
    if grader.type == "file_exists" and re.search(r"^\.?/|/$|\{.*,.*\}|\[.+\]", grader.path):
        yield "path", "takes {a,b}, [ab], a leading ./ and a trailing / as they stand: only *, ** and ? are special."
    if grader.type == "file_exists" and not grader.exists and case.may_be_seeded:
        yield "exists", "sees only files that the run created, so it passes while a file of the scaffold is there."
    if grader.type == "baseline" and grader.baseline_file not in case.references:
        yield "baseline_file", f"{NEVER_PASSES}: {grader.baseline_file} is absent or empty."
    if grader.reads == "mock_calls" and not has_mocks:
        yield "type", f"{NEVER_PASSES}: it reads mock_calls, and the case has no mocks."
    elif grader.reads == "mock_calls" and grader.arm == "both":
        yield "arm", "fails in an arm where no mock is active, whatever it asks. Remove `arm: both`."


def passes_idle_run(grader: Grader) -> bool:
    if grader.type == "regex":
        return grader.match in ("not_contains", "count:0") and not isinstance(grader.target, dict)
    return grader.min == 0 if grader.type == "tool_used" else grader.type == "file_exists" and not grader.exists


def _of_bounds(grader: Grader, case: EvalCase) -> Traps:
    if grader.max is not None and grader.max < grader.min:
        yield "max", f"{NEVER_PASSES}: min is {grader.min}, which is above max. Add `min: {grader.max}`."
    elif grader.min == 0 and grader.max is None:
        yield "min", "can never fail: min is 0 and there is no max. To forbid the tool, add `max: 0`."
    elif grader.tool == "Skill" and grader.max == 0 and grader.arm is None and len(case.with_only) < len(case.graders):
        yield "max", "is not scored when there are two arms, so a skill that fires costs nothing. Add `arm: both`."


def _of_regex(key: str, pattern: str, flags: str) -> Traps:
    try:
        compiled(pattern, flags)
    except JudgeError as error:
        hint = " Write `flags: i` for (?i), and (?<name> for (?P<name>." * bool(re.search(r"\(\?[Pimsx]", pattern))
        yield key, f"{NEVER_PASSES}: {error}.{hint}"
    if anchor := next((one for one in re.findall(r"\\.", pattern) if one in (r"\A", r"\Z", r"\z")), None):
        yield key, f"has {anchor}, which JavaScript reads as the letter {anchor[1]}. Write ^ or $."


def _of_match(grader: Grader) -> Traps:
    has_assertion = re.search(r"(?<!\[)\^|\$|\(\?<?!|\\B", grader.pattern)
    if not has_assertion and not grader.match.startswith("count") and compiled(grader.pattern, grader.flags).find(""):
        yield "pattern", f"can never {'fail' if grader.match == 'contains' else 'pass'}: its pattern matches any text."
    elif grader.target == "trace" and grader.match == "contains":
        yield "target", "also matches skill text, tool output and the list of tools, not only what the agent did."
