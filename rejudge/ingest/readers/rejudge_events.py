"""rejudge's own event format (docs/event-format.md)."""

from datetime import datetime, timedelta
from typing import Any, get_args

from rejudge.ingest.readers import Reader, Trace
from rejudge.ingest.records import RecordDecoder
from rejudge.ingest.session import Reply, Session, Tokens, total, total_tokens, utc
from rejudge.schemas import event

_TYPES = tuple(shape.__struct_config__.tag for shape in get_args(event.Event))


def _unknown_type(fields: dict[str, Any]) -> str | None:
    name = fields.get("type")
    return name if isinstance(name, str) and name not in _TYPES else None


_DECODER: RecordDecoder[event.Event | str] = RecordDecoder(event.Event, _unknown_type)


def read(trace: Trace) -> list[Session]:
    runs: list[list[event.Event | str]] = []
    for record in trace.records(_DECODER):
        if not runs or (isinstance(record, event.RunStart) and not trace.one_run):
            runs.append([])
        runs[-1].append(record)
    return [_session(records) for records in runs]


def _session(records: list[event.Event | str]) -> Session:
    session = Session(failure_code="killed")
    totals = _Totals()
    for record in records:
        if isinstance(record, str):
            session.add_notice(record, known=False)
            continue
        at = utc(record.timestamp)
        session.started_at = session.started_at or at
        match record:
            case event.RunStart():
                _start(session, record)
                totals.opened(at)
                session.add_event("system", "system", "init", None, at)
            case event.Message():
                session.add_event("message", record.role, record.text, record.agent_id, at)
            case event.Thinking():
                session.add_event("thinking", "assistant", record.text, record.agent_id, at)
            case event.ToolCall():
                session.add_call(str(record.id), record.tool, record.input, record.agent_id, at)
            case event.ToolResult():
                session.add_result(str(record.id), record.output, record.is_error, record.denied, record.agent_id, at)
            case event.ModelCall():
                totals.calls.append(record)
                session.model = session.model or record.model
                model = record.model or session.model
                session.replies.append(Reply(session.last_seq, record.agent_id, None, model, _tokens(record)))
            case event.RunEnd():
                _end(session, record)
                totals.closed(record, at)
                session.add_event("result", "system", record.outcome, None, at)
    session.turns = sum(reply.agent_id is None for reply in session.replies) or None
    session.tokens, session.cost_usd = total_tokens(totals.tokens), total(totals.costs)
    session.duration_ms = total(totals.durations)
    return session


def _start(session: Session, start: event.RunStart) -> None:
    session.failure_code = "killed"
    for name in ("session_id", "case_id", "arm", "trial", "model", "cwd"):
        setattr(session, name, getattr(session, name) or getattr(start, name))


def _end(session: Session, end: event.RunEnd) -> None:
    session.dry_run = end.outcome == "dry_run"
    session.failure_code = end.failure_code or ("crashed" if end.outcome == "operational_failure" else None)
    session.stop_reason = end.stop_reason
    session.final_text = session.final_text if end.final_text is None else end.final_text


def _tokens(usage: event.ModelCall | event.RunEnd) -> Tokens:
    return usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens


class _Totals:
    """Adds up each stretch from a start to an end. A stretch with no end has only part of its usage, so gives none."""

    def __init__(self) -> None:
        self.calls: list[event.ModelCall] = []
        self.tokens: list[Tokens] = []
        self.costs: list[float | None] = []
        self.durations: list[int | None] = []
        self._began: datetime | None = None

    def opened(self, at: datetime | None) -> None:
        self._began = at

    def closed(self, end: event.RunEnd, at: datetime | None) -> None:
        summed = total_tokens([_tokens(call) for call in self.calls])
        uncached, output, read, write = (a if a is not None else b for a, b in zip(_tokens(end), summed, strict=True))
        self.tokens.append((uncached, output, read, write))
        self.costs.append(total(call.cost_usd for call in self.calls) if end.cost_usd is None else end.cost_usd)
        elapsed = (at - self._began) // timedelta(milliseconds=1) if at and self._began else None
        self.durations.append(elapsed if end.duration_ms is None else end.duration_ms)
        self.calls = []


READER = Reader("rejudge", 1, lambda record: record.get("format") == event.FORMAT, read)
