"""The texts that a prompt can show of a run and its case. Events carry their number, for a verdict to cite."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from rejudge.judges.record.outputs import Outputs
from rejudge.masking import masked
from rejudge.schemas.common_tools import common_name, paths_in
from rejudge.yaml_file import as_json

_DETAILS = ("file_path", "command", "pattern", "url", "skill", "description", "path")
DETAIL_CHARACTERS = 200


def conversation(outputs: Outputs, thinking: bool = False) -> str:
    return "\n\n".join(
        f"[#{seq}] {'[thinking] ' * (kind == 'thinking')}{text}"
        for seq, kind, text in outputs.said()
        if kind == "message" or thinking
    )


def _calls(outputs: Outputs) -> Iterator[tuple[dict[str, Any], str, dict[str, Any], bool]]:
    failed = {event["tool_use_id"] for event in outputs["events"] if event.get("is_error")}
    for event in outputs["events"]:
        for call in event.get("tools", ()):
            yield event, call["name"], call["input"] if isinstance(call["input"], dict) else {}, call["id"] in failed


def tool_trace(outputs: Outputs) -> str:
    lines = []
    for event, tool, input, failed in _calls(outputs):
        detail = " ".join(str(next((input[key] for key in _DETAILS if input.get(key)), as_json(input))).split())
        # Masked before it is cut, since half a secret would not be known for one.
        if len(detail) > DETAIL_CHARACTERS and len(detail := masked(detail)) > DETAIL_CHARACTERS:
            detail = f"{detail[:DETAIL_CHARACTERS]} [and {len(detail) - DETAIL_CHARACTERS} more characters]"
        who = "[subagent] " * ("parent_tool_use_id" in event)
        lines.append(f"[#{event['seq']}] {who}{tool}: {detail}{' (failed)' * failed}")
    return "\n".join(lines)


def evidence(outputs: Outputs) -> str:
    if not outputs.last_seq:
        return ""
    made = [(tool, input) for _, tool, input, failed in _calls(outputs) if not failed]
    calls = [call for tool, input in made for call in _in_common_terms(tool, input)]

    def distinct(tools: tuple[str, ...], key: str, shorten: Callable[[str], str] = posixpath.basename) -> str:
        return ", ".join(dict.fromkeys(shorten(str(input.get(key))) for tool, input in calls if tool in tools))

    words = (word for tool, input in calls if tool == "Bash" for word in str(input.get("command")).split())
    facts = {
        "Turns": outputs.get("num_turns"),
        "Cost in dollars": outputs.get("cost_usd"),
        "Successful calls": ", ".join(f"{tool} {n}" for tool, n in Counter(tool for tool, _ in made).most_common()),
        "Skills": distinct(("Skill",), "skill", str),
        "Scripts run": ", ".join(dict.fromkeys(word for word in words if word.endswith((".py", ".sh", ".js")))),
        "Files read": distinct(("Read",), "file_path"),
        "Files written": distinct(("Write", "Edit", "MultiEdit"), "file_path"),
    }
    return "\n".join(f"{name}: {'unknown' if value is None else value or 'none'}" for name, value in facts.items())


def _in_common_terms(tool: str, input: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    if tool[:1].isupper():  # Claude Code's own.
        return [(tool, input)]
    name = common_name(tool, input)
    if name in ("Read", "Write", "Edit"):
        return [(name, {"file_path": path}) for path in paths_in(input)]
    return [(name, {"command": input.get("command") or input.get("cmd"), "skill": input.get("name")})]


def files(contents: dict[str, Any], fenced: Callable[[str], str]) -> str:
    texts = ((path, "(a binary file)" if isinstance(text, dict) else text) for path, text in sorted(contents.items()))
    return fenced("\n\n".join(f"### {path}\n\n{text}" for path, text in texts))


def annotations(outputs: Outputs) -> str:
    entries = sorted(outputs["annotations"].items(), key=lambda entry: str(entry[0]))
    named = ((key, outputs.get(f"annotation_{key}_content")) for key, _ in entries)
    lines = "\n".join(f"- **{key}**: {value}" for key, value in entries)
    return "\n\n".join([lines, *(f"### {key}\n\n{text}" for key, text in named if text is not None)])


OF_RUN: dict[str, Callable[[Outputs], str]] = {
    "conversation": conversation,
    "reasoning": lambda outputs: conversation(outputs, thinking=True),
    "final_text": lambda outputs: str(outputs["final_text"]),
    "tool_trace": tool_trace,
    "evidence": evidence,
}
OF_CASE: dict[str, Callable[[Outputs], str]] = {
    "inputs": lambda outputs: str(outputs["inputs"]),
    "annotations_text": annotations,
}
