"""Answering questions from the store where possible, and from a model otherwise."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from rejudge.errors import RejudgeError
from rejudge.llm import costs
from rejudge.llm.batches import Batches
from rejudge.llm.calls import Usage
from rejudge.llm.direct import ask_directly
from rejudge.llm.ledger import Ledger
from rejudge.llm.questions import Estimate, Question, Reply, Settings
from rejudge.llm.records import OpenBatch, Records
from rejudge.llm.routes import route_of
from rejudge.store.folder import Folder
from rejudge.wording import some


class Client:
    def __init__(self, folder: Folder, settings: Settings, notify: Callable[[str], None] = lambda _: None) -> None:
        """`notify` gets a line for the user when a long wait begins."""
        self._settings = settings
        self._notify = notify
        self._records = Records(folder)
        self._ledger = Ledger(self._records, settings)

    @property
    def calls(self) -> int:
        """Calls that a model answered, well or badly."""
        return self._ledger.budget.calls

    @property
    def spent_usd(self) -> float:
        return self._ledger.budget.spent

    @property
    def unpriced_calls(self) -> int:
        """Calls that `spent_usd` leaves out."""
        return self._ledger.budget.unpriced_calls

    def set_aside(self, usd: float) -> None:
        """Count money spent elsewhere, such as by agents, against the cap."""
        self._ledger.budget.hold(usd, already_owed=True)

    def stored(self, question: Question) -> Reply | None:
        kept = self._records.reply(question.key)
        return None if kept is None else Reply(kept.value, cached=True)

    def ask(self, questions: Sequence[Question]) -> Iterator[tuple[int, Reply]]:
        """Each question's index and reply, once, as they come."""
        places: defaultdict[str, list[int]] = defaultdict(list)
        for index, question in enumerate(questions):
            places[question.key].append(index)
        stored, wanted = self._look_up(questions)
        self._check_batching(wanted)
        for key, reply in chain(stored.items(), self._fetch(wanted)):
            for position, index in enumerate(places.pop(key, ())):
                yield index, replace(reply, cost_usd=0.0, cached=reply.error is None) if position else reply

    def warm_up(self, model: str) -> None:
        """Load its libraries now, which takes seconds, rather than while something timed waits for a reply."""
        endpoint = self._ledger.endpoint(model)
        if not endpoint.stopped:
            costs.price(endpoint.route, Usage(0, 0))

    def ask_now(self, question: Question) -> Reply:
        """Never in a batch, since something waits for the reply. Any thread may call it."""
        if stored := self.stored(question):
            return stored
        if not self._ledger.endpoint(question.model).stopped:
            self._records.prepare()
        [(_, reply)] = ask_directly(self._ledger, [question])
        return reply

    def estimate(self, questions: Sequence[Question]) -> Estimate:
        stored, wanted = self._look_up(questions)
        self._check_batching(wanted)
        _, new = self._split_by_batch(wanted)
        routes = {model: route_of(model) for model in {question.model for question in new}}
        usages = [costs.likely_usage(question) for question in new]
        likely = worst = 0.0
        unpriced = set()
        for question, usage in zip(new, usages, strict=True):
            route, batch = routes[question.model], self._is_batched(question)
            if (cost := costs.price(route, usage, batch)) is None:
                unpriced.add(question.model)
            likely += cost or 0
            worst += costs.worst_price(route, question, batch) or 0
        return Estimate(
            calls=len(new),
            stored=len(stored),
            in_open_batches=len(wanted) - len(new),
            input_tokens=sum(usage.input_tokens for usage in usages),
            output_tokens=sum(usage.output_tokens for usage in usages),
            cost_usd=None if unpriced else likely,
            most_usd=None if unpriced else worst,
            reason=f"the price of {some(sorted(unpriced))} is unknown" if unpriced else None,
        )

    def _look_up(self, questions: Sequence[Question]) -> tuple[dict[str, Reply], dict[str, Question]]:
        """The stored replies, and the distinct questions that have none."""
        alike: defaultdict[str, list[Question]] = defaultdict(list)
        for question in questions:
            alike[question.key].append(question)
        stored, wanted, replies = {}, {}, dict(self._records.replies(list(alike)))
        for key, (first, *others) in alike.items():
            if kept := replies[key]:
                stored[key] = Reply(kept.value, cached=True)
            else:
                run_ids = dict.fromkeys(run_id for question in (first, *others) for run_id in question.run_ids)
                wanted[key] = replace(first, run_ids=tuple(run_ids)) if others else first
        return stored, wanted

    def _is_batched(self, question: Question) -> bool:
        return self._settings.batch and question.inquiry is None

    def _check_batching(self, wanted: dict[str, Question]) -> None:
        for model in sorted({question.model for question in wanted.values() if self._is_batched(question)}):
            if (provider := route_of(model).provider) != "anthropic":
                place = "an OpenAI-compatible endpoint" if provider == "openai" else provider.replace("-", " ").title()
                raise RejudgeError(f"--batch needs Anthropic's own API, but {model} goes to {place}. Drop --batch.")

    def _split_by_batch(self, wanted: dict[str, Question]) -> tuple[list[OpenBatch], list[Question]]:
        """The open batches that hold some of the questions, and the questions that none holds."""
        batches = [
            batch
            for batch in self._records.open_batches()
            if not wanted.keys().isdisjoint(batch.questions) and route_of(batch.model).provider == "anthropic"
        ]
        sent = {key for batch in batches for key in batch.questions}
        return batches, [question for key, question in wanted.items() if key not in sent]

    def _fetch(self, wanted: dict[str, Question]) -> Iterator[tuple[str, Reply]]:
        if not wanted:
            return
        if not all(self._ledger.endpoint(question.model).stopped for question in wanted.values()):
            self._records.prepare()
        resumed, new = self._split_by_batch(wanted)
        batches = Batches(self._ledger, wanted, self._notify)
        batches.resume(resumed)
        yield from batches.submit([question for question in new if self._is_batched(question)])
        yield from ask_directly(self._ledger, [question for question in new if not self._is_batched(question)])
        yield from batches.collect()
