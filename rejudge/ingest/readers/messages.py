"""Plain lists of chat messages: as lines, as an array, or under `messages` or `history`."""

import re
from typing import Any

import msgspec

from rejudge.ingest import chat
from rejudge.ingest.readers import Reader, Trace
from rejudge.ingest.records import RecordDecoder
from rejudge.ingest.session import NO_TOKENS, Session, Tokens, total, total_tokens, with_cache_inside
from rejudge.schemas.event import Count, Dollars

_FENCED_ACTION = re.compile(r"```\w*(?:bash|sh)\w*\n")


class _Cost(msgspec.Struct, gc=False):
    total: Dollars | None = None


class _Usage(msgspec.Struct, gc=False):
    """In the words of Anthropic, OpenAI, pi and SWE-agent."""

    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    prompt_tokens_details: "_Usage | None" = None
    cached_tokens: Count | None = None
    input: Count | None = None
    output: Count | None = None
    cacheRead: Count | None = None
    cacheWrite: Count | None = None
    cost: Dollars | _Cost | None = None
    tokens_sent: Count | None = None
    tokens_received: Count | None = None
    instance_cost: Dollars | None = None

    @property
    def tokens(self) -> Tokens:
        if self.prompt_tokens is not None:
            cached = (self.prompt_tokens_details or self).cached_tokens
            return with_cache_inside(self.prompt_tokens, self.completion_tokens, cached)
        if self.input is not None:
            return self.input, self.output, self.cacheRead, self.cacheWrite
        if self.tokens_sent is not None:
            return self.tokens_sent, self.tokens_received, None, None
        return self.input_tokens, self.output_tokens, self.cache_read_input_tokens, self.cache_creation_input_tokens

    @property
    def dollars(self) -> float | None:
        return self.cost.total if isinstance(self.cost, _Cost) else total([self.cost, self.instance_cost])


class _Info(msgspec.Struct, gc=False):
    id: Any = None
    model: Any = None
    cwd: Any = None
    model_stats: _Usage | None = None


class _Record(chat.Message, gc=False):
    """A message, or a conversation that holds some."""

    timestamp: Any = None
    model: Any = None
    usage: _Usage | None = None
    action: Any = None
    is_demo: Any = None
    session_id: Any = None
    cwd: Any = None
    system: Any = None
    prompt: Any = None
    messages: "list[_Record] | None" = None
    history: "list[_Record] | None" = None
    info: _Info | None = None
    session: _Info | str | None = None


_DECODER: RecordDecoder[_Record] = RecordDecoder(_Record)


def recognises(record: dict[str, Any]) -> bool:
    """Only a reply makes a list a run: without one it is a prompt."""
    listed = record.get("messages") or record.get("history")
    return any(map(_is_reply, listed if isinstance(listed, list) else [record]))


def _is_reply(message: Any) -> bool:
    is_reply = isinstance(message, dict) and message.get("role") == "assistant"
    return is_reply and ("content" in message or "tool_calls" in message)


def read(trace: Trace) -> list[Session]:
    conversations: list[_Conversation] = []
    for record in trace.records(_DECODER):
        listed = record.messages or record.history
        if not conversations or (listed and not trace.one_run):
            conversations.append(_Conversation())
        if listed:
            conversations[-1].take_whole(record, listed)
        else:
            conversations[-1].take(record)
    return [conversation.finish() for conversation in conversations]


class _Conversation:
    def __init__(self) -> None:
        self._session = Session()
        self._acts_in_text = False
        self._may_have_acted = False

    def take_whole(self, whole: _Record, messages: list[_Record]) -> None:
        session = self._session
        self._describe(whole)
        session.add_text("message", "system", whole.system)
        if not any(message.role == "user" for message in messages):
            session.add_text("message", "user", whole.prompt)
        cost_before = session.cost_usd
        for message in messages:
            self.take(message)
        if stated := whole.usage or (whole.info and whole.info.model_stats):
            session.tokens = total_tokens([session.tokens, stated.tokens])
            session.cost_usd = session.cost_usd if stated.dollars is None else total([cost_before, stated.dollars])

    def take(self, message: _Record) -> None:
        session = self._session
        if message.role is None and message.call_id is None:
            self._describe(message)
            session.add_notice(message.type or "record", message.type == "reasoning")
            return
        if message.is_demo:
            session.add_text("message", "system", message.words)
            return
        if message.role == "assistant":
            self._describe(message)
            model = message.model if isinstance(message.model, str) else None
            session.add_reply(message.usage.tokens if message.usage else NO_TOKENS, model)
            session.cost_usd = total([session.cost_usd, message.usage.dollars if message.usage else None])
        # A command in a reply that the next message answers was run, though no call records it.
        self._acts_in_text |= self._may_have_acted and message.role == "user"
        self._may_have_acted = message.role == "assistant" and bool(
            message.action or _FENCED_ACTION.search(message.words)
        )
        chat.add_message(session, message, None, session.time(message.timestamp))

    def _describe(self, record: _Record) -> None:
        session = self._session
        about = record.session if isinstance(record.session, _Info) else _Info()
        stated = {"session_id": record.session_id or about.id, "model": record.model or about.model}
        for name, value in (stated | {"cwd": record.cwd or about.cwd}).items():
            if isinstance(value, str) and getattr(session, name) is None:
                setattr(session, name, value)

    def finish(self) -> Session:
        self._session.records_tools = bool(self._session.calls) or not self._acts_in_text
        return self._session.close()


READER = Reader("messages", 1, recognises, read)
