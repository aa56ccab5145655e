"""OpenTelemetry exports with GenAI or OpenInference attributes. Each trace id is a run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from rejudge.ingest.chat import Message, add_message
from rejudge.ingest.content import text_in
from rejudge.ingest.readers import Reader, Trace
from rejudge.ingest.readers.otel.conventions import (
    call_of,
    cost_of,
    kind_of,
    messages_of,
    model_of,
    scores_of,
    tokens_of,
)
from rejudge.ingest.readers.otel.spans import DECODER, Span, spans_in
from rejudge.ingest.session import NO_TOKENS, Session, total

_ID_KEYS = ({"traceId", "spanId"}, {"traceID", "spanID"}, {"trace_id", "span_id"})


def recognises(record: dict[str, Any]) -> bool:
    for key in ("batches", "data", "spans"):
        if isinstance(inner := record.get(key), list) and inner and isinstance(inner[0], dict):
            record = inner[0]
    if not record.keys().isdisjoint(("resourceSpans", "scopeSpans", "instrumentationLibrarySpans")):
        return True
    ids = context if isinstance(context := record.get("context"), dict) else record
    # Log lines carry the ids of their span too.
    return any(keys <= ids.keys() for keys in _ID_KEYS) and not record.keys().isdisjoint(("attributes", "tags"))


def read(trace: Trace) -> list[Session]:
    traces: dict[str, dict[str, Span]] = defaultdict(dict)
    for record in trace.records(DECODER):
        for span in spans_in(record):
            traces["" if trace.one_run else span.trace_id][span.id] = span
    return [_Run(spans).read() for spans in traces.values()]


class _Run:
    def __init__(self, spans: dict[str, Span]) -> None:
        self._spans = spans
        self._kinds = {span: kind_of(span) for span in spans.values()}
        self._calls = {span: call_of(span) for span, kind in self._kinds.items() if kind == "tool"}
        self._session = Session(session_id=next(iter(spans.values())).trace_id or None)
        self._prompts: set[tuple[str | None, ...]] = set()
        self._agents = dict(self._walk())
        tokens = {span: counts for span in self._agents if (counts := tokens_of(span)) != NO_TOKENS}
        self._tokens = {span: tokens[span] for span in self._deepest(tokens)}
        said = {
            span: said for span in self._agents if span not in self._calls and (said := messages_of(span, "output"))
        }
        self._said = {span: said[span] for span in self._deepest(said, across_agents=False)}
        # With neither a span nor a result, nothing shows that a call which a model asked for was made.
        self._calls_in_messages = not self._calls and any(
            message.has_result for span in self._said for message in messages_of(span, "input")
        )

    def read(self) -> Session:
        session = self._session
        steps = [(span.start, self._begin, span) for span in self._agents]
        steps += [(span.end, self._end, span) for span in reversed(self._agents)]
        for _, add, span in sorted(steps, key=lambda step: session.time(step[0]) or datetime.min):
            add(span)
        costs = {span: cost for span in self._agents if (cost := cost_of(span)) is not None}
        session.cost_usd = total(costs[span] for span in self._deepest(costs))
        session.scores = [*{score.judge: score for span in self._agents for score in scores_of(span)}.values()]
        asked = any(any(message.calls) for said in self._said.values() for message in said)
        has_model = "model" in self._kinds.values() or bool(self._said)
        session.records_tools = bool(session.calls) or (has_model and not asked)
        if any(span.failed and span.parent_id not in self._spans and span not in self._calls for span in self._agents):
            session.failure_code = "crashed"
        return session.close()

    def _walk(self) -> Iterator[tuple[Span, str | None]]:
        """Each span after its parent, with its subagent: the id of the tool call that it lies under."""
        children: dict[str | None, list[Span]] = defaultdict(list)
        for span in self._spans.values():
            has_parent = span.parent_id in self._spans and span.parent_id != span.id
            children[span.parent_id if has_parent else None].append(span)
        pending: list[tuple[Span, str | None]] = [(span, None) for span in reversed(children[None])]
        while pending:
            span, agent = pending.pop()
            yield span, agent
            inner = self._calls[span][0] if span in self._calls else agent
            pending += [(child, inner) for child in reversed(children[span.id])]

    def _deepest(self, spans: Iterable[Span], across_agents: bool = True) -> list[Span]:
        """Those with no other of them below. Instrumentation at several layers reports one thing at each."""
        above: set[Span] = set()
        for span in spans:
            parent = self._spans.get(span.parent_id)
            while parent and parent is not span and parent not in above:
                # What a subagent said does not stand for what its caller did.
                if parent in self._calls and not across_agents:
                    break
                above.add(parent)
                parent = self._spans.get(parent.parent_id)
        return [span for span in spans if span not in above]

    def _begin(self, span: Span) -> None:
        session, agent, kind = self._session, self._agents[span], self._kinds[span]
        if span in self._calls:
            call_id, tool, input, _ = self._calls[span]
            session.add_call(call_id, tool, input, agent, span.start)
        elif span in self._said:
            given = messages_of(span, "input") or [Message(role="user", content=text_in(span.first("input.value")))]
            for message in given:
                # Every call of a model repeats the conversation so far.
                key = (agent, message.speaker, message.tool_call_id, message.words, *(it.key for it in message.blocks))
                if message.speaker != "assistant" and key not in self._prompts:
                    self._prompts.add(key)
                    add_message(session, message, agent, span.start, self._calls_in_messages)
        elif kind == "agent" and not self._said and not self._prompts and span.first("input.value"):
            self._prompts.add(())
            session.add_text("message", "user", span.first("input.value"), agent, span.start)
        elif span not in self._tokens:
            session.add_notice(span.name, True, agent, span.start)

    def _end(self, span: Span) -> None:
        session, agent = self._session, self._agents[span]
        if span in self._tokens:
            session.add_reply(self._tokens[span], model_of(span), agent)
        if span in self._calls:
            call_id, *_, output = self._calls[span]
            session.add_result(call_id, output, span.failed, False, agent, span.end)
        for message in self._said.get(span, ()):
            message.role = message.role or "assistant"
            add_message(session, message, agent, span.end, self._calls_in_messages)
        is_root_agent = self._kinds[span] == "agent" and span.parent_id not in self._spans
        if is_root_agent and (answer := text_in(span.first("output.value"))) and answer[0] != "{":
            session.final_text = answer
            if not self._said:
                session.add_text("message", "assistant", answer, None, span.end)


READER = Reader("otel", 1, recognises, read)
