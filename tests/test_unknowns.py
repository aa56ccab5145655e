"""What is not known, or was not come by fairly, never helps a gate to pass."""

from tests.conftest import rejudge, report, write
from tests.traces import stream
from tests.trials import SAYS_YES, arm, suite

MOSTLY = {"j": {"min_pass_rate": 0.8}}
SCORE = ("score", "eval.yaml", "out")


def test_a_case_that_an_arm_lacks_is_absent_as_often_as_it_ran():
    suite(thresholds=MOSTLY)
    arm("out/with", a="yyy", b="yyy")
    arm("out/without", a="nnn", b="nnn", c="nnn")
    assert "3 absent runs could change that" in rejudge(*SCORE, status=3).out


def test_a_named_baseline_alone_does_not_pass():
    suite(thresholds=MOSTLY, defaults={"baseline": "raw", "layout": "{arm}/{case}-{trial}.jsonl"})
    arm("out/raw", a="y")
    assert "only the baseline arm, raw" in rejudge(*SCORE, status=3).out


def test_choosing_one_baseline_does_not_gate_the_other():
    suite(thresholds=MOSTLY)
    for name, trials in {"with_skill": "y", "old_skill": "y", "without_skill": "n"}.items():
        arm(f"out/{name}", a=trials)
    rejudge(*SCORE, "--baseline", "old_skill", status=0)


def test_a_pass_fail_judge_with_a_range_still_has_unknowns():
    first = {"name": "first", "score_range": [0, 1], "sql": "SELECT run_id, true AS value FROM runs WHERE trial = 1"}
    suite([SAYS_YES, first])
    arm("out/with", a="yy")
    rejudge(*SCORE, "--threshold", 1, status=3)


def test_a_baseline_that_saw_the_key_does_not_raise_delta():
    suite([SAYS_YES, {"name": "leak", "builtin": "answer_key_leak"}], dataset={"path": "cases"})
    write("cases/a/input.yaml", "prompt: Go")
    write("cases/a/annotations.yaml", "answer: y")
    arm("out/with", a="yy")
    arm("out/without", a="y")
    write("out/without/a-2.jsonl", stream("s", reads=["cases/a/annotations.yaml"], says="y"))
    found = report(*SCORE, "--min-delta", 0.4)
    assert "saw the answer key" in " ".join(found["notes"])
    assert (found["deltas"][0]["value"], found["gate"]["decision"]) == (0, "inconclusive")


def test_a_case_of_the_suite_that_left_no_trace_may_have_regressed():
    suite(dataset={"path": "cases"})
    for case in "ab":
        write(f"cases/{case}/input.yaml", "prompt: Go")
    arm("before/with", a="y", b="y")
    arm("out/with", a="y")
    rejudge("score", "eval.yaml", "before", status=0)
    assert "ran in before but not here: b" in rejudge(*SCORE, "--against", "before", status=3).out


def test_a_comparison_or_an_allowance_for_errors_excuses_no_failed_run():
    suite()
    arm("before/with", a="yyy", b="yyy")
    arm("out/with", a="yyy", b="kkk")
    rejudge("score", "eval.yaml", "before", status=0)
    assert "3 failed runs" in rejudge(*SCORE, "--against", "before", status=3).out
    suite(thresholds={"j": {"max_error_rate": 0.1}})
    rejudge(*SCORE, status=3)
