"""`--adaptive`: which trials to run next. The report's own gate says what is still open, and when nothing is."""

from collections.abc import Sequence

from rejudge.ingest.found import Planned
from rejudge.metrics.report import Findings


def next_wave(findings: Findings | None, untried: Sequence[Planned], width: int) -> list[Planned]:
    """Empty when it is time to stop. `findings` are of the runs so far, and `width` is how many can run at once.

    Every case is run once, whatever the gate says, so that the report shows all that is broken.
    """
    first = [slot for slot in untried if slot.trial == 1]
    if first or findings is None:
        return first or _of_next_round(untried, width)
    if findings.gate.decision != "inconclusive":
        return []
    still_open = [check for check in findings.gate.checks if check.decision == "inconclusive"]
    if not still_open or not all(check.threshold.startswith("case_") and check.cases for check in still_open):
        # A mean over cases is fair only if all have had equally many trials.
        return _of_next_round(untried, width)
    scores = {(row["case_id"], row["arm"]): row["score"] or 0 for row in findings.cases.to_pylist()}
    wanted = {(case_id, check.arm) for check in still_open for case_id in check.cases}
    upcoming = {slot[:2]: slot for slot in sorted(untried, reverse=True) if slot[:2] in wanted}
    # One case that misses fails the gate, so the weakest go first.
    weakest = sorted(upcoming.values(), key=lambda slot: (scores.get(slot[:2], 0), slot.trial, slot))
    return _with_partners(weakest, untried, findings.gated_arms, width)


def _of_next_round(untried: Sequence[Planned], width: int) -> list[Planned]:
    trial = min((slot.trial for slot in untried), default=0)
    in_round = [slot for slot in untried if slot.trial == trial]
    cases = {slot.case_id for slot in in_round[:width]}
    return [slot for slot in in_round if slot.case_id in cases]


def _with_partners(
    chosen: Sequence[Planned], untried: Sequence[Planned], gated: list[str], width: int
) -> list[Planned]:
    """The baseline gets the same trials, so that Δ compares like with like."""
    wave: dict[Planned, None] = {}
    for slot in chosen:
        if len(wave) < width:
            alike = (one for one in untried if (one.case_id, one.trial) == (slot.case_id, slot.trial))
            wave |= dict.fromkeys([slot, *(one for one in alike if one.arm not in gated)])
    return list(wave)
