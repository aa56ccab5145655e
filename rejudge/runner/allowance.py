"""Sharing out --max-cost, so that the runs under way cannot pass it together."""

from rejudge.llm import Client

USABLE = 0.9
"""An agent learns that it has passed its limit only after the reply that did it, so some is held back."""
_ROUNDING = 1e-9


class Allowance:
    def __init__(self, cap: float, client: Client) -> None:
        """The calls that `client` makes for mocks and judges come out of the same money."""
        self._cap, self._client = cap, client
        self._held = 0.0
        self._open = 0
        self._spent = 0.0
        self._dearest: float | None = None
        self.unknown = False
        """Whether a run completed at a cost that nothing tells. No limit can be kept after that."""

    @property
    def left(self) -> float:
        return max(0.0, self._cap - self._spent - self._client.spent_usd)

    def grant(self, starting: int) -> float | None:
        """What the first of so many runs may spend, or None if it should not start now."""
        free = self.left - self._held
        # The first run goes alone, to learn what one costs.
        if self.unknown or free <= 0 or (self._open if self._dearest is None else free + _ROUNDING < self._dearest):
            return None
        affordable = 1 if self._dearest is None else (free + _ROUNDING) // max(self._dearest, _ROUNDING)
        grant = free / min(starting, affordable)
        self._held += grant
        self._open += 1
        return grant

    def starved(self, grant: float) -> None:
        """That much was too little for a run, so no other is started with about as little."""
        self._dearest = max(self._dearest or 0, grant * 1.5)

    def settle(self, grant: float, cost: float | None, completed: bool) -> None:
        self._open -= 1
        self._held = self._held - grant if self._open else 0.0
        self._spent += cost or 0
        self._client.set_aside(cost or 0)
        self.unknown |= completed and cost is None
        if cost or (cost is not None and completed):
            self._dearest = max(self._dearest or 0, cost / USABLE)
