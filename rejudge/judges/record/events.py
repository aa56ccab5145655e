"""A run's events in the shapes that agent-eval-harness gives its judges, with our `seq` added to each."""

from operator import itemgetter
from typing import Any

import msgspec

from rejudge.judges.record.stored import RunReader, StoredRun

_MESSAGE = ("seq", "kind", "role", "agent_id", "timestamp", "message_id", "text")
_CALL = ("seq", "agent_id", "timestamp", "message_id", "call_id", "tool", "input")
_RESULT = ("result_seq", "agent_id", "result_timestamp", "call_id", "tool", "output", "is_error")


def said(reader: RunReader, reading_id: str) -> list[tuple[int, str, str]]:
    """The number, kind and text of the main agent's messages and thoughts."""
    rows = reader.rows("messages", reading_id, _MESSAGE)
    return [
        (seq, kind, text)
        for seq, kind, role, agent_id, _, _, text in rows
        if text and role == "assistant" and agent_id is None and kind in ("message", "thinking")
    ]


def conversation(reader: RunReader, reading_id: str) -> str:
    return "\n\n".join(text for _, kind, text in said(reader, reading_id) if kind == "message")


def final_text(reader: RunReader, reading_id: str) -> str:
    return next((text or "" for (text,) in reader.rows("readings", reading_id, ("final_text",))), "")


def captured_calls(reader: RunReader, reading_id: str) -> list[dict[str, Any]]:
    return [
        {"name": tool, "input": msgspec.json.decode(input), "seq": seq}
        for seq, agent_id, _, _, _, tool, input in reader.rows("tool_calls", reading_id, _CALL)
        if agent_id is None and any(part in tool for part in reader.capture.tools)
    ]


def events(reader: RunReader, run: StoredRun, reading_id: str) -> list[dict[str, Any]]:
    found = []
    for seq, kind, role, agent_id, at, message_id, text in reader.rows("messages", reading_id, _MESSAGE):
        if fields := _message_fields(run, kind, role, message_id, text):
            found.append(_event(fields, seq, agent_id, None if kind == "result" else at))
    for seq, agent_id, at, message_id, call_id, tool, input in reader.rows("tool_calls", reading_id, _CALL):
        tools = [{"name": tool, "id": call_id, "input": msgspec.json.decode(input)}]
        found.append(
            _event({"type": "assistant", "text": "", "tools": tools, "_msg_id": message_id}, seq, agent_id, at)
        )
    for seq, agent_id, at, call_id, tool, output, is_error in reader.rows("tool_calls", reading_id, _RESULT):
        if seq is not None:
            found.append(_event(_result(call_id, tool, output, is_error), seq, agent_id, at))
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


def _event(fields: dict[str, Any], seq: int, agent_id: str | None, at: str | None) -> dict[str, Any]:
    fields["timestamp"] = at
    fields["seq"] = seq
    if agent_id:
        fields["parent_tool_use_id"] = agent_id
    return fields
