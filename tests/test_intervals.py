import random
from itertools import product

import pyarrow as pa
import pytest

from rejudge.metrics.intervals import intervals
from rejudge.metrics.student import two_sided_t
from rejudge.store.database import Database
from rejudge.store.folder import Folder
from tests.conftest import report, score, write
from tests.traces import stream

TRUE_RATES = {
    "easy": lambda rng: rng.betavariate(9, 1),
    "hard": lambda rng: rng.betavariate(1, 9),
    "even": lambda rng: 0.5,
    "mixed": lambda rng: rng.random(),
    "all-or-nothing": lambda rng: rng.choice((0.02, 0.98)),
}
DRAWS = {
    "pass/fail": lambda rng, rate: float(rng.random() < rate),
    "graded": lambda rng, rate: sum(rng.random() < rate for _ in range(4)) / 4,
    "graded, with wipe-outs": lambda rng, rate: (rate + 1) / 2 if rng.random() < 2 * rate / (rate + 1) else 0.0,
}


@pytest.mark.parametrize(("degrees", "expected"), [(1, 12.7062), (4, 2.7764), (29, 2.0452), (1000, 1.9623)])
def test_t_quantiles(degrees, expected):
    assert two_sided_t(degrees) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("cases", "trials"), [(3, 1), (3, 5), (7, 3), (20, 2), (100, 1), (40, 5)])
def test_intervals_cover_the_truth_in_a_seeded_simulation(cases, trials):
    rng, repeats = random.Random(cases * trials), 600
    with Database(Folder.locate()) as db:
        for (kind, true_rate), (scale, draw) in product(TRUE_RATES.items(), DRAWS.items()):
            suites = [[true_rate(rng) for _ in range(cases)] for _ in range(repeats)]
            keys, case_ids, _ = zip(*product(range(repeats), range(cases), range(trials)), strict=True)
            drawn = [draw(rng, suites[key][case]) for key, case in zip(keys, case_ids, strict=True)]
            db.load("draws", pa.table({"key": keys, "case_id": case_ids, "x": drawn}))
            found = intervals(db, "FROM draws", by_case=True)
            covered = sum(found[key].low <= sum(rates) / cases <= found[key].high for key, rates in enumerate(suites))
            assert covered / repeats >= 0.93, (kind, scale)


def test_a_report_has_an_interval_for_each_judge_with_a_scale_and_each_arm():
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
    # Worked by hand: six cases at (2 + 1/7) / (3 + 2/7), one at (1/7) / (3 + 2/7), and t on 20 degrees of freedom.
    assert (rate["low"], rate["high"]) == pytest.approx((0.3317, 0.7987), abs=1e-4)
    assert (scaled["low"], scaled["high"]) == pytest.approx((1 + 4 * rate["low"], 1 + 4 * rate["high"]))
    assert (unbounded["low"], unbounded["high"]) == (None, None)
    assert [result["arms"][0][name] for name in ("score", "low", "high")] == pytest.approx(
        [rate["mean"], rate["low"], rate["high"]]
    )


def test_the_runs_of_one_batch_are_one_draw():
    write("out/stdout.log", stream("batch"))
    write("out/case_order.yaml", str([f"case-{n}" for n in range(30)]))
    score({"name": "j", "sql": "SELECT run_id, true AS value FROM runs"})
    [judge] = report("report")["judges"]
    assert (judge["n"], judge["mean"], judge["low"]) == (30, 1, 0)
