import random

import pytest

import rejudge as api
from rejudge.metrics.intervals import Cell, Pairs, shared_by
from tests.conftest import rejudge, report, write
from tests.trials import SAYS_YES, arm, suite

STEADY = dict.fromkeys("abcdefg", "yyy")


def night(name, day, *options, status=None, **cases):
    arm(name, f"2027-01-0{day}T00:00:00Z", **cases)
    return rejudge("score", "eval.yaml", name, *options, status=status)


@pytest.fixture(autouse=True)
def one_arm(own_project):
    suite(layout="{case}-{trial}.jsonl")


@pytest.mark.parametrize(
    ("changed", "status", "said"),
    [
        ({}, 0, "nothing fell beyond noise from old, over 7 cases"),
        ({"a": "yny"}, 0, "Down: a -0.33"),
        ({"a": "nnn", "b": "nnn"}, 1, "the score (1.00 to 0.71)"),
        ({"a": "kkk", "b": "kkk"}, 3, "Make the trials that did not complete again (6 runs, $0.60): a (killed)"),
        ({"new": "nnn"}, 0, "case new: old did not complete it"),
    ],
)
def test_only_a_drop_beyond_noise_fails(changed, status, said):
    night("old", 1, **STEADY)
    assert said in night("new", 2, "--against", "old", status=status, **STEADY | changed).out


def test_a_collapse_on_too_few_runs_is_no_pass():
    night("old", 1, a="y", b="y")
    assert "more trial" in night("new", 2, "--against", "old", status=3, a="n", b="n").out


def test_a_branch_stands_for_its_newest_complete_experiment():
    night("first", 1, "--branch", "main", "--against", "main", status=3, **dict.fromkeys(STEADY, "nnn"))
    night("good", 2, "--branch", "main", **STEADY)
    rejudge("score", "eval.yaml", "good", "--branch", "same-runs")
    night("broken", 3, "--branch", "main", **STEADY | {"a": "kkk"})
    night("mine", 4, "--branch", "topic", "--against", "main", status=1, **dict.fromkeys(STEADY, "nnn"))
    assert report("report", "--against", "main")["against"]["experiment"] == "good"
    assert "Did you mean 'main'" in rejudge("report", "--against", "maain", status=2).err
    assert len(report("diff", "eval.yaml", "--experiments", "main", "topic")) == len(STEADY)
    assert "being reported on" in rejudge("report", "--against", "mine", status=2).err


def test_both_sides_are_judged_by_the_judges_as_they_stand():
    night("old", 1, **STEADY)
    suite([{"name": "j", "sql": "SELECT run_id, final_text = 'never' AS value FROM runs"}], "{case}-{trial}.jsonl")
    arm("new", **STEADY)
    rejudge("ingest", "new", "--suite", "eval.yaml")
    rejudge("report", "eval.yaml", "--against", "old", status=3)
    assert "rejudge judge" in rejudge("diff", "eval.yaml", "--experiments", "old", "new", status=2).err
    rejudge("score", "eval.yaml", "new", "--against", "old", status=0)


def test_a_case_whose_task_changed_is_not_paired():
    suite(layout="{case}-{trial}.jsonl", dataset={"path": "cases"})
    for case in "ab":
        write(f"cases/{case}/input.yaml", "prompt: easy")
    night("old", 1, a="yyyyyyyy", b="yyy")
    write("cases/a/input.yaml", "prompt: hard")
    assert "case a: its task has changed" in night("new", 2, "--against", "old", status=0, a="nnnnnnnn", b="yyy").out


def test_a_count_with_no_scale_may_fall():
    calls = {"name": "calls", "sql": "SELECT run_id, if(experiment = 'old', 90, 1) + trial AS value FROM runs"}
    suite([SAYS_YES, calls], "{case}-{trial}.jsonl")
    night("old", 1, **STEADY)
    night("new", 2, "--against", "old", status=0, **STEADY)


def test_diff_lists_the_cases_that_moved():
    night("old", 1, same="yn", down="y" * 9, up="ny", gone="y")
    night("new", 2, same="ny", down="n" * 9, up="yy")
    rows = report("diff", "eval.yaml", "--experiments", "old", "new")
    assert [(row["case_id"], row["delta"], row["clear"], row["judges"], row["reason"]) for row in rows] == [
        ("down", -1, True, ["j"], None),
        ("up", 0.5, False, ["j"], None),
        ("gone", None, None, [], "only old completed it"),
    ]
    moves = api.open().diff_experiments("eval.yaml", "old", "new")
    assert repr(moves).startswith("2 cases moved from old to new, 1 of them beyond noise")


@pytest.mark.parametrize(("cases", "trials", "judges"), [(7, 3, 5), (40, 5, 20), (60, 1, 30)])
def test_many_comparisons_of_an_unchanged_suite_seldom_raise_an_alarm(cases, trials, judges):
    """Each judge and case on its own would, on most nights."""
    rng, nights, alarms = random.Random(cases), 150, 0

    def cell():
        passed = sum(rng.random() < 0.5 for _ in range(trials))
        return Cell(trials, passed, passed, trials)

    for _ in range(nights):
        whole, *by_judge = (Pairs(tuple((1, cell(), cell()) for _ in range(cases))) for _ in range(judges + 1))
        parts = [*by_judge, *(Pairs((one,)) for one in whole.cells)]
        alarms += whole.interval().high < 0 or any(one.interval(shared_by(len(parts))).high < 0 for one in parts)
    assert alarms / nights <= 0.06


def test_one_of_many_judges_wobbling_raises_no_alarm():
    judges = [
        {"name": f"j{n}", "sql": f"SELECT run_id, {n} > 0 OR final_text = 'y' AS value FROM runs"} for n in range(12)
    ]
    suite(judges, "{case}-{trial}.jsonl")
    night("old", 1, **STEADY)
    night("new", 2, "--against", "old", status=0, **STEADY | dict.fromkeys("abcdef", "yyn"))
    [alone] = [one for one in report("report", "--against", "old")["against"]["deltas"] if one["name"] == "j0"]
    assert alone["high"] < 0
    assert not alone["clear"]
