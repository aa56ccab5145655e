"""A saved session: one document, or from 0.39 a log of changes to one."""

import re
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import islice, repeat
from typing import Any

from rejudge.ingest.content import by_time, text_in
from rejudge.ingest.readers import Trace
from rejudge.ingest.readers.gemini.shapes import DECODER, Record, ToolCall, Usage
from rejudge.ingest.session import Call, Session, with_cache_inside
from rejudge.schemas.common_tools import looks_failed, path_in

_LOADED = re.compile(r"^(?:Content from @(.{1,1024}):|--- Context from: (.{1,1024}) ---)$", re.MULTILINE)
_ABSOLUTE = re.compile(r"(?:[A-Za-z]:\\|/)[^\s\"']{1,400}")
_POSIX = re.compile(r"/[^\s\"']{1,400}")  # Many times quicker to search for.
_WORKSPACE = re.compile(r"^  - (.+)$", re.MULTILINE)
_CONTEXT = "<session_context>"
_NO_USAGE = Usage()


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
    own_from = [one.id for one in messages].index(trace.copied_until) + 1 if trace.copied_until else 0
    agents: list[Iterable[tuple[str | None, Record]]] = [zip(repeat(None), messages[own_from:])]
    for path in trace.companions:
        child, said = replayed(trace.records(DECODER, path))
        agents.append([(child.session or path, message) for message in said])
    session = Session(session_id=header.session)
    for agent, message in by_time(agents, lambda pair: pair[1].timestamp):
        _add_message(session, message, agent)
    if header.project_hash:
        session.cwd = _root(_paths(messages, session.calls, messages[:own_from]), header.project_hash)
    return [session.close()]


def _add_message(session: Session, message: Record, agent: str | None) -> None:
    at, content = session.time(message.timestamp), message.content or message.parts
    if message.type == "user":
        # Newer versions repeat each call's result as the user's.
        if isinstance(content, list):
            content = [part for part in content if not (isinstance(part, dict) and "functionResponse" in part)]
        text = text_in(content)
        session.add_text("message", "system" if text.startswith(_CONTEXT) else "user", text, agent, at)
        for mentioned, loaded in _LOADED.findall(text) if " from @" in text or " from: " in text else ():
            session.add_preload(mentioned or loaded, agent)
    elif message.type in ("gemini", "model"):
        used = message.tokens or _NO_USAGE
        tokens = with_cache_inside(used.input, used.output, used.cached)
        session.add_reply(tokens, message.model, agent, message.id, used.thoughts or 0)
        if message.thoughts:
            session.add_text("thinking", "assistant", [it.description for it in message.thoughts], agent, at)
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
    try:
        said = part["functionResponse"]["response"]
    except (TypeError, KeyError):
        return part
    return said.get("output", said.get("error", said)) if isinstance(said, dict) else said


def _root(paths: Iterable[str], project_hash: str) -> str | None:
    """The file names its project only by the hash of its path, which some folder in it is likely to have."""
    tried = {""}
    for folder in filter(_ABSOLUTE.match, islice(paths, 100)):
        while folder not in tried:
            if sha256(folder.encode()).hexdigest() == project_hash:
                return folder
            tried.add(folder)
            folder = folder[: max(folder.rfind("/"), folder.rfind("\\"), 0)]
    return None


def _paths(messages: list[Record], calls: Iterable[Call], copied: list[Record]) -> Iterator[str]:
    if messages and (context := text_in(messages[0].content)).startswith(_CONTEXT):
        yield from _WORKSPACE.findall(context, 0, 2000)
    earlier: list[tuple[Any, str | None]] = [
        (call.args, _output(call)) for message in copied for call in message.tool_calls or ()
    ]
    for input, output in earlier + [(call.input, call.output) for call in calls]:
        if isinstance(input, dict) and isinstance(given := path_in(input), str):
            yield given[:400]
        start = (output or "")[:500]
        yield from (_ABSOLUTE if ":\\" in start else _POSIX).findall(start)[:3]
