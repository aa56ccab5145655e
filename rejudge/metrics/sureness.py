"""Reading a threshold off a mean or off its interval, and saying how many more trials would settle it."""

import math
from typing import Literal

from msgspec import Struct

from rejudge.metrics.intervals import CONFIDENCE, Pairs, Sample, interval_of, shared_by
from rejudge.wording import count, dollars, percent

Decision = Literal["pass", "fail", "inconclusive"]
TOLERANCE = 1e-9
MOST_GROWTH = 50


class Sureness(Struct, frozen=True):
    confidence: float | None = None
    """Without one, thresholds are read off the means."""
    thresholds: int = 1
    """Any one of them can fail the gate, so they share the risk of a false alarm. To pass, all must hold anyway."""
    run_cost: float | None = None

    def decide(self, worst: Sample | Pairs, best: Sample | Pairs, required: float) -> Decision:
        """`worst` and `best` are the values with every unknown at its worst, and at its best."""
        if self.confidence is None:
            least, most = interval_of(worst).mean, interval_of(best).mean
        else:
            least = interval_of(worst, self.confidence).low
            most = interval_of(best, shared_by(self.thresholds, self.confidence)).high
        return "pass" if least >= required - TOLERANCE else "fail" if most < required - TOLERANCE else "inconclusive"

    def stated(self, values: Sample | Pairs, mark: float) -> str:
        level = self.confidence or CONFIDENCE
        found, strict = interval_of(values, level), interval_of(values, shared_by(self.thresholds, level))
        stated = f"the {percent(level)} interval is {found.low:.3g} to {found.high:.3g}"
        if found.high < mark <= strict.high:
            stated += f", or up to {strict.high:.3g} allowing for {count(self.thresholds, 'threshold')} at once"
        return stated

    def growth(self, values: Sample | Pairs, mark: float) -> float:
        """How many times the trials would take the interval off `mark`, as it narrows with their square root."""
        level = self.confidence or CONFIDENCE
        found = interval_of(values, level)
        if found.mean < mark:
            found = interval_of(values, shared_by(self.thresholds, level))
        reach = found.high - found.mean if found.mean < mark else found.mean - found.low
        return (reach / gap) ** 2 if (gap := abs(found.mean - mark)) > TOLERANCE else math.inf

    def more_trials(self, values: Sample | Pairs, mark: float) -> str:
        if (growth := self.growth(values, mark)) > MOST_GROWTH:
            return f"it is too near {mark:g} for more trials to settle at any likely cost"
        cells = values.cases * (2 if isinstance(values, Pairs) else 1)
        trials = max(1, math.ceil((growth - 1) * values.runs / cells))
        each = " of each case" * (values.cases > 1) + " on each side" * isinstance(values, Pairs)
        return f"about {count(trials, 'more trial')}{each} would settle it ({self.price(trials * cells)})"

    def price(self, runs: int) -> str:
        return count(runs, "run") + (f", {dollars(runs * self.run_cost)}" if self.run_cost else "")
