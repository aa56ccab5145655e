"""Two sides paired by case: an arm and its baseline, or an experiment and an earlier one."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from rejudge.metrics.draws import pairs
from rejudge.metrics.intervals import Pairs, interval_of, shared_by
from rejudge.store.database import Database


class Key(NamedTuple):
    scope: str
    """suite, case, judge or usage."""
    name: str
    arm: str


class Delta(NamedTuple):
    scope: str
    name: str
    arm: str
    baseline: str
    value: float
    low: float | None
    high: float | None
    clear: bool
    """Whether it is beyond noise, given how many were looked at together."""
    cases: int
    n: int
    """Values on both sides together."""
    arm_mean: float
    baseline_mean: float


class Comparison(Struct, frozen=True, dict=True):
    """Of two queries with the columns of `counting.keep_values`."""

    db: Database
    first: str
    second: str

    @cached_property
    def known(self) -> dict[Key, Pairs]:
        return self._paired("x", "x")

    @cached_property
    def worst(self) -> dict[Key, Pairs]:
        """With every unknown at its worst for the first side."""
        return self._paired("worst", "best") if self._has_unknowns else self.known

    @cached_property
    def best(self) -> dict[Key, Pairs]:
        return self._paired("best", "worst") if self._has_unknowns else self.known

    def confidence(self, key: Key) -> float:
        """The suite's own Δs share one chance in twenty of a false alarm, and those of its parts share another."""
        return shared_by(self._families[_family(key)])

    def deltas(self, suite: str, baseline: str) -> Iterator[Delta]:
        for key, found in sorted(self.known.items(), key=lambda item: item[0].scope != "suite"):
            value, *ends = interval_of(found)
            low, high = ends if found.scale.bottom < found.scale.top else (None, None)
            strict = interval_of(found, self.confidence(key))
            clear = not strict.low <= 0 <= strict.high
            name = suite if key.scope == "suite" else key.name
            yield Delta(
                key.scope, name, key.arm, baseline, value, low, high, clear, found.cases, found.runs, *found.means
            )

    @cached_property
    def _families(self) -> Counter[str]:
        return Counter(map(_family, self.known))

    @cached_property
    def _has_unknowns(self) -> bool:
        return bool(self.db.rows(f"FROM (({self.first}) UNION ALL BY NAME ({self.second})) WHERE worst < best LIMIT 1"))

    def _paired(self, first: str, second: str) -> dict[Key, Pairs]:
        sides = (
            f"SELECT * REPLACE ({x} AS x) FROM ({side})" for x, side in ((first, self.first), (second, self.second))
        )
        return {Key(scope, name, arm): found for ((scope, name), arm), found in pairs(self.db, *sides).items()}


def _family(key: Key) -> str:
    return "parts" if key.scope in ("case", "judge") else key.scope
