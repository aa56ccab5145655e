import math
import random
from collections import Counter
from functools import cache
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rejudge.metrics.intervals import Cell, Pairs, Sample, Scale
from rejudge.metrics.student import two_sided_t
from tests.conftest import report, score, write
from tests.traces import stream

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
REPEATS = 1600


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


@pytest.mark.parametrize(("cases", "trials"), [(3, 1), (3, 2), (3, 5), (7, 1), (7, 3), (20, 2), (100, 1), (40, 5)])
def test_intervals_cover_the_truth_in_a_seeded_simulation(cases, trials):
    rng = random.Random(cases * trials)
    for (kind, true_rate), scale in product(TRUE_RATES.items(), SCALES):
        rates = [true_rate(rng) for _ in range(cases)]
        lower = [round(max(rate - 0.3, 0), 2) for rate in rates]
        arm, twin, worse = (
            list(zip(*(rng.choices(*outcomes(scale, rate, trials), k=REPEATS) for rate in own), strict=True))
            for own in (rates, rates, lower)
        )
        gains, alike = intervals(Pairs, arm, worse), intervals(Pairs, arm, twin)
        assert coverage(intervals(Sample, arm), sum(rates) / cases) >= 0.93, (kind, scale)
        assert coverage(gains, (sum(rates) - sum(lower)) / cases) >= 0.93, (kind, scale)
        assert 1 - coverage(alike, 0) <= 0.06, (kind, scale)
        if (cases, trials) == (7, 3):
            assert max(mean(found, lambda one: one.high - one.low) for found in (gains, alike)) <= 0.62, (kind, scale)


@pytest.mark.parametrize(("degrees", "expected"), [(1, 12.7062), (4, 2.7764), (29, 2.0452), (1000, 1.9623)])
def test_t_quantiles(degrees, expected):
    assert two_sided_t(degrees) == pytest.approx(expected, abs=1e-4)


TRIALS = st.lists(st.sampled_from([0, 0.25, 0.5, 1]), min_size=1, max_size=4)


@given(st.lists(st.tuples(TRIALS, TRIALS), min_size=1, max_size=6))
def test_a_difference_turns_with_its_arms_and_stretches_with_its_scale(cases):
    value, low, high = Pairs(tuple((1, cell(a), cell(b)) for a, b in cases)).interval()
    assert -1 <= low <= value <= high <= 1
    assert value == pytest.approx(sum(sum(a) / len(a) - sum(b) / len(b) for a, b in cases) / len(cases))
    assert Pairs(tuple((1, cell(b), cell(a)) for a, b in cases)).interval() == pytest.approx((-value, -high, -low))
    stars = Pairs(tuple((1, cell(a, 1, 4), cell(b, 1, 4)) for a, b in cases), Scale(1, 5))
    assert stars.interval() == pytest.approx((4 * value, 4 * low, 4 * high), abs=1e-6)


def test_one_trial_of_each_case_still_says_something():
    assert Sample(((10, Cell.of(1, 1)),)).interval().low == pytest.approx(0.6555, abs=1e-4)
    steady = ((45, Cell.of(1, 1), Cell.of(1, 1)), (45, Cell.of(1, 0), Cell.of(1, 0)))
    assert Pairs((*steady, (10, Cell.of(1, 0), Cell.of(1, 1)))).interval().high < -0.03


def test_a_report_has_an_interval_for_each_judge_and_each_arm():
    for case, trial in product("abcdefg", (1, 2, 3)):
        write(f"out/{case}-{trial}.jsonl", stream(f"{case}{trial}", says="no" if case == "a" or trial == 1 else "yes"))
    stars = "SELECT run_id, if(final_text = 'yes', 5, 1) AS value FROM runs"
    score(
        {"name": "yes_", "sql": "SELECT run_id, final_text = 'yes' AS value FROM runs"},
        {"name": "stars", "sql": stars, "score_range": [1, 5]},
        {"name": "unbounded", "sql": stars},
        options=["--layout", "{case}-{trial}.jsonl"],
    )
    result = report("report")
    rate, scaled, unbounded = result["judges"]
    # Wilson's corrected interval for 12 of 21, which here lies within the padded t's 0.3317 to 0.7987.
    assert (rate["low"], rate["high"]) == pytest.approx((0.3444, 0.7741), abs=1e-4)
    assert (scaled["low"], scaled["high"]) == pytest.approx((1 + 4 * rate["low"], 1 + 4 * rate["high"]))
    assert (unbounded["low"], unbounded["high"]) == pytest.approx((1 + 4 * 0.3317, 1 + 4 * 0.7987), abs=1e-3)
    assert [result["arms"][0][name] for name in ("score", "low", "high")] == pytest.approx(
        [rate["mean"], rate["low"], rate["high"]]
    )


def test_the_runs_of_one_batch_are_one_draw():
    write("out/stdout.log", stream("batch"))
    write("out/case_order.yaml", str([f"case-{n}" for n in range(30)]))
    score({"name": "j", "sql": "SELECT run_id, true AS value FROM runs"})
    [judge] = report("report")["judges"]
    assert (judge["n"], judge["mean"], judge["low"]) == (30, 1, pytest.approx(0.0546, abs=1e-4))
