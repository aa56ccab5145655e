"""Calling one model from many threads: back-off, a shared pause, and knowing when to stop."""

import random
import time
from collections.abc import Callable
from itertools import count
from threading import Event
from typing import Protocol, TypeVar

from rejudge.llm.calls import CallError, Completion, Fault, Prompt
from rejudge.llm.questions import Question
from rejudge.llm.routes import Route
from rejudge.llm.turns import Talk, Turn

T = TypeVar("T")

FIRST_DELAY_SECONDS = 0.5
LONGEST_DELAY_SECONDS = 30
LONGEST_RETRY_AFTER_SECONDS = 300
_ATTEMPTS = {Fault.RATE_LIMITED: 8, Fault.BUSY: 6, Fault.UNREACHABLE: 3, Fault.DROPPED: 3, Fault.TIMED_OUT: 1}
MAYBE_BILLED = (Fault.DROPPED, Fault.TIMED_OUT)


class Provider(Protocol):
    formats: tuple[str, ...]
    """Ways to ask for JSON, strictest first."""

    def complete(self, prompt: Prompt, json_format: str) -> Completion: ...

    def take_turn(self, talk: Talk) -> Turn: ...


class Endpoint:
    provider: Provider

    def __init__(self, route: Route, patience: int) -> None:
        """`patience` is how many questions in a row may use up their attempts before the model is given up."""
        self.route = route
        self.stopped = route.problem
        """Why this model is not called any more."""
        self._patience = patience
        self._exhausted = 0
        self._paused_until = 0.0
        self._accepted_format: dict[str, int] = {}
        if not self.stopped:
            try:
                self.provider = _provider(route)
            except CallError as error:
                self.stopped = str(error)

    def complete(self, question: Question, cancelled: Event, may_pay_again: Callable[[], bool]) -> Completion:
        """A rejected request is sent again with a looser JSON format, and the one that works is remembered."""
        prompt, formats = Prompt.of(question), self.provider.formats
        if question.inquiry:
            return question.inquiry.complete(prompt, self, cancelled)
        level = self._accepted_format.get(question.schema_text, 0)

        def send() -> Completion:
            return self.provider.complete(prompt, formats[level])

        while True:
            try:
                completion = self.retrying(send, cancelled, may_pay_again)
            except CallError as error:
                if error.fault is Fault.NO_ACCESS:
                    self.stopped = str(error)
                level += 1
                if error.fault is not Fault.REJECTED or level == len(formats):
                    raise
            else:
                if level:
                    self._accepted_format[question.schema_text] = level
                return completion

    def take_turn(self, talk: Talk, cancelled: Event) -> Turn:
        try:
            return self.retrying(lambda: self.provider.take_turn(talk), cancelled, lambda: True)
        except CallError as error:
            if error.fault is Fault.NO_ACCESS:
                self.stopped = str(error)
            raise

    def retrying(self, send: Callable[[], T], cancelled: Event, may_pay_again: Callable[[], bool]) -> T:
        resume_at = 0.0
        for attempt in count(1):
            while (left := max(resume_at, self._paused_until) - time.monotonic()) > 0 and not cancelled.wait(left):
                pass
            if self.stopped or cancelled.is_set():
                raise CallError(Fault.OTHER, self.stopped or "interrupted")
            try:
                result = send()
                break
            except CallError as error:
                if error.fault not in _ATTEMPTS or (error.fault in MAYBE_BILLED and not may_pay_again()):
                    raise
                resume_at = self._next_try(error, attempt)
        self._exhausted = 0
        return result

    def _next_try(self, error: CallError, attempt: int) -> float:
        delay = error.retry_after
        if delay is None:
            delay = min(FIRST_DELAY_SECONDS * 2 ** (attempt - 1), LONGEST_DELAY_SECONDS) * random.uniform(0.75, 1)
        if delay > LONGEST_RETRY_AFTER_SECONDS:
            self.stopped = f"the server asks for a wait of {delay:,.0f} s ({error})"
            raise CallError(error.fault, self.stopped)
        if error.fault is Fault.RATE_LIMITED:
            self._paused_until = max(self._paused_until, time.monotonic() + delay)
        if attempt >= _ATTEMPTS[error.fault]:
            self._exhausted += 1
            if error.fault is Fault.UNREACHABLE or self._exhausted >= self._patience:
                self.stopped = str(error)
            raise error
        return time.monotonic() + delay


def _provider(route: Route) -> Provider:
    if route.provider == "openai":
        from rejudge.llm.openai_style import OpenAIStyle

        return OpenAIStyle(route)
    if route.provider == "claude-code":
        from rejudge.llm.subscription import Subscription

        return Subscription(route)
    from rejudge.llm.claude import Claude

    return Claude(route)
