from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rejudge.metrics.gate import Gaps, decide
from rejudge.metrics.tallies import Tally
from rejudge.schemas.suite import Judge, Threshold
from tests.conftest import rejudge, report, write
from tests.traces import runs, stream

SAYS_YES = "judges: [{name: j, sql: \"SELECT run_id, final_text = 'yes' AS value FROM runs\"}]\n"


def decision(threshold, score_range=None, absent=0, **counts):
    counts.setdefault("total", counts.get("passed", 0))
    thresholds = {"j": Threshold(**threshold)} if threshold else {}
    gaps = Gaps({"a": absent}, {"a": counts.get("failed_runs", 0)}, 0)
    return decide([Judge(name="j", score_range=score_range)], thresholds, [Tally("j", "a", **counts)], gaps).decision


@given(st.integers(1, 6), st.data(), st.lists(st.integers(0, 2), min_size=4, max_size=4), st.integers(0, 10))
def test_the_gate_decides_only_what_every_way_of_settling_the_unknowns_agrees_on(n, data, unknowns, tenths):
    passed = data.draw(st.integers(0, n))
    settled = product(("pass", "fail", "skip"), repeat=min(sum(unknowns), 8))
    held = {10 * (passed + way.count("pass")) >= tenths * (n + len(way) - way.count("skip")) for way in settled}
    expected = "inconclusive" if len(held) == 2 else "pass" if held == {True} else "fail"
    counts = dict(zip(("errors", "missing", "failed_runs", "absent"), unknowns, strict=True))
    assert decision({"min_pass_rate": tenths / 10}, passed=passed, failed=n - passed, **counts) == expected


@pytest.mark.parametrize(
    ("threshold", "counts", "expected"),
    [
        ({"min_pass_rate": 0}, {"skipped": 3}, "inconclusive"),
        ({"min_pass_rate": 0.5}, {"numbers": 3, "total": 9}, "inconclusive"),
        ({"min_mean": 3}, {"numbers": 3, "total": 12, "errors": 1}, "inconclusive"),
        ({"min_mean": 3}, {"numbers": 3, "total": 12, "errors": 1, "score_range": (1, 5)}, "pass"),
        ({"min_mean": 3}, {"numbers": 3, "total": 3, "errors": 1, "score_range": (1, 5)}, "fail"),
        ({"min_pass_rate": 1, "max_error_rate": 0.2}, {"passed": 4, "errors": 1}, "pass"),
        ({"min_pass_rate": 0.1, "max_error_rate": 0.2}, {"passed": 3, "errors": 1}, "inconclusive"),
        ({"min_pass_rate": 1, "max_error_rate": 0.5}, {"passed": 4, "failed_runs": 1}, "inconclusive"),
        ({}, {"passed": 1, "failed": 1}, "pass"),
        ({}, {"passed": 1, "missing": 1}, "inconclusive"),
        ({}, {"passed": 1, "failed_runs": 1}, "inconclusive"),
    ],
)
def test_thresholds(threshold, counts, expected):
    assert decision(threshold, **counts) == expected


def test_a_failed_run_is_no_unknown_for_a_judge_that_its_case_rules_out():
    write("cases/a/annotations.yaml", "asked: true")
    write("cases/b/annotations.yaml", "asked: false")
    runs("out", a="yes")
    write("out/b.jsonl", stream("b", finished=False))
    for condition, status in (("annotations['asked']", 0), ("outputs['cost_usd']", 3)):
        judges = SAYS_YES.replace("name: j,", f'name: j, if: "{condition}",')
        write("eval.yaml", judges + "dataset: {path: cases}\nthresholds: {j: {min_pass_rate: 1}}")
        rejudge("score", "eval.yaml", "out", status=status)


def test_every_arm_but_the_baseline_is_gated():
    write("eval.yaml", SAYS_YES + "defaults: {layout: '{arm}/{case}.jsonl'}\nthresholds: {j: {min_pass_rate: 1}}")
    runs("out/with", a="yes")
    runs("out/without", a="no")
    rejudge("score", "eval.yaml", "out", status=0)
    rejudge("report", "--baseline", "with", status=1)
    assert "Did you mean 'without'" in rejudge("report", "--baseline", "withot", status=2).err


def test_a_cases_score_is_the_mean_over_completed_trials_of_the_weighted_share_passed():
    always = "{name: k, weight: 3, sql: 'SELECT run_id, true AS value FROM runs'}, {name: n, check: return 7}]"
    write("eval.yaml", SAYS_YES.replace("]", ", " + always))
    for trial, says in enumerate(("yes", "no"), 1):
        write(f"out/a-{trial}.jsonl", stream(says, says=says))
    write("out/a-3.jsonl", stream("killed", finished=False))
    write("out/b-1.jsonl", "")
    cases = report("score", "eval.yaml", "out", "--layout", "{case}-{trial}.jsonl")["cases"]
    assert [(case["score"], case["flaky"], case["reason"]) for case in cases] == [
        (0.875, True, None),
        (None, False, "no run of it completed"),
    ]


def test_a_gated_arm_cannot_pass_on_the_baselines_runs():
    write("eval.yaml", SAYS_YES + "defaults: {layout: '{arm}/{case}.jsonl'}\nthresholds: {j: {min_pass_rate: 1}}")
    runs("out/without", a="yes", b="yes")
    assert "only the baseline arm" in rejudge("score", "eval.yaml", "out", status=3).out
    runs("out/with", a="yes")
    assert report("score", "eval.yaml", "out")["absent_runs"] == [{"case_id": "b", "arm": "with", "trial": 1}]
    rejudge("report", status=3)
