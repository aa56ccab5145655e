"""Claude Code's `--output-format stream-json`, as lines or as one array."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from rejudge.ingest.content import text_in
from rejudge.ingest.readers import Reader, Trace
from rejudge.ingest.readers.claude_stream.ending import apply_ending, apply_totals
from rejudge.ingest.readers.claude_stream.shapes import DECODER, Message, Record
from rejudge.ingest.readers.claude_stream.subagents import with_subagents
from rejudge.ingest.session import NO_TOKENS, OPEN_REPLIES, Reply, Session, utc
from rejudge.ingest.spill import listing, lookup

# The result record lists refusals, but a killed run has none, and some refusals never reach that list.
_REFUSAL = re.compile(
    r"(?:<tool_use_error>)?(?:File is in a directory that is denied|Permission to (?:use|read) (?s:.{0,4000}?)denied"
    r"|Claude requested permissions|The user doesn't want to proceed|Hook \S+ denied)"
)
_ASIDES = (
    "rate_limit_event",
    "control_request",
    "control_response",
    "tool_progress",
    "tool_use_summary",
    "auth_status",
)


def recognises(record: dict[str, Any]) -> bool:
    kind = record.get("type")
    if "sessionId" in record:  # An on-disk transcript, which has no end marker and no totals.
        return False
    if kind in ("user", "assistant"):
        return isinstance(message := record.get("message"), dict) and "content" in message
    if kind == "system":
        return "subtype" in record and ("session_id" in record or "tools" in record or "cwd" in record)
    return kind == "result" and "total_cost_usd" in record


def read(trace: Trace) -> list[Session]:
    records = with_subagents(listing(trace.records(DECODER)), trace) if trace.companions else trace.records(DECODER)
    sessions = [StreamReader().read(part) for part in ([records] if trace.one_run else _by_session(records))]
    if trace.damage.cut_short and sessions and sessions[-1].failure_code == "killed":
        sessions[-1].failure_code = "truncated"
    return sessions


def _names_session(record: Record) -> bool:
    """Hook records do not: on a resume they carry the id of another session."""
    return record.session_id is not None and (record.type in ("assistant", "result") or record.subtype == "init")


def _by_session(records: Iterable[Record]) -> list[list[Record]]:
    sessions: dict[str | None, list[Record]] = {}
    current: list[Record] | None = None
    waiting: list[Record] = listing()
    for record in records:
        if _names_session(record) and not (record.parent_tool_use_id and current):
            current = sessions.get(record.session_id) or sessions.setdefault(record.session_id, listing())
            if waiting:
                current += waiting
                waiting = listing()
            current.append(record)
        elif record.session_id in sessions:
            sessions[record.session_id].append(record)
        elif current and current[-1].type != "result":
            current.append(record)
        else:
            waiting.append(record)
    if current:
        current += waiting
    return list(sessions.values()) or [waiting]


class StreamReader:
    """Takes one session's records. On-disk transcripts hold the same messages, so their reader builds on this."""

    def __init__(self) -> None:
        self.session = Session()
        self.replies: dict[str, Reply] = lookup(keep=OPEN_REPLIES)
        self.results: list[Record] = []
        self.refused: list[str | None] = []
        self.working = True
        self._seen: dict[str, Record] = lookup()

    def read(self, records: Iterable[Record]) -> Session:
        session = self.session
        for record in records:
            kind, agent = record.type, record.parent_tool_use_id
            # Stream events are deltas, which the assistant records repeat whole.
            if kind == "stream_event" or self._is_repeat(record):
                continue
            stamp = record.timestamp or record.ts
            at = utc(stamp) if stamp else None
            session.started_at = session.started_at or at
            if session.session_id is None and _names_session(record):
                session.session_id = record.session_id
            if isinstance(record.message, Message) and kind == "assistant":
                self._assistant(record.message, agent, at)
            elif isinstance(record.message, Message) and kind == "user":
                self._user(record.message, agent, at)
            else:
                self._notice(record, at)
        self._finish()
        return session

    def _is_repeat(self, record: Record) -> bool:
        first = self._seen.setdefault(record.uuid, record) if record.uuid else record
        return first is not record and _same_content(first, record)

    def _assistant(self, message: Message, agent: str | None, at: datetime | None) -> None:
        session = self.session
        if message.model == "<synthetic>":  # A local notice, such as an API error. No model said it.
            session.add_event("system", "system", text_in([block.text for block in message.blocks]), agent, at)
            return
        self._count_reply(message, agent)
        for block in message.blocks:
            if block.type in ("tool_use", "server_tool_use", "mcp_tool_use"):
                earlier = session.calls_by_id.get(block.id) if block.id else None
                if earlier is None or earlier.message_id != message.id:
                    session.add_call(block.id, block.name or "", block.input, agent, at, message.id)
            elif block.type == "text":
                session.add_event("message", "assistant", block.text or "", agent, at, message.id)
            elif block.type == "thinking":
                session.add_event("thinking", "assistant", block.thinking or "", agent, at, message.id)
            elif block.tool_use_id:
                session.add_result(block.tool_use_id, text_in(block.content), bool(block.is_error), False, agent, at)
            else:
                session.add_event("other", "assistant", block.type, agent, at, message.id)

    def _count_reply(self, message: Message, agent: str | None) -> None:
        """Each block of a reply repeats its usage, and only the output count grows."""
        tokens = message.usage.tokens if message.usage else NO_TOKENS
        if reply := self.replies.get(message.id or ""):
            if (tokens[1] or 0) > (reply.tokens[1] or 0):
                reply.tokens = tokens
            return
        reply = Reply(self.session.last_seq + 1, agent, message.id, message.model, tokens)
        if message.usage and message.usage.cache_creation:
            reply.hour_cache_tokens = message.usage.cache_creation.ephemeral_1h_input_tokens or 0
        self.session.replies.append(reply)
        if message.id:
            self.replies[message.id] = reply
        if agent is None:
            self.session.model = self.session.model or message.model
            self.working = True

    def _user(self, message: Message, agent: str | None, at: datetime | None, role: str = "user") -> None:
        for block in message.blocks:
            if block.type == "tool_result":
                output = text_in(block.content)
                denied = bool(block.is_error and _REFUSAL.match(output))
                self.session.add_result(block.tool_use_id, output, bool(block.is_error), denied, agent, at)
            else:
                self.session.add_event("message", role, block.text or f"[{block.type}]", agent, at)

    def _notice(self, record: Record, at: datetime | None) -> None:
        session = self.session
        known = record.type in ("system", "result")
        name = (record.subtype if known else None) or record.type
        session.add_event(record.type if known else "other", "system", name, record.parent_tool_use_id, at)
        session.unknown_records += not known and record.type not in _ASIDES
        if record.type == "result":
            self.results.append(record)
            self.refused += [denial.tool_use_id for denial in record.permission_denials or ()]
            self.working = False
        elif name == "init":
            session.model, session.cwd = session.model or record.model, session.cwd or record.cwd
            if isinstance(record.tools, list):
                servers = (str(tool).split("__")[1] for tool in record.tools if str(tool).startswith("mcp__"))
                session.mcp_servers = sorted({*servers, *(session.mcp_servers or ())})
            if isinstance(record.skills, list):
                session.skills = [skill for skill in record.skills if isinstance(skill, str)]
        elif name == "permission_denied":
            self.refused.append(record.tool_use_id)

    def _finish(self) -> None:
        session = self.session
        for call_id in self.refused:
            if call_id and (call := session.calls_by_id.get(call_id)):
                call.denied = True
        apply_totals(session, self.results)
        if session.turns is None and session.replies:
            session.turns = sum(reply.agent_id is None for reply in session.replies)
        if self.working:
            session.failure_code = "killed" if session.replies else "empty_trace"
            return
        apply_ending(session, self.results[-1])
        if not session.replies and not session.failure_code:  # `--output-format json` prints the result alone.
            session.records_tools = False
            session.add_event("message", "assistant", session.final_text or "")


def _same_content(first: Record, second: Record) -> bool:
    if isinstance(first.message, Message) and isinstance(second.message, Message):
        return first.message.content == second.message.content
    return (first.type, first.subtype, first.total_cost_usd) == (second.type, second.subtype, second.total_cost_usd)


READER = Reader("claude-stream", 1, recognises, read)
