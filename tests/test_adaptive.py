"""`--adaptive` against a fixed five trials, in seeded simulations of the real gate."""

import random
from types import SimpleNamespace

import pyarrow as pa
import pytest

from rejudge.ingest.found import Planned
from rejudge.metrics.early_stop import RISK, is_out_of_reach
from rejudge.metrics.gate import Check, Gate
from rejudge.runner.adaptive import next_wave
from rejudge.store.database import Database
from rejudge.store.folder import Folder
from tests.adaptive_simulation import GATES, simulate, suites


@pytest.mark.parametrize("gate", GATES)
def test_it_needs_at_most_half_the_runs_and_is_wrong_no_more_often(gate):
    with Database(Folder.locate(None)) as db:
        totals = simulate(db, gate, suites(seed=1, count=100))
    assert totals["runs"] <= totals["fixed_runs"] / 2
    assert totals["wrong"] <= totals["fixed_wrong"] and totals["fixed_wrong"] > 0
    assert gate != "cases" or totals["differ"] == 0


@pytest.mark.parametrize("rates", [[0.8] * 7, [0.8] * 20, [1.0, 0.6] * 5, [1.0] * 8 + [0.0] * 2])
@pytest.mark.parametrize("trials", [3, 12])
def test_a_suite_that_just_meets_its_threshold_is_seldom_failed_early(rates, trials):
    chance, failed = random.Random(0), 0
    for _ in range(300):
        passed = 0
        for done in range(1, trials):
            passed += sum(chance.random() < rate for rate in rates)
            if is_out_of_reach(passed, done * len(rates), 0.8, trials - 1):
                failed += 1
                break
    assert failed / 300 <= RISK


def test_the_test_is_the_exact_binomial_one():
    """Of 10 at 0.8, four or fewer pass with chance 0.0064, and five or fewer with 0.0328."""
    assert [is_out_of_reach(passed, 10, 0.8, 4) for passed in (4, 5)] == [True, False]
    assert [is_out_of_reach(4, 10, 0.8, tests) for tests in (7, 8)] == [True, False]
    assert is_out_of_reach(7000, 10_000, 0.8, 4) and not is_out_of_reach(0, 10, 1, 4)


def test_open_cases_go_weakest_first_each_with_its_baseline():
    untried = [Planned(case, arm, trial) for trial in (2, 3) for case in "abc" for arm in ("with", "without")]
    check = Check(None, "with", "case_score", 0.8, "inconclusive", "", ("a", "c"))
    cases = pa.table({"case_id": [*"abc"], "arm": ["with"] * 3, "score": [1, 0, 0.5]})
    findings = SimpleNamespace(gate=Gate("inconclusive", [], [check]), cases=cases, gated_arms=["with"])
    assert next_wave(findings, untried, 1) == [("c", "with", 2), ("c", "without", 2)]
    assert [slot.case_id for slot in next_wave(findings, untried, 99)] == [*"ccaa"]
