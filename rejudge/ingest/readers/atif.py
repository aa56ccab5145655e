"""The Agent Trajectory Interchange Format, which Harbor writes."""

from posixpath import basename, dirname
from typing import Any

import msgspec

from rejudge.ingest.content import parsed, text_in
from rejudge.ingest.readers import Kin, Reader, Trace
from rejudge.ingest.records import RecordDecoder
from rejudge.ingest.session import Session, Tokens, total, with_cache_inside
from rejudge.schemas.event import Count, Dollars

_ROLES = {"agent": "assistant", "user": "user"}


class _Extra(msgspec.Struct, gc=False):
    """What producers add by custom. Any key here may mean something else to another."""

    cwd: Any = None
    cwds: Any = None
    is_error: Any = None
    tool_result_is_error: Any = None
    is_sidechain: Any = None
    cache_creation_input_tokens: Count | None = None
    total_cache_creation_input_tokens: Count | None = None


class _Extensible(msgspec.Struct, gc=False):
    extra: _Extra | None = None

    @property
    def more(self) -> _Extra:
        return self.extra or _Extra()


class _Metrics(_Extensible):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    cached_tokens: Count | None = None
    cost_usd: Dollars | None = None

    @property
    def tokens(self) -> Tokens:
        written = self.more.cache_creation_input_tokens or self.more.total_cache_creation_input_tokens
        return with_cache_inside(self.prompt_tokens, self.completion_tokens, self.cached_tokens, written)


class _Totals(_Metrics, rename=lambda name: name if name == "extra" else f"total_{name}"):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    cached_tokens: Count | None = None
    cost_usd: Dollars | None = None


class _Call(msgspec.Struct, gc=False):
    tool_call_id: str | None = None
    function_name: str = ""
    arguments: Any = None


class _Reference(msgspec.Struct, gc=False):
    trajectory_id: str | None = None
    session_id: str | None = None
    trajectory_path: str | None = None


class _Result(_Extensible):
    source_call_id: str | None = None
    content: Any = None
    subagent_trajectory_ref: list[_Reference] | None = None


class _Observation(msgspec.Struct, gc=False):
    results: list[_Result] | None = None


class _Step(_Extensible):
    source: str = ""
    timestamp: Any = None
    model_name: str | None = None
    message: Any = None
    reasoning_content: Any = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    metrics: _Metrics | None = None
    llm_call_count: int | None = None
    is_copied_context: bool | None = None

    @property
    def results(self) -> list[_Result]:
        return (self.observation and self.observation.results) or []


class _Agent(_Extensible):
    model_name: str | None = None


class _Trajectory(msgspec.Struct, gc=False):
    session_id: str | None = None
    trajectory_id: str | None = None
    agent: _Agent = msgspec.field(default_factory=_Agent)
    steps: list[_Step] = []
    final_metrics: _Totals | None = None
    continued_trajectory_ref: str | None = None
    subagent_trajectories: "list[_Trajectory] | None" = None


_DECODER: RecordDecoder[_Trajectory] = RecordDecoder(_Trajectory)


def read(trace: Trace) -> list[Session]:
    parts = {basename(path): one for path in trace.companions for one in trace.records(_DECODER, path)}
    return [_Run(parts).read(trajectory) for trajectory in trace.records(_DECODER)]


class _Run:
    def __init__(self, parts: dict[str, _Trajectory]) -> None:
        self._session = Session()
        self._parts = parts
        """Those of other files or embedded that are not yet placed, by file name or id."""
        self._acts_in_text = False

    def read(self, first: _Trajectory) -> Session:
        session, about = self._session, first.agent.more
        cwd = about.cwds[0] if isinstance(about.cwds, list) and about.cwds else about.cwd
        session.session_id, session.model = first.session_id, first.agent.model_name
        session.cwd = cwd if isinstance(cwd, str) else None
        totals = self._add(first, None)
        while self._parts:
            name = next(iter(self._parts))
            self._add(self._parts.pop(name), name)
        if totals:
            session.tokens = totals.tokens
            session.cost_usd = session.cost_usd if totals.cost_usd is None else totals.cost_usd
        session.records_tools = bool(session.calls) or not self._acts_in_text
        return session.close()

    def _add(self, trajectory: _Trajectory | None, agent: str | None) -> _Totals | None:
        """With its continuations. The last one's totals take in all before it."""
        totals = None
        while trajectory:
            for index, embedded in enumerate(trajectory.subagent_trajectories or ()):
                self._parts[embedded.trajectory_id or f"subagent-{index + 1}"] = embedded
            for step in trajectory.steps:
                if not step.is_copied_context:
                    self._step(step, agent or ("sidechain" if step.more.is_sidechain is True else None), trajectory)
            totals = trajectory.final_metrics
            trajectory = self._parts.pop(basename(trajectory.continued_trajectory_ref or ""), None)
        return totals

    def _step(self, step: _Step, agent: str | None, trajectory: _Trajectory) -> None:
        session = self._session
        at, calls = session.time(step.timestamp), step.tool_calls or []
        if step.source == "agent" and step.llm_call_count != 0:
            metrics = step.metrics or _Metrics()
            session.add_reply(metrics.tokens, step.model_name or trajectory.agent.model_name, agent)
            session.cost_usd = total([session.cost_usd, metrics.cost_usd])
        session.add_text("thinking", "assistant", step.reasoning_content, agent, at)
        session.add_text("message", _ROLES.get(step.source, "system"), step.message, agent, at)
        ids = [call.tool_call_id or f"call-{session.last_seq + number}" for number, call in enumerate(calls, 1)]
        for call_id, call in zip(ids, calls, strict=True):
            session.add_call(call_id, call.function_name, parsed(call.arguments), agent, at)
        for index, result in enumerate(step.results):
            for reference in result.subagent_trajectory_ref or ():
                self._add_subagent(reference, result.source_call_id)
            # Terminus names no call: it shows one screen for all that a step typed.
            answered = [result.source_call_id] if result.source_call_id else ids[index : index + 1]
            answered = ids if len(step.results) == 1 and not result.source_call_id else answered
            flag = next((it for it in (result.more.is_error, step.more.tool_result_is_error) if type(it) is bool), None)
            for answers in answered:
                session.add_result(answers, text_in(result.content), flag, False, agent, at)
            if not answered:
                session.add_text("tool_result", "tool", result.content, agent, at)
                self._acts_in_text |= step.source == "agent"

    def _add_subagent(self, reference: _Reference, call_id: str | None) -> None:
        names = (reference.trajectory_id, basename(reference.trajectory_path or ""))
        alike = (name for name, part in self._parts.items() if part.session_id == reference.session_id is not None)
        if name := next((name for name in names if name in self._parts), None) or next(alike, None):
            self._add(self._parts.pop(name), call_id or name)


def _kin(trace: Trace, path: str) -> Kin:
    own, folder = next(trace.records(_DECODER), _Trajectory()), dirname(path)
    references = [one for step in own.steps for result in step.results for one in result.subagent_trajectory_ref or ()]
    children = [own.continued_trajectory_ref, *(one.trajectory_path for one in references)]
    children += (one.session_id for one in references if one.session_id != own.session_id)
    return Kin((path, f"{folder}/{own.session_id}"), children=tuple(f"{folder}/{name}" for name in children if name))


READER = Reader("atif", 1, lambda record: str(record.get("schema_version")).startswith("ATIF-"), read, _kin)
