"""Asking through Anthropic's Message Batches, which outlive the process that sent them."""

import json
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter
from threading import Event
from typing import TYPE_CHECKING, Any, cast

from rejudge.llm.calls import CallError, Completion, Fault, Prompt, is_about_format
from rejudge.llm.endpoint import MAYBE_BILLED
from rejudge.llm.ledger import Ledger, failed
from rejudge.llm.questions import Question, Reply
from rejudge.llm.records import Asked, OpenBatch
from rejudge.wording import count

if TYPE_CHECKING:
    from rejudge.llm.claude import Claude

MOST_REQUESTS = 100_000
MOST_BYTES = 250_000_000  # The limit is 256 MB.
FIRST_POLL_SECONDS = 0.25
LONGEST_POLL_SECONDS = 30

Replies = Iterator[tuple[str, Reply]]


class Batches:
    """The batches that one `ask` waits for."""

    def __init__(self, ledger: Ledger, wanted: dict[str, Question], notify: Callable[[str], None]) -> None:
        self._ledger, self._wanted, self._notify = ledger, wanted, notify
        self._open: list[OpenBatch] = []
        self._sent_plain: set[str] = set()

    def resume(self, batches: Iterable[OpenBatch]) -> None:
        for batch in batches:
            if batch.id not in self._ledger.held_batches:
                self._ledger.budget.hold(_worst(batch.questions), already_owed=True)
                self._ledger.held_batches.add(batch.id)
            self._open.append(batch)

    def submit(self, questions: Iterable[Question], json_format: str = "json_schema") -> Replies:
        """Gives the replies of the questions that could not be sent."""
        by_model = attrgetter("model")
        for model, group in groupby(sorted(questions, key=by_model), by_model):
            requests: list[Any] = []
            members: dict[str, Asked] = {}
            total = 0
            for question in group:
                asked = self._ledger.admit(question, batch=True)
                if isinstance(asked, Reply) or not self._ledger.budget.hold(asked.worst_usd):
                    yield question.key, asked if isinstance(asked, Reply) else self._ledger.over_cap(asked)
                    continue
                parameters = self._claude(model).parameters(Prompt.of(question), json_format)
                request = {"custom_id": question.key, "params": parameters}
                size = len(json.dumps(request))
                if requests and (len(requests) == MOST_REQUESTS or total + size > MOST_BYTES):
                    yield from self._create(model, requests, members)
                    requests, members, total = [], {}, 0
                requests.append(request)
                members[question.key] = asked
                total += size
            if requests:
                yield from self._create(model, requests, members)

    def collect(self) -> Replies:
        delay = FIRST_POLL_SECONDS
        announced = set()
        while self._open:
            for batch in list(self._open):
                if not (yield from self._poll(batch)) and batch.id not in announced:
                    announced.add(batch.id)
                    self._notify(
                        f"Waiting for batch {batch.id} ({count(len(batch.questions), 'question')}), which can take "
                        "up to a day. It is safe to stop: the same command collects it later."
                    )
            if self._open:
                time.sleep(delay)
                delay = min(delay * 2, LONGEST_POLL_SECONDS)

    def _create(self, model: str, requests: list[Any], members: dict[str, Asked]) -> Replies:
        create = partial(self._claude(model).create_batch, requests)
        try:
            # A lost response may hide a batch that exists, and sending it again would pay twice.
            batch = OpenBatch(self._ledger.endpoint(model).retrying(create, Event(), lambda: False), model, members)
        except CallError as error:
            if error.fault not in MAYBE_BILLED:
                self._ledger.budget.release(_worst(members))
            yield from dict.fromkeys(members, failed(f"the batch was not confirmed: {error}")).items()
        else:
            self._ledger.records.keep_batch(batch)
            self._ledger.held_batches.add(batch.id)
            self._open.append(batch)

    def _poll(self, batch: OpenBatch) -> Generator[tuple[str, Reply], None, bool]:
        """Whether the wait for this batch is over."""
        endpoint = self._ledger.endpoint(batch.model)
        results: dict[str, Completion | CallError] | None
        try:
            results = endpoint.retrying(
                lambda: self._claude(batch.model).batch_results(batch.id), Event(), lambda: True
            )
            closed = True
        except CallError as error:
            closed = error.status == 404
            state = "no longer exists, and the next pass asks again" if closed else f"is still open: {error}"
            results = dict.fromkeys(batch.questions, CallError(Fault.OTHER, f"batch {batch.id} {state}"))
        if results is None:
            return False
        replies, rejected = {}, []
        # Every result is stored before any is given out, since the caller may stop at any of them.
        for key, asked in batch.questions.items():
            outcome = results.get(key, CallError(Fault.OTHER, f"batch {batch.id} has no result for this question"))
            if isinstance(outcome, Completion):
                replies[key] = self._ledger.settle(key, asked, endpoint.route, outcome, batch=True)
            elif self._can_loosen(key, outcome):
                rejected.append(self._wanted[key])
                self._sent_plain.add(key)
            else:
                replies[key] = failed(outcome)
        if closed:
            self._ledger.records.close_batch(batch)
            self._ledger.budget.release(_worst(batch.questions))
        self._open.remove(batch)
        yield from replies.items()
        yield from self.submit(rejected, "plain")
        return True

    def _can_loosen(self, key: str, error: CallError) -> bool:
        first_try = self._ledger.settings.batch and key in self._wanted and key not in self._sent_plain
        return first_try and error.fault is Fault.REJECTED and is_about_format(str(error))

    def _claude(self, model: str) -> "Claude":
        return cast("Claude", self._ledger.endpoint(model).provider)


def _worst(members: dict[str, Asked]) -> float:
    return sum(asked.worst_usd for asked in members.values())
