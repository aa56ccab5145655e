"""What a run would have cost at list prices, for traces that count tokens but not money."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from rejudge.ingest.session import Reply, Tokens, total_tokens

_ROUTING = re.compile(r"^(?:.*/)?(?:(?:\w+\.)?anthropic\.)?|\[1m\]$|-v\d+:\d+$")
"""What gateways and clouds add to a model's name."""
_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")

Tiers = list[tuple[int, float]]
"""Dollars for a token, in calls whose input is larger than the first figure. The highest tier comes first."""


def estimated_cost(
    model: str | None, tokens: Tokens, at: datetime | None, replies: Sequence[Reply] = (), thought_tokens: int = 0
) -> float | None:
    """Call by call if the replies account for all the tokens. None unless every model's price is known."""
    if tokens[0] is None or tokens[1] is None:
        return None
    day = at and datetime(at.year, at.month, at.day, tzinfo=UTC)
    by_call = total_tokens([reply.tokens for reply in replies]) == tokens
    cost = 0.0
    for reply in replies if by_call else [Reply(0, None, None, model, tokens, 0, thought_tokens)]:
        if not any(reply.tokens):
            continue
        if not reply.model or not (rates := _rates(reply.model[:200], day)):
            return None
        uncached, output, read, write = [count or 0 for count in reply.tokens]
        output += reply.thought_tokens
        size, hour = (uncached + read + write) * by_call, min(reply.hour_cache_tokens, write)
        for count, tiers in zip((uncached, output, read, write - hour, hour), rates, strict=True):
            cost += count and count * next(rate for start, rate in tiers if size > start)
    return cost or None


@lru_cache(maxsize=4096)
def _rates(model: str, day: datetime | None) -> list[Tiers] | None:
    from genai_prices import Usage, calc_price

    with suppress(LookupError, ValueError):
        listed = calc_price(Usage(), _ROUTING.sub("", model), genai_request_timestamp=day).model_price
        uncached, output, read, write, hour = (getattr(listed, name, None) for name in _RATES)
        if uncached and output:
            return [*map(_tiers, (uncached, output, read or uncached, write or uncached, hour or write or uncached))]
    return None


def _tiers(price: Any) -> Tiers:
    steps = [(tier.start, tier.price) for tier in getattr(price, "tiers", ())] + [(-1, getattr(price, "base", price))]
    return [(start, float(per_million) / 1e6) for start, per_million in sorted(steps, reverse=True)]
