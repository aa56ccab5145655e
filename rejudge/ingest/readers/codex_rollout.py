"""The rollout files that Codex keeps under ~/.codex/sessions."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice, takewhile
from typing import Any

import msgspec

from rejudge.digests import digest_of
from rejudge.ingest.content import as_json, by_time, parsed, text_in
from rejudge.ingest.readers import MOST_COPIED, Kin, Reader, Trace
from rejudge.ingest.records import RecordDecoder
from rejudge.ingest.session import NO_TOKENS, Session, Tokens, total_tokens, with_cache_inside
from rejudge.schemas.event import Count

_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted", "world_state")
_ECHOES = ("user_message", "agent_message", "agent_reasoning", "agent_reasoning_raw_content", "item_completed")
"""Events that repeat a response item."""
_INJECTED = re.compile(
    r"\s*(?:# AGENTS\.md instructions|<(?:environment_context|user_instructions|skill|turn_aborted)>)"
)
# With no AGENTS.md, the same heading stands over the list of skills.
_AGENTS_FILE = re.compile(r"# AGENTS\.md instructions for (.+)\s+<INSTRUCTIONS>\s*+(?!## Skills\n)")
_SKILL = re.compile(r"<skill>\s*<name>(.+?)</name>\s*<path>(.+?)</path>")
_REFUSAL = re.compile(r"(?:exec command|patch) rejected|aborted by user")


class Usage(msgspec.Struct, gc=False):
    input_tokens: Count | None = None
    cached_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = None
    output_tokens: Count | None = None

    @property
    def tokens(self) -> Tokens:
        cache = self.cached_input_tokens, self.cache_write_input_tokens
        return with_cache_inside(self.input_tokens, self.output_tokens, *cache)


class RunningUsage:
    """Codex reports running totals, often the same one twice. They start again in a new process."""

    def __init__(self) -> None:
        self.tokens = NO_TOKENS
        self._last = NO_TOKENS

    def advance(self, usage: Usage) -> Tokens | None:
        """What was used since the last report, if anything."""
        before, self._last = self._last, usage.tokens
        if before == self._last:
            return None
        a, b, c, d = (now and now - (then or 0) for now, then in zip(self._last, before, strict=True))
        step = self._last if min(a or 0, b or 0, c or 0, d or 0) < 0 else (a, b, c, d)
        self.tokens = total_tokens([self.tokens, step])
        return step


class _Info(msgspec.Struct, gc=False):
    total_token_usage: Usage | None = None


class _Git(msgspec.Struct, gc=False):
    branch: str | None = None
    repository_url: str | None = None


class _Payload(msgspec.Struct, gc=False):
    type: str = ""
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    role: str | None = None
    model: str | None = None
    cwd: str | None = None
    status: Any = None
    content: Any = None
    summary: Any = None
    message: Any = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None
    source: Any = None
    forked_from_id: str | None = None
    git: _Git | None = None
    info: _Info | None = None


class _Line(msgspec.Struct, gc=False):
    type: str = ""
    timestamp: Any = None
    payload: _Payload = msgspec.field(default_factory=_Payload)


_DECODER: RecordDecoder[_Line] = RecordDecoder(_Line)


def read(trace: Trace) -> list[Session]:
    session = Session()
    reported: set[Tokens] = set()
    threads = [_Thread(session, path, reported).lines(trace) for path in (None, *trace.companions)]
    for thread, line in by_time(threads, lambda pair: pair[1].timestamp):
        thread.take(line)
    return [session.close()]


class _Thread:
    """The main agent's file, or a subagent's."""

    def __init__(self, session: Session, companion: str | None, reported: set[Tokens]) -> None:
        """`reported` gathers the main agent's totals, which a subagent that starts from its history repeats."""
        self._session = session
        self._reported = reported
        self._companion = companion
        self._agent: str | None = None
        self._model: str | None = None
        self._cwd: str | None = None
        self._usage = RunningUsage()
        self._said: Any = None

    def lines(self, trace: Trace) -> Iterator[tuple["_Thread", _Line]]:
        lines = trace.records(_DECODER, self._companion)
        for line in self._own(lines, trace.copied_until) if trace.copied_until and not self._companion else lines:
            if self._companion and not self._agent:
                if line.type != "session_meta":  # No rollout, but what `exec` printed of the same run.
                    return
                self._agent = line.payload.id or self._companion
            yield self, line

    def _own(self, lines: Iterator[_Line], copied_until: str) -> Iterator[_Line]:
        """A fork's heading, and what follows the history that it copied. Its totals carry on from that history's."""
        left = int(copied_until.partition(" ")[0])
        context: list[_Line] = []
        yield from islice(lines, 1)
        for line in lines:
            if not left and line.type == "response_item":
                yield from chain(context, [line], lines)
            elif line.type == "turn_context":
                context = [line]
            elif (info := line.payload.info) and info.total_token_usage:
                self._usage.advance(info.total_token_usage)
                self._reported.add(info.total_token_usage.tokens)
            else:
                left -= line.type == "response_item"

    def take(self, line: _Line) -> None:
        session, payload = self._session, line.payload
        at = session.time(line.timestamp)
        if line.type == "response_item":
            self._item(payload, at)
        elif line.type == "event_msg":
            self._event(payload, at)
        else:
            session.add_notice(line.type, line.type in _TYPES, self._agent, at)
            self._model, self._cwd = payload.model or self._model, payload.cwd or self._cwd
            if self._agent is None:
                session.model, session.cwd = session.model or self._model, session.cwd or self._cwd
            if line.type == "session_meta" and not (self._agent or session.session_id):
                git = payload.git or _Git()
                session.session_id, session.branch = payload.id, git.branch
                session.project = (git.repository_url or "").rstrip("/").rpartition("/")[2].removesuffix(".git")

    def _event(self, event: _Payload, at: datetime | None) -> None:
        session = self._session
        if event.type == "token_count":
            if event.info and event.info.total_token_usage:
                self._count(event.info.total_token_usage)
        elif event.type in ("user_message", "agent_message"):
            self._message("user" if event.type == "user_message" else "assistant", text_in(event.message), "event", at)
        elif event.type not in _ECHOES:
            session.add_notice(event.type, True, self._agent, at)
            if event.type == "error" and self._agent is None:
                session.failure_code = "api_error"

    def _count(self, totals: Usage) -> None:
        used = self._usage.advance(totals)
        if self._agent is None:
            self._reported.add(totals.tokens)
        if used and not (self._agent and totals.tokens in self._reported):
            self._session.add_reply(used, self._model, self._agent)

    def _item(self, item: _Payload, at: datetime | None) -> None:
        session, agent = self._session, self._agent
        if agent is None and (item.role == "assistant" or item.type.endswith("_call")):
            session.failure_code = None
        if item.type == "message":
            for block in item.content if isinstance(item.content, list) and item.role == "user" else [item.content]:
                self._message(item.role, text_in(block), "item", at)
        elif item.type == "reasoning":
            session.add_text("thinking", "assistant", item.content or item.summary, agent, at)
        elif item.type.endswith("_call"):
            self._call(item, at)
        elif item.type.endswith("_output"):
            output = text_in(item.output)
            session.add_result(item.call_id, output, None, bool(_REFUSAL.match(output)), agent, at)
        else:
            session.add_notice(item.type, item.type in ("ghost_snapshot", "compaction", "agent_message"), agent, at)

    def _call(self, item: _Payload, at: datetime | None) -> None:
        session, call_id = self._session, item.call_id or item.id
        if call_id and call_id in session.calls_by_id:  # A subagent may start with a copy of its parent's history.
            return
        tool = item.name or item.type.removesuffix("_call")
        if item.namespace and item.namespace.startswith("mcp__"):
            tool = f"{item.namespace.removesuffix('__')}__{tool}"
        input = parsed(item.arguments or item.input or item.action)
        input = {"input": input} if isinstance(input, str) else input
        session.add_call(call_id, tool, input, self._agent, at, cwd=self._cwd)
        if item.type in ("web_search_call", "image_generation_call"):  # The server ran it, and no output follows.
            session.add_result(call_id, "", item.status == "failed", False, self._agent, at)

    def _message(self, role: str | None, text: str, form: str, at: datetime | None) -> None:
        """Most are written twice in a row, as an item and as an event, in either order."""
        session = self._session
        if self._said == (role, text, "event" if form == "item" else "item") or not text:
            self._said = None
            return
        if role == "assistant" or (role == "user" and not _INJECTED.match(text)):
            self._said = role, text, form
            session.add_event("message", role, text, self._agent, at)
            return
        session.add_event("message", "system", text, self._agent, at)
        if match := _AGENTS_FILE.match(text):
            session.add_preload(f"{match[1].strip()}/AGENTS.md", self._agent)
        elif match := _SKILL.match(text):
            session.add_skill_use(match[1], "command", self._agent)
            session.add_preload(match[2], self._agent)


def _kin(trace: Trace, path: str) -> Kin:
    # A fork's own heading is followed by a copy of its original's lines, with new times.
    heads = list(takewhile(lambda line: line.type == "session_meta", trace.records(_DECODER))) or [_Line()]
    meta, oldest = heads[0].payload, heads[-1].payload
    parent = meta.source
    for key in ("subagent", "thread_spawn", "parent_thread_id"):
        parent = parent.get(key) if isinstance(parent, dict) else None
    family = oldest.forked_from_id or oldest.id
    items = (line.payload for line in trace.records(_DECODER) if line.type == "response_item")
    history = tuple(
        (str(family), f"{number} {digest_of(as_json([item.type, item.call_id, item.content]).encode())[:16]}")
        for number, item in enumerate(islice(items, MOST_COPIED if family else 0), 1)
    )
    parents = (f"thread {parent}",) if parent else ()
    return Kin((f"thread {meta.id}",), parents, history=history, began=str(heads[0].timestamp))


def _recognises(record: dict[str, Any]) -> bool:
    return record.get("type") in _TYPES and isinstance(record.get("payload"), dict)


READER = Reader("codex-rollout", 1, _recognises, read, _kin)
