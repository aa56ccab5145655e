"""A seeded simulation of synthetic suites, whose true scores are known."""

import math
import random
from collections import Counter
from functools import cache
from itertools import product

from rejudge.metrics.intervals import Cell, Pairs, Sample

TRUE_RATES = {
    "easy": lambda rng: round(rng.betavariate(9, 1), 1),
    "hard": lambda rng: round(rng.betavariate(1, 9), 1),
    "even": lambda rng: 0.5,
    "mixed": lambda rng: round(rng.random(), 1),
    "all-or-nothing": lambda rng: rng.choice((0.02, 0.98)),
}
# The values that a run can score, and their chances for a case whose true score is p.
SCALES = {
    "pass/fail": lambda p: {0.0: 1 - p, 1.0: p},
    "graded": lambda p: {0.0: (1 - p) ** 2, 0.5: 2 * p * (1 - p), 1.0: p * p},
    "graded, with wipe-outs": lambda p: {0.0: (1 - p) / (1 + p), (1 + p) / 2: 2 * p / (1 + p)},
}


@cache
def outcomes(scale, rate, trials):
    """Each way that a case's trials can go, and its chance."""
    chances = Counter()
    for values in product(SCALES[scale](rate).items(), repeat=trials):
        scores = sorted(value for value, _ in values)
        chances[cell(scores)] += math.prod(chance for _, chance in values)
    return list(chances), list(chances.values())


def cell(values, bottom=0, span=1):
    scaled = [bottom + span * value for value in values]
    return Cell(len(values), sum(scaled), sum(x * x for x in scaled), len(values))


def intervals(kind, *arms):
    """An arm is the cells of every case, for each repeat."""
    repeats = (Counter(zip(*cells, strict=True)) for cells in zip(*arms, strict=True))
    alike = Counter(tuple((n, *cells) for cells, n in sorted(repeat.items())) for repeat in repeats)
    return [(kind(cells).interval(), times) for cells, times in alike.items()]


def mean(found, measure):
    return sum(measure(interval) * times for interval, times in found) / sum(times for _, times in found)


def coverage(found, truth):
    return mean(found, lambda interval: interval.low - 1e-9 <= truth <= interval.high + 1e-9)


def settings(cases, trials, repeats):
    """For each kind of suite: how often intervals hold, how often twin arms are told apart, and how wide Δ's is."""
    rng = random.Random(cases * trials)
    for (kind, true_rate), scale in product(TRUE_RATES.items(), SCALES):
        rates = [true_rate(rng) for _ in range(cases)]
        lower = [round(max(rate - 0.3, 0), 2) for rate in rates]
        arm, twin, worse = (
            list(zip(*(rng.choices(*outcomes(scale, rate, trials), k=repeats) for rate in own), strict=True))
            for own in (rates, rates, lower)
        )
        gains, alike = intervals(Pairs, arm, worse), intervals(Pairs, arm, twin)
        yield {
            "setting": (cases, trials, kind, scale),
            "score": coverage(intervals(Sample, arm), sum(rates) / cases),
            "delta": coverage(gains, (sum(rates) - sum(lower)) / cases),
            "false_alarms": 1 - coverage(alike, 0),
            "widths": [mean(found, lambda one: one.high - one.low) for found in (gains, alike)],
        }
