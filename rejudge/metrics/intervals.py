"""Intervals for a mean over this suite's cases, and for a difference of two, which hold with few cases and trials.

Textbook intervals collapse when every trial of a case agrees, as three often do by chance. So the cases share out
some extra trials at each end of the scale. docs/statistics.md has the recipe and its simulation.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

from msgspec import Struct

from rejudge.metrics.student import two_sided_t

CONFIDENCE = 0.95
# Extra trials at each end of the scale. In a difference, the shrinking of the two arms partly cancels.
_PAD_MEAN, _PAD_ARM, _PAD_PAIRS = 1.0, 0.75, 0.5
_MOST_DEGREES = 30
"""Scores are lumpy and skewed, so even many trials do not earn a difference the normal curve's narrow tails."""


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


class Cell(NamedTuple):
    """The values of one case on one arm."""

    n: float
    total: float
    squares: float
    executions: float
    """Fewer than n where runs came from one batch, and so rise and fall together."""

    @classmethod
    def of(cls, n: float, value: float) -> "Cell":
        return cls(n, n * value, n * value * value, n)

    def on(self, scale: "Scale") -> "Cell":
        """With the values put from 0 to 1."""
        if (scale.bottom, scale.top) == (0, 1):
            return self
        bottom, span = scale.bottom, scale.span
        squares = self.squares - 2 * bottom * self.total + self.n * bottom * bottom
        return Cell(self.n, (self.total - self.n * bottom) / span, squares / (span * span), self.executions)

    def padded(self, extra: float) -> tuple[float, float]:
        """The mean, and its variance."""
        size = self.n + 2 * extra
        centre = (self.total + extra) / size
        return centre, max(0.0, (self.squares + extra) / size - centre * centre) / (size - 1)


class Scale(NamedTuple):
    bottom: float = 0.0
    top: float = 1.0
    bounded: bool = True
    """If not, its ends are only the least and the greatest value seen."""

    @property
    def span(self) -> float:
        return self.top - self.bottom or abs(self.top) or 1.0


SHARE = Scale()


class Sample(Struct, frozen=True):
    """Values by case. Cases whose values are alike are listed once, with their number."""

    cells: tuple[tuple[int, Cell], ...]
    scale: Scale = SHARE
    by_case: bool = True
    """Whether the mean is of the cases' means, or of all the values."""

    @property
    def cases(self) -> int:
        return sum(alike for alike, _ in self.cells)

    @property
    def runs(self) -> int:
        return round(sum(alike * cell.n for alike, cell in self.cells))

    def plus(self, n: int, value: float) -> "Sample":
        return Sample((*self.cells, (1, Cell.of(n, value))), self.scale, self.by_case) if n else self

    def interval(self, confidence: float = CONFIDENCE) -> Interval:
        arm = _Arm.of([(alike, cell.on(self.scale)) for alike, cell in self.cells], _PAD_MEAN, self.by_case)
        margin = two_sided_t(max(round(arm.draws) - 1, 1), confidence) * math.sqrt(arm.variance)
        # Padding pulls the centre to the middle, too far where all but a case or two are sure to pass.
        low, high = min(arm.centre, arm.mean) - margin, max(arm.centre, arm.mean) + margin
        if self.scale.bounded:
            # No values on a scale vary more than coin tosses do. With one trial of each case, that says more.
            least, most = _wilson(arm.mean, arm.tosses, confidence)
            low, high = max(low, least), min(high, most)
        elif self.scale.bottom >= 0:
            # Such values are counts, costs or times.
            low = max(low, -self.scale.bottom / self.scale.span)
        ends = (arm.mean, low, high)
        return Interval(*(self.scale.bottom + end * self.scale.span for end in ends))


