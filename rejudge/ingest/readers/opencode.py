"""OpenCode: what `opencode run --format json` prints, and what `opencode export` writes."""

from datetime import datetime
from typing import Any

import msgspec

from rejudge.ingest.content import text_in
from rejudge.ingest.readers import Kin, Reader, Trace
from rejudge.ingest.records import RecordDecoder
from rejudge.ingest.session import NO_TOKENS, Session, Tokens, total
from rejudge.schemas.event import Count, Dollars

_ASIDES = ("step-start", "step-finish", "snapshot", "patch", "file", "agent", "subtask", "retry", "compaction")


class _Cache(msgspec.Struct, gc=False):
    read: Count | None = None
    write: Count | None = None


class _Usage(msgspec.Struct, gc=False):
    total: Count | None = None
    input: Count | None = None
    output: Count | None = None
    reasoning: Count | None = None
    cache: _Cache = msgspec.field(default_factory=_Cache)

    @property
    def tokens(self) -> Tokens:
        """Versions differ on whether `output` holds the reasoning. Only the total tells."""
        apart = self.total == total([self.input, self.output, self.reasoning, self.cache.read, self.cache.write])
        return self.input, total([self.output, self.reasoning if apart else None]), self.cache.read, self.cache.write


class _Time(msgspec.Struct, gc=False):
    created: Any = None
    start: Any = None
    end: Any = None


class _Metadata(msgspec.Struct, gc=False):
    exit: Any = None
    exitCode: Any = None
    loaded: Any = None


class _State(msgspec.Struct, gc=False):
    status: str = ""
    input: Any = None
    output: Any = None
    error: Any = None
    metadata: _Metadata | None = None
    time: _Time = msgspec.field(default_factory=_Time)


class _Part(msgspec.Struct, gc=False):
    type: str = ""
    text: Any = None
    synthetic: Any = None
    tool: str = ""
    callID: str | None = None
    state: _State | None = None
    reason: str | None = None
    tokens: _Usage | None = None
    cost: Dollars | None = None
    source: Any = None


class _Info(_Part, gc=False):
    """Of a session or a message."""

    id: str | None = None
    parentID: str | None = None
    directory: str | None = None
    role: str = "assistant"
    modelID: str | None = None
    error: Any = None
    time: _Time = msgspec.field(default_factory=_Time)


class _Record(msgspec.Struct, gc=False):
    """A line of the stream, an export, or one of its messages."""

    type: str = ""
    timestamp: Any = None
    sessionID: str | None = None
    part: _Part | None = None
    info: _Info = msgspec.field(default_factory=_Info)
    messages: "list[_Record] | None" = None
    parts: list[_Part] = []


_DECODER: RecordDecoder[_Record] = RecordDecoder(_Record)


def recognises(record: dict[str, Any]) -> bool:
    if "sessionID" in record:
        return "part" in record or record.get("type") == "error"
    messages = record.get("messages")
    return (
        "info" in record
        and isinstance(messages, list)
        and any(isinstance(it, dict) and "parts" in it for it in messages)
    )


def read(trace: Trace) -> list[Session]:
    sessions: dict[str | None, Session] = {}
    mid_step: dict[str | None, bool] = {}
    for record in trace.records(_DECODER):
        own = record.sessionID or record.info.id
        key = next(iter(sessions)) if sessions and (trace.one_run or own is None) else own
        session = sessions.get(key) or sessions.setdefault(key, Session(session_id=key, cwd=record.info.directory))
        if record.messages is None:
            _add_line(session, record)
            if record.type in ("step_start", "step_finish"):
                mid_step[key] = record.type == "step_start"
        for message in record.messages or ():
            _add_message(session, message, None)
    for key, session in sessions.items():
        for child in (one for path in trace.companions for one in trace.records(_DECODER, path)):
            for message in child.messages or ():
                _add_message(session, message, child.info.id or "subagent")
        session.close(trace.damage.cut_short)
        if mid_step.get(key):  # The last step's usage never came, so the sum would be too low.
            session.tokens, session.cost_usd = NO_TOKENS, None
        elif session.cost_usd == 0 and session.model:  # It writes 0 for a model that it has no price for.
            session.cost_usd = None
    return list(sessions.values())


def _add_line(session: Session, line: _Record) -> None:
    at = session.time(line.timestamp)
    if line.part is None:
        session.add_notice(line.type, line.type == "error", None, at)
        session.failure_code = "api_error" if line.type == "error" else session.failure_code
        return
    _add_part(session, line.part, "assistant", None, at)
    if line.type == "step_finish":
        _add_reply(session, line.part, None, None)
    # It sometimes exits after the answer, with no step_finish.
    is_last = line.type == "text" or (line.type == "step_finish" and line.part.reason != "tool-calls")
    session.failure_code = None if is_last else "killed"


def _add_message(session: Session, message: _Record, agent: str | None) -> None:
    info = message.info
    at = session.time(info.time.created)
    if info.role == "assistant":
        for step in [part for part in message.parts if part.type == "step-finish"] or [info]:
            _add_reply(session, step, info.modelID, agent)
        if agent is None:
            session.failure_code = "api_error" if info.error and "Aborted" not in str(info.error) else None
    for part in message.parts:
        _add_part(session, part, "assistant" if info.role == "assistant" else "user", agent, at)


def _add_reply(session: Session, step: _Part, model: str | None, agent: str | None) -> None:
    session.add_reply(step.tokens.tokens if step.tokens else NO_TOKENS, model, agent)
    session.cost_usd = total([session.cost_usd, step.cost])


def _add_part(session: Session, part: _Part, role: str, agent: str | None, at: datetime | None) -> None:
    if part.type == "text":
        session.add_text("message", "system" if part.synthetic else role, part.text, agent, at)
    elif part.type == "reasoning":
        session.add_text("thinking", role, part.text, agent, at)
    elif part.type == "tool" and part.state:
        _add_call(session, part, part.state, agent, at)
    else:
        session.add_notice(part.type, part.type in _ASIDES, agent, at)
        if part.type == "file" and isinstance(part.source, dict) and isinstance(path := part.source.get("path"), str):
            session.add_preload(path, agent)


def _add_call(session: Session, part: _Part, state: _State, agent: str | None, at: datetime | None) -> None:
    earlier = session.calls_by_id.get(part.callID) if part.callID else None
    if earlier is None or (earlier.result_seq and earlier.input != state.input):
        session.add_call(part.callID, part.tool, state.input, agent, session.time(state.time.start) or at)
    if state.status not in ("completed", "error"):
        return
    session.calls_by_id[part.callID].input = state.input
    about, output = state.metadata or _Metadata(), text_in(state.output or state.error)
    failed = state.status == "error" or bool(about.exit or about.exitCode)
    denied = state.status == "error" and ("rejected permission" in output or "rule which prevents you" in output)
    session.add_result(part.callID, output, failed, denied, agent, session.time(state.time.end) or at)
    for path in about.loaded if isinstance(about.loaded, list) else ():
        session.add_preload(str(path), agent)


def _kin(trace: Trace, path: str) -> Kin:
    info = next(trace.records(_DECODER), _Record()).info
    return Kin((info.id or path,), (info.parentID,) if info.parentID else ())


READER = Reader("opencode", 1, recognises, read, _kin, rewritten=True)
