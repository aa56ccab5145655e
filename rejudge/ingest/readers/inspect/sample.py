"""One sample of an Inspect log. Its events have the times, usage and subagents; its messages have the prompts."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from rejudge.ingest.chat import Message, add_message, error_text
from rejudge.ingest.content import text_in
from rejudge.ingest.readers.inspect.shapes import Event, Output, Sample, Spec, Usage
from rejudge.ingest.session import Score, Session, score_of, total, total_tokens, utc

_GRADES = {"C": True, "I": False, "N": False, "P": 0.5}
_LIMITS = {"message": "max_turns", "turn": "max_turns", "token": "max_cost", "cost": "max_cost"}
_GRADER = "grader"
_EVENTS = {
    *("sample_init", "sample_limit", "state", "store", "sandbox", "approval", "input", "score", "score_edit"),
    *("error", "logger", "info", "step", "subtask", "compaction"),
}


def read_sample(sample: Sample, spec: Spec) -> Session:
    session = Session(sample.uuid or f"{spec.task_id}/{sample.id}/{sample.epoch}", str(sample.id), model=spec.model)
    session.trial = sample.epoch or None
    story = _Story(session, sample)
    story.tell(sample.events, None)
    story.catch_up(len(sample.messages))
    if not story.had_grader:  # The sample's totals would hold the grader's tokens too.
        session.tokens = total_tokens([usage.tokens for usage in sample.model_usage.values()])
        session.cost_usd = total(usage.total_cost for usage in sample.model_usage.values())
    limit = str(sample.limit.get("type")) if isinstance(sample.limit, dict) else ""
    session.stop_reason = _LIMITS.get(limit)
    if sample.error or limit in ("time", "working"):
        cancelled = "Cancelled" in error_text(sample.error)
        session.failure_code = "killed" if cancelled else "crashed" if sample.error else "timeout"
    if sample.output and sample.output.completion:
        session.final_text = text_in(sample.output.completion)
    session.scores = [*_scores(sample)]
    session.started_at = session.started_at or utc(spec.created)
    session.duration_ms = None if sample.total_time is None else round(sample.total_time * 1000)
    return session.close()


def _scores(sample: Sample) -> Iterator[Score]:
    for name, score in (sample.scores or {}).items():
        parts = score.value if isinstance(score.value, dict) else {"": score.value}
        for key, value in parts.items():
            graded = _GRADES.get(value, value) if isinstance(value, str) else value
            yield score_of(f"{name}/{key}" if key else name, graded, score.explanation)


class _Story:
    def __init__(self, session: Session, sample: Sample) -> None:
        self._session = session
        self._sample = sample
        self._told = 0
        self._places: dict[Any, deque[int]] = defaultdict(deque)
        for index, message in enumerate(sample.messages):
            if message.role == "assistant":
                self._places[message.id or self._key(message)].append(index)
        self._spans: dict[str | None, str | None] = {}
        """Whose work each span holds."""
        self._tools: set[str | None] = set()
        self._running: dict[str | None, list[tuple[Event, str | None]]] = {}
        """By span. A tool's event stands before those of the subagent that it runs, but its result came after."""
        self._grading = False
        self.had_grader = False

    def tell(self, events: list[Event], outer: str | None) -> None:
        for event in events:
            if event.event == "step" and event.type == "scorer":  # Older logs have steps in place of spans.
                self._grading = event.action == "begin"
            agent = _GRADER if self._grading else self._spans.get(event.span_id) or outer
            if event.event == "span_begin":
                self._open(event)
            elif agent == _GRADER:
                self.had_grader |= event.event == "model"
            elif event.event == "model" and isinstance(event.output, Output):
                self._reply(event, event.output, agent)
            elif event.event == "tool":
                self._tool(event, agent)
            elif event.event == "span_end":
                for tool, caller in self._running.pop(str(event.id), ()):
                    self._result(tool, caller)
            else:
                self._session.add_notice(
                    event.event, event.event in _EVENTS, agent, self._session.time(event.timestamp)
                )
                self.tell(event.events or [], agent)

    def catch_up(self, end: int) -> None:
        """Add the messages that no event gave, up to that one."""
        for message in self._sample.messages[self._told : end]:
            known = message.role == "assistant" and any(call.key in self._session.calls_by_id for call in message.calls)
            if message.role == "tool":
                message.failed = bool(message.error)
                if message.function and message.tool_call_id not in self._session.calls_by_id:
                    self._session.add_call(message.tool_call_id, str(message.function), None, None, None)
            if not known:
                add_message(self._session, message, None, None, whole=self._whole)
        self._told = max(self._told, end)

    def _open(self, span: Event) -> None:
        own = str(span.id)
        if span.type in ("tool", "handoff") or span.parent_id in self._tools:
            self._tools.add(own)
        if span.type == "tool":
            self._running[own] = []
        inherited = self._spans.get(span.parent_id)
        delegated = span.type == "agent" and own in self._tools and inherited != _GRADER
        self._spans[own] = _GRADER if span.type in ("scorers", "scorer") else own if delegated else inherited

    def _reply(self, event: Event, output: Output, agent: str | None) -> None:
        session, messages = self._session, self._sample.messages
        message = output.choices[0].message if output.choices else None
        if message is None:
            return
        if agent is None and not session.replies:
            self.catch_up(next((index for index, it in enumerate(messages) if it.role == "assistant"), len(messages)))
        if agent is None and (places := self._places.get(message.id) or self._places.get(self._key(message))):
            self.catch_up(place := places.popleft())
            self._told = max(self._told, place + 1)
        usage = output.usage or Usage()
        session.add_reply(usage.tokens, event.model if isinstance(event.model, str) else None, agent)
        session.cost_usd = total([session.cost_usd, usage.total_cost])
        add_message(session, message, agent, session.time(event.timestamp), whole=self._whole)

    def _tool(self, event: Event, agent: str | None) -> None:
        session, call_id = self._session, str(event.id)
        at = session.time(event.timestamp)
        if call_id not in session.calls_by_id:
            session.add_call(call_id, str(event.function), self._whole(event.arguments), agent, at)
        self.tell(event.events or [], call_id)
        if event.span_id in self._running:
            self._running[event.span_id].append((event, agent))
        else:
            self._result(event, agent)

    def _result(self, event: Event, agent: str | None) -> None:
        output = text_in(self._whole(event.result)) or error_text(event.error)
        denied = isinstance(event.error, dict) and event.error.get("type") in ("approval", "permission")
        at = self._session.time(event.completed or event.timestamp)
        self._session.add_result(str(event.id), output, bool(event.error), denied, agent, at)

    def _key(self, message: Message) -> Any:
        """Older logs give messages no id."""
        return tuple(call.key for call in message.calls) or "".join(
            text_in(self._whole(it.text)) for it in message.blocks
        )

    def _whole(self, value: Any, depth: int = 20) -> Any:
        """Long texts stand among the sample's attachments."""
        if isinstance(value, str) and value.startswith(("attachment://", "tc://")):
            return self._sample.attachments.get(value.partition("://")[2], value)
        if depth and isinstance(value, dict):
            return {key: self._whole(inner, depth - 1) for key, inner in value.items()}
        return [self._whole(inner, depth - 1) for inner in value] if depth and isinstance(value, list) else value
