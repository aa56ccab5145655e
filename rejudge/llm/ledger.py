"""The steps around a call, direct or batched: may it be made, and what came of it."""

from rejudge.llm import costs
from rejudge.llm.calls import TOO_LONG, Completion
from rejudge.llm.endpoint import Endpoint
from rejudge.llm.questions import Question, Reply, Settings
from rejudge.llm.records import Asked, Records, StoredReply
from rejudge.llm.routes import Route, route_of
from rejudge.llm.schemas import read_value, schema_problem
from rejudge.masking import masked

# The Messages API's limit on a request, and about ten million tokens.
_MOST_TEXT_BYTES = 32_000_000
_MOST_ERROR_CHARACTERS = 300


def failed(cause: object, cost_usd: float | None = 0.0) -> Reply:
    """Masks before shortening, since half a secret is no longer recognised."""
    text = " ".join(masked(str(cause).encode(errors="replace").decode()).split())
    return Reply(None, text if len(text) <= _MOST_ERROR_CHARACTERS else text[:_MOST_ERROR_CHARACTERS] + "...", cost_usd)


class Ledger:
    def __init__(self, records: Records, settings: Settings) -> None:
        self.records = records
        self.settings = settings
        self.budget = costs.Budget(settings.max_cost)
        self.held_batches: set[str] = set()
        """The batches that money has been held back for."""
        self._endpoints: dict[str, Endpoint] = {}

    def endpoint(self, model: str) -> Endpoint:
        if model not in self._endpoints:
            self._endpoints[model] = Endpoint(route_of(model), patience=3 * max(self.settings.concurrency, 1))
        return self._endpoints[model]

    def admit(self, question: Question, batch: bool = False) -> Asked | Reply:
        """An error reply if the question cannot be asked, whatever is left to spend."""
        endpoint = self.endpoint(question.model)
        if problem := endpoint.stopped or schema_problem(question.schema_text):
            return failed(problem)
        if (size := costs.text_bytes(question)) > _MOST_TEXT_BYTES:
            return failed(f"{TOO_LONG}: {size:,} bytes")
        worst = costs.worst_price(endpoint.route, question, batch)
        if worst is None and self.settings.max_cost is not None:
            return failed(f"--max-cost cannot be kept: the price of {question.model} is unknown")
        return Asked(question.schema_text, question.run_ids, worst or 0.0)

    def over_cap(self, asked: Asked) -> Reply:
        return failed(
            f"--max-cost was reached: this call could cost ${asked.worst_usd:.4f}, "
            f"which might take spending past ${self.settings.max_cost:g}"
        )

    def settle(self, key: str, asked: Asked, route: Route, completion: Completion, batch: bool = False) -> Reply:
        """Every completion is paid for; only a good one is kept."""
        cost = costs.price(route, completion.usage, batch) if completion.cost_usd is None else completion.cost_usd
        self.budget.charge(cost, asked.worst_usd)
        if completion.problem:
            return failed(completion.problem, cost)
        try:
            value = read_value(completion.text, asked.schema_text)
        except ValueError as error:
            return failed(error, cost)
        kept = self.records.keep_reply(key, StoredReply(value, route.model, asked.run_ids, completion.usage, cost))
        return Reply(kept.value, None, cost)
