"""Asking a model, running the tools that it calls, and asking again, within limits."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import astuple
from threading import Event
from typing import Literal, NamedTuple, TypeVar

from rejudge.agents.background import in_background
from rejudge.agents.builtin.tool import DeniedError, Tool, ToolError
from rejudge.llm import Image, calls, costs
from rejudge.llm.calls import CallError, Fault, Usage
from rejudge.llm.endpoint import Endpoint
from rejudge.llm.turns import Offered, Result, Talk, Turn, Use
from rejudge.recorder import Recorder
from rejudge.schemas.work import Setup

T = TypeVar("T")
USUAL_TURNS, USUAL_OUTPUT_TOKENS = 100, 8192
_CODES = {
    Fault.RATE_LIMITED: "provider_rate_limit",
    Fault.OVER_RATE: "provider_tpm_limit",
    Fault.TOO_LONG: "context_budget_exceeded",
}
_CUT_OFF = "Your reply was cut off at the token limit, and no tool was run. Go on, in smaller steps."


class Ended(NamedTuple):
    text: str = ""
    """The last reply, or the cause of the failure."""
    failure: str | None = None
    limit: Literal["max_turns", "max_cost"] | None = None


class _InterruptedError(Exception):
    pass


class Watch:
    """The time limit, and the caller's wish to stop."""

    def __init__(self, seconds: float, is_stopped: Callable[[], object]) -> None:
        self._seconds, self._deadline, self._is_stopped = seconds, time.monotonic() + seconds, is_stopped

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def check(self) -> None:
        if self._is_stopped():
            raise _InterruptedError(Ended("it was stopped", "killed"))
        if self.seconds_left <= 0:
            raise _InterruptedError(Ended(f"it was stopped after {self._seconds:g} s", "timeout"))

    def result(self, future: Future[T]) -> T:
        while not wait([future], 0.05).done:
            self.check()
        return future.result()


class Conversation:
    def __init__(
        self,
        endpoint: Endpoint,
        system: str,
        tools: Sequence[Tool],
        limits: Setup,
        watch: Watch,
        recorder: Recorder | None,
    ) -> None:
        offered = [Offered(*tool[:3]) for tool in tools]
        self._talk = Talk(_sendable(system), offered, limits.max_output_tokens or USUAL_OUTPUT_TOKENS, limits.effort)
        self._tools = {tool.name: tool for tool in tools}
        self._endpoint, self._limits, self._watch, self._recorder = endpoint, limits, watch, recorder
        self._usages: list[Usage | None] = []
        self._costs: list[float | None] = []

    @property
    def usage(self) -> Usage | None:
        known = [astuple(usage) for usage in self._usages if usage]
        return Usage(*map(sum, zip(*known, strict=True))) if known and len(known) == len(self._usages) else None

    @property
    def cost_usd(self) -> float | None:
        return None if None in self._costs else sum(filter(None, self._costs))

    def hear(self, *said: str | Image) -> Ended:
        """Goes on until the model answers without calling a tool."""
        self._talk.history.append(tuple(_sendable(part) if isinstance(part, str) else part for part in said))
        try:
            while not (ended := self._at_limit() or self._take_turn()):
                pass
        except _InterruptedError as interrupted:
            ended = interrupted.args[0]
        except CallError as error:
            ended = Ended(str(error), _code_of(error))
        assert ended
        return ended

    def _at_limit(self) -> Ended | None:
        self._watch.check()
        limits, tokens = self._limits, -(-self._talk.characters // 4)
        if self._endpoint.route.problem:
            return Ended(self._endpoint.route.problem, "provider_auth_missing")
        if len(self._costs) >= (limits.max_turns or USUAL_TURNS):
            return Ended(limit="max_turns")
        likely = costs.price(self._endpoint.route, Usage(tokens, min(400, self._talk.max_tokens))) or 0
        if limits.max_cost is not None and sum(filter(None, self._costs)) + likely > limits.max_cost:
            return Ended(limit="max_cost")
        if limits.max_input_tokens and tokens > limits.max_input_tokens:
            cause = f"the next request has about {tokens:,} tokens, and the limit is {limits.max_input_tokens:,}"
            return Ended(cause, "context_budget_exceeded")
        return None

    def _take_turn(self) -> Ended | None:
        endpoint, talk, abandoned = self._endpoint, self._talk, Event()
        try:
            turn = self._watch.result(in_background(lambda: endpoint.take_turn(talk, abandoned)))
        finally:
            abandoned.set()
        self._note(turn)
        if turn.uses:
            talk.history.append([self._use(use) for use in turn.uses])
        elif turn.problem == calls.CUT_OFF:
            talk.history.append((_CUT_OFF,))
        elif turn.problem in (None, calls.REFUSED):
            return Ended(turn.text)
        elif turn.problem:
            too_long = turn.problem.startswith(calls.TOO_LONG)
            return Ended(turn.problem, "context_budget_exceeded" if too_long else "provider_protocol_error")
        return None

    def _note(self, turn: Turn) -> None:
        usage, cost = turn.usage, costs.price(self._endpoint.route, turn.usage)
        self._talk.history.append(turn)
        self._usages.append(usage)
        self._costs.append(cost)
        if not (recorder := self._recorder):
            return
        if turn.thinking:
            recorder.thinking(turn.thinking)
        if turn.text.strip():
            recorder.message("assistant", turn.text)
        tokens = vars(usage).copy() if usage else {}
        if usage:
            tokens["input_tokens"] = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
        recorder.model_call(model=str(turn.model or self._endpoint.route.model), cost_usd=cost, **tokens)

    def _use(self, use: Use) -> Result:
        self._watch.check()
        text, is_error, denied = "The run ended before the tool answered.", True, False
        try:
            if use.name not in self._tools:
                raise ToolError(f"No such tool: {use.name}")
            text, is_error = self._tools[use.name].run(use.input), False
        except ToolError as error:
            text, denied = str(error), isinstance(error, DeniedError)
        finally:
            if self._recorder:
                self._recorder.tool(use.name, use.input, text, is_error=is_error, denied=denied)
        return Result(use.id, _sendable(text) or "(no output)", is_error)


def _code_of(error: CallError) -> str:
    if error.fault is Fault.REJECTED and "tool_calls" in str(error):
        return "provider_protocol_error"
    return _CODES.get(error.fault, "provider_api_error")


def _sendable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return text.encode(errors="replace").decode()
