"""Running attempts side by side, trying failed ones again, and stopping when told to or out of money."""

import random
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

from rejudge.runner.allowance import Allowance
from rejudge.runner.attempt import Attempt, Stage
from rejudge.runner.finishing import Finished, carry_out
from rejudge.runner.journal import Journal
from rejudge.runner.outcome import AUTH_ERROR, OVER_BUDGET
from rejudge.runner.plan import Assignment

FIRST_WAIT_SECONDS = 1.0
_RATE_LIMIT_FACTOR = 5
_LONGEST_WAIT_SECONDS = 120
_INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Due:
    assignment: Assignment
    trial: int
    number: int = 1
    retried: int = 0
    not_before: float = 0.0


@dataclass
class Scheduler:
    stage: Stage
    journal: Journal
    jobs: int
    allowance: Allowance | None
    heard: Callable[[Finished, bool], None]
    """Called as each attempt ends, with whether another will follow."""
    between: Callable[[], None]
    """Called often while runs are under way."""
    halted: str | None = None
    """Why no more runs are started."""

    def run(self, dues: Iterable[Due]) -> None:
        pending = list(dues)
        running: dict[Future[Finished], tuple[Due, Attempt]] = {}
        with ThreadPoolExecutor(self.jobs) as threads:
            try:
                while running or (pending and not self.halted):
                    while started := self._next(pending, len(running)):
                        running[threads.submit(self._carry_out, started[1])] = started
                    self.between()
                    if not running:
                        time.sleep(0.05)
                    for future in wait(running, 0.2, FIRST_COMPLETED).done:
                        pending[:0] = self._settle(*running.pop(future), future.result())
            finally:
                for _, attempt in running.values():
                    attempt.stop(_INTERRUPTED)

    def _next(self, pending: list[Due], running: int) -> tuple[Due, Attempt] | None:
        """The attempt to start now, if any. It leaves `pending`."""
        now = time.monotonic()
        due = next((one for one in pending if one.not_before <= now), None)
        if due is None or self.halted or running >= self.jobs:
            return None
        grant = self.allowance.grant(min(len(pending), self.jobs - running)) if self.allowance else None
        if self.allowance and grant is None:
            if not running and self.allowance.unknown:
                self.halted = "the agent reports no cost, so --max-cost cannot be kept. Drop --max-cost"
            elif not running:
                self.halted = f"the ${self.allowance.left:,.4f} left of --max-cost would not pay for another run"
            return None
        pending.remove(due)
        return due, Attempt(self.stage, due.assignment, due.trial, due.number, self.journal.new_folder(), grant)

    def _carry_out(self, attempt: Attempt) -> Finished:
        finished = carry_out(attempt)
        # What Ctrl-C cut short says nothing of the agent, or of its reliability.
        if not (finished.failure and attempt.stop.reason == _INTERRUPTED):
            self.journal.add(attempt.logs, finished)
        return finished

    def _settle(self, due: Due, attempt: Attempt, finished: Finished) -> list[Due]:
        if self.allowance and attempt.grant is not None:
            self.allowance.settle(attempt.grant, finished.likely_usd, finished.failure is None)
            if finished.failure == OVER_BUDGET:
                self.allowance.starved(attempt.grant)
        if finished.failure == AUTH_ERROR:
            self.halted = (
                f"the agent is not signed in ({finished.detail}). Your own sign-in is kept from it: set "
                "ANTHROPIC_API_KEY, CLAUDE_CODE_OAUTH_TOKEN (from `claude setup-token`) or, for Codex, CODEX_API_KEY"
            )
        # A run that only lacked money waits for more, whether or not other failures are retried.
        again = bool(finished.failure) and (
            finished.failure == OVER_BUDGET or due.retried < self.stage.plan.request.retries
        )
        self.heard(finished, again and not self.halted)
        if not again:
            return []
        seconds = FIRST_WAIT_SECONDS * 2**due.retried * (_RATE_LIMIT_FACTOR if finished.failure == "api_error" else 1)
        not_before = time.monotonic() + min(seconds, _LONGEST_WAIT_SECONDS) * random.uniform(0.5, 1)
        return [replace(due, number=due.number + 1, retried=due.retried + 1, not_before=not_before)]