class Pairs(Struct, frozen=True):
    """The same cases on two arms. Its mean is the first arm's less the second's."""

    cells: tuple[tuple[int, Cell, Cell], ...]
    scale: Scale = SHARE

    @property
    def cases(self) -> int:
        return sum(alike for alike, _, _ in self.cells)

    @property
    def runs(self) -> int:
        return round(sum(alike * (first.n + second.n) for alike, first, second in self.cells))

    @property
    def means(self) -> tuple[float, float]:
        firsts = math.fsum(alike * first.total / first.n for alike, first, _ in self.cells)
        seconds = math.fsum(alike * second.total / second.n for alike, _, second in self.cells)
        return firsts / self.cases, seconds / self.cases

    def interval(self, confidence: float = CONFIDENCE) -> Interval:
        cells = [(alike, first.on(self.scale), second.on(self.scale)) for alike, first, second in self.cells]
        first = _Arm.of([(alike, cell) for alike, cell, _ in cells], _PAD_ARM, True)
        second = _Arm.of([(alike, cell) for alike, _, cell in cells], _PAD_ARM, True)
        centre, variance = first.centre - second.centre, first.variance + second.variance
        degrees = first.draws + second.draws - 2
        single = sum(alike for alike, one, other in cells if min(one.n, other.n) < 2)
        if 2 * single > self.cases and not (first.batched or second.batched):
            centre, variance = _between_cases(cells)
            degrees = 2 * self.cases - 2
        margin = two_sided_t(min(max(round(degrees), 1), _MOST_DEGREES), confidence) * math.sqrt(variance)
        mean = round(first.mean - second.mean, 12)
        low, high = min(centre, mean) - margin, max(centre, mean) + margin
        if self.scale.bounded:
            low, high = max(low, -1.0), min(high, 1.0)
        return Interval(*(end * self.scale.span for end in (mean, low, high)))


@lru_cache(4096)
def interval_of(values: Sample | Pairs, confidence: float = CONFIDENCE) -> Interval:
    """For single cases, thousands of which have the same few values."""
    return values.interval(confidence)


def shared_by(comparisons: int, confidence: float = CONFIDENCE) -> float:
    """The confidence that each of so many intervals needs for all to hold together (Bonferroni)."""
    return 1 - (1 - confidence) / max(comparisons, 1)


class _Arm(NamedTuple):
    mean: float
    centre: float
    variance: float
    draws: float
    tosses: float
    """The number of equal, independent draws that would say as much."""
    batched: bool

    @classmethod
    def of(cls, cells: Sequence[tuple[int, Cell]], pad: float, by_case: bool) -> "_Arm":
        extra = pad / sum(alike for alike, _ in cells)
        weights = mean = centre = variance = spread = draws = executions = 0.0
        for alike, cell in cells:
            weight = 1.0 if by_case else cell.n
            own_centre, own_variance = cell.padded(extra)
            weights += alike * weight
            mean += alike * weight * cell.total / cell.n
            centre += alike * weight * own_centre
            variance += alike * weight * weight * own_variance
            spread += alike * weight * weight / cell.n
            draws += alike * cell.n
            executions += alike * cell.executions
        mean = min(max(mean / weights, 0.0), 1.0)
        if executions < draws - 1e-6:
            tosses = max(executions, 1.0)
            return cls(mean, *Cell(tosses, mean * tosses, mean * tosses, tosses).padded(pad), tosses, tosses, True)
        return cls(mean, centre / weights, variance / (weights * weights), draws, weights * weights / spread, False)


def _between_cases(cells: Sequence[tuple[int, Cell, Cell]]) -> tuple[float, float]:
    """One trial shows no spread within a case. The spread of the differences between cases is at least as great."""
    differences = [(alike, first.total / first.n - second.total / second.n) for alike, first, second in cells]
    size = sum(alike for alike, _ in differences) + 2 * _PAD_PAIRS
    centre = sum(alike * difference for alike, difference in differences) / size
    squares = sum(alike * difference * difference for alike, difference in differences) + 2 * _PAD_PAIRS
    return centre, max(0.0, squares / size - centre * centre) / (size - 1)


def _wilson(rate: float, n: float, confidence: float) -> tuple[float, float]:
    """Wilson's score interval, with the correction for continuity."""
    z = NormalDist().inv_cdf((1 + confidence) / 2)

    def end(sign: int) -> float:
        p = rate + sign * 0.5 / n
        if not 0 < p < 1:
            return float(p >= 1)
        return (p + z * z / (2 * n) + sign * z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))) / (1 + z * z / n)

    return end(-1), end(1)
