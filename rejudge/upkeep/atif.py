"""A stored run as a trajectory in Harbor's interchange format, ATIF."""

from collections.abc import Iterator, Mapping
from typing import Any

from rejudge.judges.record.stored import RunReader
from rejudge.upkeep.masked_text import json_value

VERSION = "ATIF-v1.7"
_MESSAGE = ("seq", "agent_id", "timestamp", "message_id", "kind", "role", "text")
_CALL = ("seq", "agent_id", "timestamp", "message_id", "call_id", "tool", "input", "output", "is_error", "result_seq")
_OWN = ("run_id", "experiment", "case_id", "arm", "trial", "attempt", "outcome", "failure_code", "duration_ms")
_SOURCES = {"assistant": "agent", "user": "user"}


def trajectory(run: Mapping[str, Any], reader: RunReader) -> dict[str, Any]:
    """`run` is a row of run_details."""
    by_agent: dict[str | None, list[dict[str, Any]]] = {None: []}
    for event in sorted(_events(reader, run["reading_id"]), key=lambda event: event["seq"]):
        by_agent.setdefault(event["agent_id"], []).append(event)
    agent = _known(name=run["format"], version="unknown", model_name=run["model"], extra=_known(cwd=run["cwd"]) or None)
    subagents = [
        {"schema_version": VERSION, "trajectory_id": id, "agent": agent, "steps": _steps(events, by_agent)}
        for id, events in by_agent.items()
        if id is not None
    ]
    return _known(
        schema_version=VERSION,
        session_id=run["session_id"] or run["run_id"],
        agent=agent,
        steps=_steps(by_agent[None], by_agent),
        subagent_trajectories=subagents or None,
        final_metrics=_totals(run),
        extra={"rejudge": _known(**{name: run[name] for name in _OWN})},
    )


def _events(reader: RunReader, reading_id: str) -> Iterator[dict[str, Any]]:
    for table, columns in (("messages", _MESSAGE), ("tool_calls", _CALL)):
        for row in reader.rows(table, reading_id, columns):
            event = {"kind": "call", "role": "assistant"} | dict(zip(columns, row, strict=True))
            if event["kind"] in ("message", "thinking", "call", "tool_result"):
                yield event


def _steps(events: list[dict[str, Any]], agents: Mapping[str | None, Any]) -> list[dict[str, Any]]:
    """The parts of one reply are one step."""
    steps: list[dict[str, Any]] = []
    before: dict[str, Any] | None = None
    for event in events:
        source = _SOURCES.get(event["role"], "system")
        if not (before and source == steps[-1]["source"] == "agent" and _same_reply(before, event)):
            steps.append(_known(step_id=len(steps) + 1, timestamp=event["timestamp"], source=source, message=""))
        step, before = steps[-1], event
        if event["kind"] == "call":
            _add_call(step, event, agents)
        else:
            part = "reasoning_content" if event["kind"] == "thinking" and source == "agent" else "message"
            step[part] = "\n".join(filter(None, [step.get(part), event["text"]]))
    # The format allows no trajectory without a step.
    return steps or [{"step_id": 1, "source": "system", "message": ""}]


def _same_reply(before: dict[str, Any], event: dict[str, Any]) -> bool:
    if event["message_id"] or before["message_id"]:
        return bool(event["message_id"] == before["message_id"])
    if before["kind"] == "call":
        return bool(event["kind"] == "call" and (before["result_seq"] or 0) > event["seq"])
    return bool(before["kind"] == "thinking" or event["kind"] == "call")


def _add_call(step: dict[str, Any], call: dict[str, Any], agents: Mapping[str | None, Any]) -> None:
    id, given = call["call_id"] or f"call-{call['seq']}", json_value(call["input"])
    arguments = given if isinstance(given, dict) else {"input": given}
    step.setdefault("tool_calls", []).append(
        {"tool_call_id": id, "function_name": call["tool"], "arguments": arguments}
    )
    if call["result_seq"] is not None:
        result = _known(
            source_call_id=id,
            content=call["output"],
            subagent_trajectory_ref=[{"trajectory_id": id}] if id in agents else None,
            extra=_known(is_error=call["is_error"]),
        )
        step.setdefault("observation", {"results": []})["results"].append(result)


def _totals(run: Mapping[str, Any]) -> dict[str, Any]:
    read, written = run["cache_read_tokens"], run["cache_write_tokens"]
    return _known(
        total_prompt_tokens=None if run["input_tokens"] is None else run["input_tokens"] + (read or 0) + (written or 0),
        total_completion_tokens=run["output_tokens"],
        total_cached_tokens=read,
        total_cost_usd=None if run["cost_estimated"] else run["cost_usd"],
        extra=_known(total_cache_creation_input_tokens=written) or None,
    )


def _known(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
