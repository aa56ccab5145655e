"""What calls cost, by the price list bundled with genai-prices, and the spending cap."""

from contextlib import suppress
from dataclasses import asdict
from threading import Lock
from typing import Any

from rejudge.llm.calls import Usage
from rejudge.llm.questions import Question
from rejudge.llm.routes import Route
from rejudge.wording import count

_PRICE_LISTS = {"anthropic": "anthropic", "bedrock": "aws", "vertex": "google", "claude-code": "anthropic"}
_INQUIRY_CALLS = 4


def text_bytes(question: Question) -> int:
    parts = (question.system, question.schema_text, *question.content)
    return sum(len(part.encode(errors="replace")) for part in parts if isinstance(part, str))


def likely_usage(question: Question) -> Usage:
    tokens = text_bytes(question) // 3 + 1600 * _images(question) + 50
    if question.inquiry:  # Each call repeats what was read before it: half of it all, on average.
        return Usage(_INQUIRY_CALLS * (tokens + question.inquiry.size // 6), _INQUIRY_CALLS * 400)
    return Usage(tokens, min(question.max_tokens, 400))


def worst_price(route: Route, question: Question, batch: bool) -> float | None:
    worst = price(route, worst_usage(question), batch)
    return question.inquiry.most_usd if question.inquiry and worst is not None else worst


def worst_usage(question: Question) -> Usage:
    """No token is shorter than a byte. Providers add the schema again, and some framing of their own."""
    tokens = text_bytes(question) + len(question.schema_text) + 5000 * _images(question) + 1000
    return Usage(tokens, question.max_tokens, cache_write_tokens=tokens)


def price(route: Route, usage: Usage | None, batch: bool = False) -> float | None:
    """In dollars. A server with no price list of its own is taken to charge what the model's maker does."""
    from genai_prices import Usage as PricedUsage
    from genai_prices import calc_price

    if usage is None:
        return None
    lookups: list[dict[str, Any]] = [{"provider_api_url": route.base_url}, {}]
    if route.provider in _PRICE_LISTS:
        lookups = [{"provider_id": _PRICE_LISTS[route.provider]}]
    for lookup in lookups:
        with suppress(LookupError, ValueError):
            context: Any = {"processing": "batch"} if batch else None
            priced = calc_price(PricedUsage(**asdict(usage)), route.model, price_context=context, **lookup)
            return float(priced.total_price)
    return None


def spending(calls: int, usd: float, unpriced_calls: int) -> str:
    made = count(calls, "model call")
    if unpriced_calls == calls:
        return f"{made}, of unknown cost"
    return f"{made}, ${usd:,.4f}" + (f" without the {unpriced_calls:,} of unknown cost" if unpriced_calls else "")


class Budget:
    """Money spent, and money held back for calls whose cost is not known yet."""

    def __init__(self, cap: float | None) -> None:
        self._cap = float("inf") if cap is None else cap
        self._lock = Lock()
        self._held = 0.0
        self.spent = 0.0
        self.calls = 0
        self.unpriced_calls = 0

    def hold(self, amount: float, already_owed: bool = False) -> bool:
        with self._lock:
            fits = already_owed or self.spent + self._held + amount <= self._cap
            self._held += amount if fits else 0
            return fits

    def release(self, amount: float) -> None:
        with self._lock:
            self._held -= amount

    def charge(self, cost: float | None, worst: float) -> None:
        """A call that reports no usage stays held at its worst."""
        with self._lock:
            self.calls += 1
            self.spent += cost or 0
            if cost is None:
                self.unpriced_calls += 1
                self._held += worst


def _images(question: Question) -> int:
    return sum(not isinstance(part, str) for part in question.content)
