"""What every reader produces: one execution of an agent, in no format's terms."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec

Tokens = tuple[int | None, int | None, int | None, int | None]
"""Uncached input, output, cache read and cache write."""
NO_TOKENS: Tokens = (None, None, None, None)


class Call(msgspec.Struct, gc=False):
    """A tool call with its result. `output` and `is_error` stay None if no result came."""

    seq: int
    agent_id: str | None
    timestamp: datetime | None
    message_id: str | None
    call_id: str | None
    tool: str
    input: Any
    output: str | None = None
    is_error: bool | None = None
    denied: bool = False
    result_seq: int | None = None
    result_timestamp: datetime | None = None


class Reply(msgspec.Struct, gc=False):
    """One reply of a model."""

    seq: int
    agent_id: str | None
    message_id: str | None
    model: str | None
    tokens: Tokens


@dataclass(slots=True)
class Session:
    """Readers add events in order, then fill in what the trace says of the whole."""

    session_id: str | None = None
    case_id: str | None = None
    arm: str | None = None
    trial: int | None = None
    model: str | None = None
    cwd: str | None = None
    dry_run: bool = False
    records_tools: bool = True
    """False if the trace would not show a tool call, so that their absence proves nothing."""
    failure_code: str | None = None
    stop_reason: str | None = None
    started_at: datetime | None = None
    duration_ms: int | None = None
    turns: int | None = None
    tokens: Tokens = NO_TOKENS
    cost_usd: float | None = None
    final_text: str | None = None

    last_seq: int = 0
    messages: list[tuple[int, str, str, str | None, datetime | None, str | None, str]] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    calls_by_id: dict[str | None, Call] = field(default_factory=dict)
    replies: list[Reply] = field(default_factory=list)

    def add_event(
        self,
        kind: str,
        role: str,
        text: str,
        agent_id: str | None = None,
        timestamp: datetime | None = None,
        message_id: str | None = None,
    ) -> None:
        self.last_seq += 1
        self.messages.append((self.last_seq, kind, role, agent_id, timestamp, message_id, text))
        if kind == "message" and role == "assistant" and agent_id is None and text:
            self.final_text = text

    def add_call(
        self,
        call_id: str | None,
        tool: str,
        input: Any,
        agent_id: str | None,
        timestamp: datetime | None,
        message_id: str | None = None,
    ) -> None:
        self.last_seq += 1
        call = Call(self.last_seq, agent_id, timestamp, message_id, call_id, tool, input)
        self.calls.append(call)
        self.calls_by_id[call_id] = call

    def add_result(
        self,
        call_id: str | None,
        output: str,
        is_error: bool,
        denied: bool,
        agent_id: str | None,
        timestamp: datetime | None,
    ) -> None:
        """Pair a result with the latest call of its id. A second copy of a result is dropped."""
        call = self.calls_by_id.get(call_id)
        if call is None:
            self.add_event("tool_result", "tool", output, agent_id, timestamp)
        elif call.result_seq is None:
            self.last_seq += 1
            call.output, call.is_error, call.denied = output, is_error or denied, call.denied or denied
            call.result_seq, call.result_timestamp = self.last_seq, timestamp


def utc(moment: Any) -> datetime | None:
    """A time as the store keeps it: UTC, with no zone attached. None for anything that is not a time."""
    try:
        if isinstance(moment, str) and moment[-1:] == "Z":
            moment = moment[:-1]  # Nearly every time is so, and converting a zone costs more than parsing.
        parsed = moment if isinstance(moment, datetime) else datetime.fromisoformat(moment)
        return parsed.astimezone(UTC).replace(tzinfo=None) if parsed.tzinfo else parsed
    except (TypeError, ValueError, OverflowError):
        return None


def total(values: Any) -> Any:
    """The sum of the values that are known, or None if none is."""
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def total_tokens(parts: list[Tokens]) -> Tokens:
    uncached, output, cache_read, cache_write = (total(part[index] for part in parts) for index in range(4))
    return uncached, output, cache_read, cache_write
