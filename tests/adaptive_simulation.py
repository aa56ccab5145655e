"""Made-up suites, run through the product's own scheduler and gate. Only the judging of runs is left out."""

import random
from collections import Counter
from types import SimpleNamespace

import pyarrow as pa

from rejudge.ingest.found import Planned
from rejudge.metrics import early_stop
from rejudge.metrics.case_gate import case_checks
from rejudge.metrics.gate import Gaps, decide
from rejudge.metrics.sureness import Sureness
from rejudge.metrics.tallies import Tally
from rejudge.runner.adaptive import next_wave
from rejudge.schemas.suite import Judge, Threshold

THRESHOLD, TRIALS, ARM = 0.8, 5, "with"
GATES = ("cases", "min_pass_rate")
_JUDGE = Judge(name="j")


def suites(seed, count, low=0.0, high=1.0):
    """Each case's chance of passing, and every planned trial's result. In every other suite the cases differ."""
    chance = random.Random(seed)
    for index in range(count):
        score, size = low + (high - low) * (index + 0.5) / count, chance.randint(7, 20)
        offsets = [chance.uniform(-1, 1) * min(score, 1 - score) * (index % 2) for _ in range(size // 2)]
        rates = [score + offset for offset in (*offsets, *(-one for one in offsets), *[0] * (size % 2))]
        chance.shuffle(rates)
        planned = (
            (Planned(f"c{case}", ARM, trial), rate) for trial in range(1, TRIALS + 1) for case, rate in enumerate(rates)
        )
        yield rates, {slot: chance.random() < rate for slot, rate in planned}


def findings(db, gate, results, tried):
    scores = [float(results[slot]) if slot in tried else None for slot in results]
    columns = {
        "case_id": [slot.case_id for slot in results],
        "arm": [ARM] * len(results),
        "outcome": ["absent" if score is None else "completed" for score in scores],
        "share": [1] * len(results),
        "x": scores,
        "worst": [score or 0.0 for score in scores],
        "best": [1.0 if score is None else score for score in scores],
    }
    passed, runs = Counter(slot.case_id for slot in tried if results[slot]), Counter(slot.case_id for slot in tried)
    db.load("run_scores", pa.table(columns))
    tally = Tally("j", ARM, passed.total(), len(tried) - passed.total(), total=passed.total())
    absent = {ARM: len(results) - len(tried)}
    if gate == "cases":
        decided = decide(
            [_JUDGE], {}, [tally], Gaps(absent, {}, 0), list(case_checks(db, [ARM], THRESHOLD, Sureness()))
        )
    else:
        gaps = Gaps(absent, {}, 0, looks=early_stop.looks_by_arm(db))
        decided = decide([_JUDGE], {"j": Threshold(min_pass_rate=THRESHOLD)}, [tally], gaps)
    cases = pa.Table.from_pylist([{"case_id": id, "arm": ARM, "score": passed[id] / n} for id, n in runs.items()])
    return SimpleNamespace(gate=decided, cases=cases, gated_arms=[ARM])


def simulate(db, gate, made, jobs=4):
    """Both rules see the same results, so that they differ only by the stopping."""
    totals = Counter()
    for rates, results in made:
        truth = (min(rates) if gate == "cases" else sum(rates) / len(rates)) >= THRESHOLD
        tried, found = set(), None
        while wave := next_wave(found, [slot for slot in results if slot not in tried], jobs):
            tried.update(wave)
            found = findings(db, gate, results, tried)
        adaptive, fixed = found.gate.decision, findings(db, gate, results, results).gate.decision
        right = "pass" if truth else "fail"
        totals.update(suites=1, runs=len(tried), fixed_runs=len(results), differ=int(adaptive != fixed))
        totals.update(wrong=int(adaptive != right), fixed_wrong=int(fixed != right))
    return totals
