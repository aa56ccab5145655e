"""A run's events in the shapes that agent-eval-harness gives its judges, with our `seq` added to each."""

from operator import itemgetter
from typing import Any

from msgspec.json import decode

from rejudge.judges.record.stored import RunReader, StoredRun

_MESSAGE = ("seq", "kind", "role", "agent_id", "text")
_CALL = ("seq", "agent_id", "tool", "input")
_REST_OF_CALL = ("timestamp", "message_id", "call_id", "result_seq", "result_timestamp", "output", "is_error")


def said(reader: RunReader, reading_id: str) -> list[tuple[int, str, str]]:
    """The number, kind and text of the main agent's messages and thoughts."""
    return [
        (seq, kind, text)
        for seq, kind, role, agent_id, text in reader.rows("messages", reading_id, _MESSAGE)
        if text and role == "assistant" and agent_id is None and kind in ("message", "thinking")
    ]


def conversation(reader: RunReader, reading_id: str) -> str:
    return "\n\n".join(text for _, kind, text in said(reader, reading_id) if kind == "message")


def final_text(reader: RunReader, reading_id: str) -> str:
    return next((text or "" for (text,) in reader.rows("readings", reading_id, ("final_text",))), "")


def captured_calls(reader: RunReader, reading_id: str) -> list[dict[str, Any]]:
    calls = reader.rows("tool_calls", reading_id, _CALL)
    captured = {tool for tool in {call[2] for call in calls} if any(part in tool for part in reader.capture.tools)}
    return [
        {"name": tool, "input": decode(input), "seq": seq}
        for seq, agent_id, tool, input in calls
        if agent_id is None and tool in captured
    ]


def events(reader: RunReader, run: StoredRun, reading_id: str) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []

    def add(fields: dict[str, Any], seq: int, agent_id: str | None, at: str | None) -> None:
        fields["timestamp"], fields["seq"] = at, seq
        if agent_id:
            fields["parent_tool_use_id"] = agent_id
        found.append(fields)

    messages = reader.rows("messages", reading_id, (*_MESSAGE, "timestamp", "message_id"))
    for seq, kind, role, agent_id, text, at, message_id in messages:
        if fields := _message_fields(run, kind, role, message_id, text):
            add(fields, seq, agent_id, None if kind == "result" else at)
    for call in reader.rows("tool_calls", reading_id, _CALL + _REST_OF_CALL):
        seq, agent_id, tool, input, at, message_id, call_id, result_seq, result_at, output, is_error = call
        tools = [{"name": tool, "id": call_id, "input": decode(input)}]
        add({"type": "assistant", "text": "", "tools": tools, "_msg_id": message_id}, seq, agent_id, at)
        if result_seq is not None:
            add(_result(call_id, tool, output, is_error), result_seq, agent_id, result_at)
    return sorted(found, key=itemgetter("seq"))


def _message_fields(run: StoredRun, kind: str, role: str, message_id: str | None, text: str) -> dict[str, Any] | None:
    if role == "assistant" and kind == "message":
        return {"type": "assistant", "text": text, "tools": [], "_msg_id": message_id}
    if kind == "thinking":
        return {"type": "assistant", "text": "", "tools": [], "thinking": text, "_msg_id": message_id}
    if kind == "system":
        return {"type": "system", "subtype": text} | ({"model": run.model} if text == "init" else {})
    if kind == "result":
        return {"type": "result", "cost_usd": run.cost_usd, "num_turns": run.turns}
    return _result("", "", text, False) if kind == "tool_result" else None


def _result(call_id: str | None, tool: str, content: str, is_error: bool) -> dict[str, Any]:
    return {"type": "tool_result", "tool_use_id": call_id, "tool_name": tool, "content": content, "is_error": is_error}
