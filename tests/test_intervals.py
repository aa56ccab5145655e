from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rejudge.metrics.intervals import Cell, Pairs, Sample, Scale
from rejudge.metrics.student import two_sided_t
from tests.conftest import report, score, write
from tests.interval_simulation import cell, coverage, outcomes, settings
from tests.traces import stream


@pytest.mark.parametrize(("cases", "trials"), [(3, 1), (3, 2), (3, 5), (7, 1), (7, 3), (20, 2), (100, 1), (40, 5)])
def test_intervals_cover_the_truth_in_a_seeded_simulation(cases, trials):
    for found in settings(cases, trials, repeats=1600):
        assert min(found["score"], found["delta"]) >= 0.93, found
        assert found["false_alarms"] <= 0.06, found
        assert (cases, trials) != (7, 3) or max(found["widths"]) <= 0.63, found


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


@pytest.mark.parametrize(("cases", "trials", "rate"), [(7, 5, 0.3), (30, 3, 0.5), (100, 5, 0.3)])
def test_one_flaky_case_among_sure_ones_is_covered(cases, trials, rate):
    cells, chances = outcomes("pass/fail", rate, trials)
    found = [Sample(((cases - 1, Cell.of(trials, 1)), (1, one))).interval() for one in cells]
    assert coverage(list(zip(found, chances, strict=True)), (cases - 1 + rate) / cases) >= 0.93
    never = Cell.of(trials, 0)
    found = [Pairs(((cases - 1, Cell.of(trials, 1), never), (1, one, never))).interval() for one in cells]
    assert coverage(list(zip(found, chances, strict=True)), (cases - 1 + rate) / cases) >= 0.93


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
    # Wilson's corrected interval for 12 of 21, which here lies within the padded t's 0.3317 to 0.8049.
    assert (rate["low"], rate["high"]) == pytest.approx((0.3444, 0.7741), abs=1e-4)
    assert (scaled["low"], scaled["high"]) == pytest.approx((1 + 4 * rate["low"], 1 + 4 * rate["high"]))
    assert (unbounded["low"], unbounded["high"]) == pytest.approx((1 + 4 * 0.3317, 1 + 4 * 0.8049), abs=1e-3)
    assert [result["arms"][0][name] for name in ("score", "low", "high")] == pytest.approx(
        [rate["mean"], rate["low"], rate["high"]]
    )


def test_the_runs_of_one_batch_are_one_draw():
    write("out/stdout.log", stream("batch"))
    write("out/case_order.yaml", str([f"case-{n}" for n in range(30)]))
    score({"name": "j", "sql": "SELECT run_id, true AS value FROM runs"})
    [judge] = report("report")["judges"]
    assert (judge["n"], judge["mean"], judge["low"]) == (30, 1, pytest.approx(0.0546, abs=1e-4))


def test_a_count_has_no_interval_below_zero():
    found = Sample(((3, Cell.of(1, 1)), (1, Cell.of(1, 40))), Scale(1, 40, bounded=False)).interval()
    assert (found.mean, found.low) == pytest.approx((10.75, 0))
