"""What every reader produces: one execution of an agent, in no format's terms."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from rejudge.ingest.content import as_json, text_in
from rejudge.ingest.spill import listing, lookup
from rejudge.schemas.common_tools import looks_failed

Tokens = tuple[int | None, int | None, int | None, int | None]
"""Uncached input, output, cache read and cache write."""
NO_TOKENS: Tokens = (None, None, None, None)
OPEN_REPLIES = 1000
"""In a large trace, only so many of the newest replies can still have their tokens corrected."""
_EPOCH = datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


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
    cwd: str | None = None
    """The directory that it started in, if the trace says."""


def _went_well(call: Call) -> bool:
    """Any other may yet get its result, or turn out to have been denied."""
    return call.is_error is False


class Reply(msgspec.Struct, gc=False):
    """One reply of a model."""

    seq: int
    agent_id: str | None
    message_id: str | None
    model: str | None
    tokens: Tokens
    hour_cache_tokens: int = 0
    """The part of the cache write that is kept for an hour, at a higher price."""
    thought_tokens: int = 0
    """Charged as output, though the format counts them apart from it."""


class Score(NamedTuple):
    """A verdict that the trace carries."""

    judge: str
    status: str
    value: float | None
    data: str | None = None
    reason: str | None = None


def score_of(judge: str, value: Any, reason: str | None = None) -> Score:
    if isinstance(value, bool):
        return Score(judge, "pass" if value else "fail", float(value), None, reason)
    if isinstance(value, int | float) and abs(value) < 1e300:
        return Score(judge, "scored", float(value), None, reason)
    if value is None or isinstance(value, int | float):
        return Score(judge, "missing", None, None, reason or "it recorded no value")
    return Score(judge, "scored", None, as_json(value), reason)


class Session(msgspec.Struct):
    """Readers add events in order, then fill in what the trace says of the whole."""

    session_id: str | None = None
    case_id: str | None = None
    arm: str | None = None
    trial: int | None = None
    model: str | None = None
    cwd: str | None = None
    project: str | None = None
    """Only where the trace names it. Otherwise it is told from `cwd`."""
    branch: str | None = None
    worktrees: list[str] = []
    """Other checkouts of the project that the agent worked in."""
    mcp_servers: list[str] | None = None
    skills: list[str] | None = None
    """With `mcp_servers`, what the agent was offered."""
    dry_run: bool = False
    records_tools: bool = True
    """False if the trace would not show a tool call, so that their absence proves nothing."""
    failure_code: str | None = None
    stop_reason: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    duration_ms: int | None = None
    turns: int | None = None
    tokens: Tokens = NO_TOKENS
    thought_tokens: int = 0
    """As in a `Reply`, for a trace that has only totals."""
    cost_usd: float | None = None
    final_text: str | None = None

    last_seq: int = 0
    messages: list[tuple[int, str, str, str | None, datetime | None, str | None, str]] = msgspec.field(
        default_factory=listing
    )
    calls: list[Call] = msgspec.field(default_factory=lambda: listing(settled=_went_well))
    calls_by_id: dict[str | None, Call] = msgspec.field(default_factory=lambda: lookup(settled=_went_well))
    replies: list[Reply] = msgspec.field(default_factory=lambda: listing(keep=OPEN_REPLIES))
    preloads: list[tuple[int, str | None, str]] = []
    skill_uses: list[tuple[int, str | None, str, str]] = []
    """Those that are no tool call."""
    scores: list[Score] = []
    unknown_records: int = 0

    def time(self, moment: Any) -> datetime | None:
        """A record's time, which also widens the session's span."""
        if moment is None or (at := utc(moment)) is None:
            return None
        if self.ended_at is None or at > self.ended_at:
            self.ended_at = at
        if self.started_at is None or at < self.started_at:
            self.started_at = at
        return at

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

    def add_text(
        self, kind: str, role: str, content: Any, agent_id: str | None = None, timestamp: datetime | None = None
    ) -> None:
        """An event, if `content` says anything."""
        if content and (text := text_in(content)):
            self.add_event(kind, role, text, agent_id, timestamp)

    def add_notice(self, name: str, known: bool, agent_id: str | None = None, at: datetime | None = None) -> None:
        """A record that is no part of the conversation, by the name of its type."""
        self.add_event("system" if known else "other", "system", name, agent_id, at)
        self.unknown_records += not known

    def add_reply(
        self,
        tokens: Tokens,
        model: str | None = None,
        agent_id: str | None = None,
        message_id: str | None = None,
        thought_tokens: int = 0,
    ) -> None:
        if agent_id is None:
            self.model = self.model or model
        self.replies.append(
            Reply(self.last_seq + 1, agent_id, message_id, model or self.model, tokens, 0, thought_tokens)
        )

    def add_preload(self, path: str, agent_id: str | None = None) -> None:
        """The last event put this file before the model, unasked."""
        self.preloads.append((self.last_seq, agent_id, path))

    def add_skill_use(self, skill: str, via: str, agent_id: str | None = None) -> None:
        self.skill_uses.append((self.last_seq, agent_id, skill, via))

    def add_call(
        self,
        call_id: str | None,
        tool: str,
        input: Any,
        agent_id: str | None,
        timestamp: datetime | None,
        message_id: str | None = None,
        cwd: str | None = None,
    ) -> None:
        self.last_seq += 1
        call = Call(self.last_seq, agent_id, timestamp, message_id, call_id, tool, input, cwd=cwd)
        self.calls.append(call)
        self.calls_by_id[call_id] = call

    def add_result(
        self,
        call_id: str | None,
        output: str,
        is_error: bool | None,
        denied: bool,
        agent_id: str | None,
        timestamp: datetime | None,
    ) -> None:
        """Pair a result with the latest call of its id. A second copy of a result is dropped.

        `is_error` is None where the format does not say, and is then told from the output.
        """
        call = self.calls_by_id.get(call_id)
        if call is None:
            self.add_event("tool_result", "tool", output, agent_id, timestamp)
        elif call.result_seq is None:
            self.last_seq += 1
            is_error = looks_failed(call.tool, output) if is_error is None else is_error
            call.output, call.is_error, call.denied = output, is_error or denied, call.denied or denied
            call.result_seq, call.result_timestamp = self.last_seq, timestamp

    def close(self, cut_short: bool = False) -> "Session":
        """Work out from the events whatever the trace does not state of the whole."""
        if cut_short and self.failure_code == "killed":
            self.failure_code = "truncated"
        if self.tokens == NO_TOKENS:
            self.tokens = total_tokens([reply.tokens for reply in self.replies])
        if self.turns is None:
            self.turns = [reply.agent_id for reply in self.replies].count(None) or None
        if self.duration_ms is None and self.started_at and self.ended_at and self.ended_at > self.started_at:
            self.duration_ms = (self.ended_at - self.started_at) // _MILLISECOND
        if self.model is None:
            self.model = next((reply.model for reply in self.replies if reply.model), None)
        if not (self.replies or self.calls or self.final_text or self.failure_code):
            self.failure_code = "empty_trace"
        return self


def utc(moment: Any) -> datetime | None:
    """A time as the store keeps it: UTC, with no zone attached. None for anything that is not a time."""
    try:
        if type(moment) is str:
            # Nearly every time ends so, and converting a zone costs more than parsing.
            moment = datetime.fromisoformat(moment.removesuffix("Z"))
        elif type(moment) in (int, float):
            per_second = next((unit for unit in (10**9, 10**6, 10**3) if moment > unit * 10**8), 1)
            return _EPOCH + timedelta(microseconds=moment * 10**6 // per_second)
        at: datetime = moment
        return _EPOCH + (at - _EPOCH_IN_UTC) if at.tzinfo else at
    except (AttributeError, ValueError, OverflowError):
        return None


def with_cache_inside(input: int | None, output: int | None, read: int | None, write: int | None = None) -> Tokens:
    """From a format whose input count includes the cache. A count too small to include it stands."""
    cached = (read or 0) + (write or 0)
    return (input - cached if input is not None and input >= cached else input), output, read, write


def total(values: Any) -> Any:
    """The sum of the values that are known, or None if none is."""
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def total_tokens(parts: list[Tokens]) -> Tokens:
    uncached, output, cache_read, cache_write = NO_TOKENS
    for a, b, c, d in parts:
        uncached = uncached if a is None else (uncached or 0) + a
        output = output if b is None else (output or 0) + b
        cache_read = cache_read if c is None else (cache_read or 0) + c
        cache_write = cache_write if d is None else (cache_write or 0) + d
    return uncached, output, cache_read, cache_write
