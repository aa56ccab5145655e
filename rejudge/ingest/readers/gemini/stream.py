"""The stream that Gemini CLI prints."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from rejudge.ingest.chat import error_text
from rejudge.ingest.content import text_in
from rejudge.ingest.readers import Trace
from rejudge.ingest.readers.gemini.shapes import Record
from rejudge.ingest.session import Session, total_tokens, with_cache_inside


def read_stream(records: Iterable[Record], trace: Trace) -> list[Session]:
    sessions: list[Session] = []
    for record in _joined(records):
        if not sessions or (
            record.type == "init" and record.session_id != sessions[-1].session_id and not trace.one_run
        ):
            sessions.append(Session(session_id=record.session_id, model=record.model))
        _add(sessions[-1], record)
    return [session.close(trace.damage.cut_short and session is sessions[-1]) for session in sessions]


def _joined(records: Iterable[Record]) -> Iterator[Record]:
    """A reply comes in pieces."""
    for is_piece, alike in groupby(records, lambda record: bool(record.delta)):
        if is_piece:
            pieces = list(alike)
            pieces[0].content = "".join(text_in(piece.content) for piece in pieces)
            yield pieces[0]
        else:
            yield from alike


def _add(session: Session, record: Record) -> None:
    at = session.time(record.timestamp)
    if record.type in ("init", "message", "tool_use"):
        session.failure_code = "killed"
    if record.type == "message":
        session.add_text("message", "user" if record.role == "user" else "assistant", record.content, None, at)
    elif record.type == "tool_use":
        session.add_call(record.tool_id, record.tool_name or "", record.parameters, None, at)
    elif record.type == "tool_result":
        output = text_in(record.output) or error_text(record.error)
        session.add_result(record.tool_id, output, record.status == "error", False, None, at)
    elif record.type == "result":
        _end(session, record)
        session.add_event("result", "system", record.status or "result", None, at)
    else:
        session.add_notice(record.type, record.type in ("init", "error"), None, at)
        if record.type == "error" and record.severity != "warning":
            session.failure_code = "api_error"


def _end(session: Session, result: Record) -> None:
    if "TurnLimited" in str(result.error):
        session.stop_reason = "max_turns"
    session.failure_code = "api_error" if result.status == "error" and not session.stop_reason else None
    if stats := result.stats:
        session.thought_tokens += max(
            0, (stats.total_tokens or 0) - (stats.input_tokens or 0) - (stats.output_tokens or 0)
        )
        used = with_cache_inside(stats.input_tokens, stats.output_tokens, stats.cached)
        session.tokens = total_tokens([session.tokens, used])
