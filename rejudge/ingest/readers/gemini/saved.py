"""A saved session: one document, or from 0.39 a log of changes to one."""

import re
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import islice
from typing import Any

from rejudge.ingest.content import by_time, text_in
from rejudge.ingest.readers import Trace
from rejudge.ingest.readers.gemini.shapes import DECODER, Record, ToolCall, Usage
from rejudge.ingest.session import Session, total, with_cache_inside
from rejudge.schemas.common_tools import looks_failed, path_in

_LOADED = re.compile(r"^(?:Content from @(.{1,1024}):|--- Context from: (.{1,1024}) ---)$", re.MULTILINE)
_ABSOLUTE = re.compile(r"(?:[A-Za-z]:\\|/)[^\s\"']{1,400}")
_WORKSPACE = re.compile(r"^  - (.+)$", re.MULTILINE)
_SEPARATOR = re.compile(r"[/\\]|$")


def replayed(records: Iterable[Record]) -> tuple[Record, list[Record]]:
    """The header, and each message as last written. What was rewound still happened, so it stays, before a mark."""
    header = Record()
    messages: dict[str | int, Record] = {}
    for record in records:
        header = record if record.session and not header.session else header
        if record.rewind_to:
            record.type = "rewind"
        for message in [record] if record.type else (record.changes or record).messages or ():
            messages[message.id or len(messages)] = message
    return header, list(messages.values())


def read_saved(records: Iterable[Record], trace: Trace) -> list[Session]:
    header, messages = replayed(records)
    own_from = next((index + 1 for index, one in enumerate(messages) if one.id == trace.copied_until is not None), 0)
    agents: list[list[tuple[str | None, Record]]] = [[(None, message) for message in messages[own_from:]]]
    for path in trace.companions:
        child, said = replayed(trace.records(DECODER, path))
        agents.append([(child.session or path, message) for message in said])
    session = Session(session_id=header.session)
    for agent, message in by_time(agents, lambda pair: pair[1].timestamp):
        _add_message(session, message, agent)
    session.cwd = _root(messages, header.project_hash)
    return [session.close()]


def _add_message(session: Session, message: Record, agent: str | None) -> None:
    at, content = session.time(message.timestamp), message.content or message.parts
    if message.type == "user":
        # Newer versions repeat each call's result as the user's.
        parts = content if isinstance(content, list) else [content]
        text = text_in([part for part in parts if not (isinstance(part, dict) and "functionResponse" in part)])
        session.add_text("message", "system" if text.startswith("<session_context>") else "user", text, agent, at)
        for mentioned, loaded in _LOADED.findall(text):
            session.add_preload(mentioned or loaded, agent)
    elif message.type in ("gemini", "model"):
        used = message.tokens or Usage()
        tokens = with_cache_inside(used.input, total([used.output, used.thoughts]), used.cached)
        session.add_reply(tokens, message.model, agent, message.id)
        session.add_text("thinking", "assistant", [it.description for it in message.thoughts or ()], agent, at)
        session.add_text("message", "assistant", content, agent, at)
        for call in message.tool_calls or ():
            session.add_call(call.id, call.name, call.args, agent, at, message.id)
            _add_result(session, call, agent)
    else:
        session.add_notice(message.type, message.type in ("info", "warning", "error", "rewind"), agent, at)
    if agent is None and message.type in ("gemini", "error"):
        session.failure_code = "api_error" if message.type == "error" and "API Error" in text_in(content) else None


def _add_result(session: Session, call: ToolCall, agent: str | None) -> None:
    if call.result is None and call.status not in ("success", "error", "cancelled"):
        return
    output = _output(call)
    failed = call.status == "error" or (call.name == "run_shell_command" and looks_failed(call.name, output))
    session.add_result(call.id, output, failed, call.status == "cancelled", agent, session.time(call.timestamp))


def _output(call: ToolCall) -> str:
    return text_in([*map(_response, call.result)] if isinstance(call.result, list) else call.result)


def _response(part: Any) -> Any:
    match part:
        case {"functionResponse": {"response": {"output": said} | {"error": said} | said}}:
            return said
    return part


def _root(messages: list[Record], project_hash: str | None) -> str | None:
    """The file names its project only by the hash of its path, which some folder in it is likely to have."""
    for path in filter(_ABSOLUTE.match, islice(_paths(messages), 100 if project_hash else 0)):
        for folder in (path[: end.start()] for end in _SEPARATOR.finditer(path)):
            if sha256(folder.encode()).hexdigest() == project_hash:
                return folder
    return None


def _paths(messages: list[Record]) -> Iterator[str]:
    yield from _WORKSPACE.findall(text_in(messages[0].content), 0, 2000) if messages else ()
    for call in (call for message in messages for call in message.tool_calls or ()):
        if isinstance(call.args, dict) and isinstance(given := path_in(call.args), str):
            yield given[:400]
        yield from _ABSOLUTE.findall(_output(call), 0, 500)[:3]
