"""What a grader's `target` or `focus` selects from a run."""

import json
import posixpath
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, NamedTuple, TypeVar

from rejudge.judges.record.outputs import Outputs
from rejudge.schemas.verdict import Answer

Returned = TypeVar("Returned")
_NOT_STORED = {".git", ".venv", "__pycache__", "node_modules"}
_WRITERS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
_SHELLS = ("Bash", "PowerShell")


class Decided(Exception):
    """The evidence is not there, which is itself the answer."""


class Call(NamedTuple):
    seq: int
    tool: str
    input: Any
    output: str | None
    """None unless it succeeded."""


def missing(reason: str) -> Decided:
    return Decided(Answer("missing", reason=reason))


def grader(function: Callable[..., Returned]) -> Callable[..., Returned | Answer]:
    @wraps(function)
    def graded(outputs: Outputs, revision: int, **config: Any) -> Returned | Answer:
        if not outputs.last_seq:
            return Answer("missing", reason="the run has no trace, and its result has no verdict of this grader")
        try:
            return function(outputs, **config)
        except Decided as decided:
            answer: Answer = decided.args[0]
            return answer

    return graded


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def calls(outputs: Outputs) -> list[Call]:
    """Every attempt, a subagent's or a refused one included."""
    events = outputs["events"]
    returned = {one["tool_use_id"]: one["content"] for one in events if one.get("is_error") is False}
    return [
        Call(event["seq"], call["name"], call["input"], returned.get(call["id"]))
        for event in events
        for call in event.get("tools", ())
    ]


def text_of(outputs: Outputs, source: Any) -> tuple[str, list[int] | None]:
    """With the events that it comes from, where they are few."""
    if isinstance(source, dict):
        return file_of(outputs, source["path"]).decode(errors="replace"), None
    if source == "trace":
        return (outputs.raw_file(outputs.paths("trace")[0]) or b"").decode("utf-8-sig", "replace").rstrip("\n"), None
    if source == "mock_calls":
        return "\n".join(map(compact, _mock_calls(outputs))), None
    said = [event for event in outputs["events"] if event["type"] == "assistant" and event["text"]]
    return (said[-1]["text"], [said[-1]["seq"]]) if said else ("", None)


def file_of(outputs: Outputs, path: str) -> bytes:
    if (path := posixpath.normpath(path)) not in workspace(outputs, path):
        raise Decided(Answer(flag=False, reason=f"{path} does not exist"))
    return outputs.raw_file(path) or b""


def workspace(outputs: Outputs, wanted: str = "") -> list[str]:
    state = outputs["record"].get("workspace")
    if state == "sealed":
        raise missing(
            "its workspace is sealed: chmod 700 its claude-eval folder and the `sealed` in it, and score again"
        )
    if state == "absent" and any(call.tool in _WRITERS and call.output is not None for call in calls(outputs)):
        raise missing("the run wrote files, but its workspace was not kept")
    if folders := _NOT_STORED.intersection(wanted.split("/")):
        raise missing(f"files under {min(folders)} are not stored")
    return outputs.paths("output")


def created(outputs: Outputs, seeded: bool, wanted: str = "") -> tuple[list[str], list[str]]:
    """The files that the run surely created, and those that either a scaffold or the run's shell did."""
    paths = workspace(outputs, wanted)
    if "created" in outputs["record"]:  # Our own runner looks before and after.
        return sorted(set(paths).intersection(outputs["record"]["created"])), []
    if not seeded:
        return paths, []
    is_new: dict[str, bool] = {}
    ran_shell = False
    for call in calls(outputs):
        ran_shell |= call.tool in _SHELLS
        named = call.input.get("file_path") if isinstance(call.input, dict) else None
        if isinstance(named, str) and call.output is not None:
            path = posixpath.normpath(named.split("/home/cwd/", 1)[-1])
            made = call.tool in _WRITERS and (
                call.output.startswith("File created") or call.input.get("old_string") == ""
            )
            if made or not ran_shell:
                is_new.setdefault(path, made)
    return [path for path in paths if is_new.get(path)], [path for path in paths if ran_shell and path not in is_new]


def _mock_calls(outputs: Outputs) -> Iterator[dict[str, Any]]:
    log = next((path for path in outputs.paths("record") if path.endswith("mock-calls.jsonl")), None)
    if log is None:
        if (outputs["record"].get("mocks") or {}).get("servers"):
            raise missing("its mock-calls.jsonl was not kept")
        raise Decided(Answer(flag=False, reason="no mock was active"))
    names = [call.tool for call in calls(outputs) if call.tool.startswith("mcp__")]
    for line in (outputs.raw_file(log) or b"").splitlines():
        if line.strip() and "tool" in (entry := json.loads(line)):
            # The log has short names. The trace has them as the agent called them.
            short = f"_{entry['server']}__{entry['tool']}"
            tool = next((name for name in names if name.endswith(short)), f"mcp_{short}")
            failed = {"isError": True} if entry.get("verdict") == "tool_error" else {}
            call = {"tool": tool, "input": entry.get("input"), "output": entry.get("output")}
            yield call | failed | {"verdict": entry.get("verdict")}
