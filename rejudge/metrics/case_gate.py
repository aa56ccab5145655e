"""The gate on cases: each needs a score, or a majority of its trials, under the same rule for unknowns."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rejudge.metrics.gate import Check
from rejudge.metrics.intervals import Cell, Sample
from rejudge.metrics.scores import IN_CASE_ORDER
from rejudge.metrics.sureness import MOST_GROWTH, TOLERANCE, Decision, Sureness
from rejudge.store.database import Database
from rejudge.wording import count, some

_MAJORITY = 0.5 + 1e-6


class _Alike(NamedTuple):
    """The cases of one arm whose trials went the same way."""

    arm: str
    case_ids: list[str]
    score: float | None
    worst: Cell
    best: Cell


def case_checks(db: Database, arms: Sequence[str], threshold: float | None, sureness: Sureness) -> Iterator[Check]:
    """With no `threshold`, a case needs more than half of its trials to pass every judge."""
    needs = "a majority of trials" if threshold is None else f"a score of {threshold:g}"
    name, required = ("case_majority", 0.5) if threshold is None else ("case_score", threshold)
    mark = _MAJORITY if threshold is None else threshold
    if not 0 < mark < 1:
        sureness = replace(sureness, confidence=None)
    every = _cases(db, threshold is None)
    for arm in arms:
        own = [(one, _decide(one, mark, sureness)) for one in every if one.arm == arm]
        cases = count(sum(len(one.case_ids) for one, _ in own), "case")
        findings: dict[Decision, str] = {"fail": "missed", "inconclusive": "could still reach or miss"}
        for decision, verb in findings.items():
            if found := [one for one, decided in own if decided == decision]:
                shown = [f"{case_id} ({_result(one, threshold)})" for one in found for case_id in one.case_ids]
                reason = f"{len(shown):,} of {cases} {verb} {needs}: {some(shown, 5)}"
                if decision == "inconclusive" and sureness.confidence:
                    reason += _more_trials(found, mark, sureness)
                case_ids = tuple(case_id for one in found for case_id in one.case_ids)
                yield Check(None, arm, name, required, decision, reason, case_ids)
        if not own:
            yield Check(None, arm, name, required, "inconclusive", "no case was checked: there are no runs")
        elif all(decided == "pass" for _, decided in own):
            yield Check(None, arm, name, required, "pass", f"{cases} reached {needs}")


def _cases(db: Database, all_or_nothing: bool) -> list[_Alike]:
    worst, best = (f"({end} >= 1 - {TOLERANCE})::DOUBLE" if all_or_nothing else end for end in ("worst", "best"))
    rows = db.rows(
        f"""SELECT arm, list(case_id ORDER BY {IN_CASE_ORDER}) AS case_ids, score, worst, best FROM (
            SELECT arm, case_id, avg(x) AS score,
                (count(w), fsum(w), fsum(w * w), count(w)) AS worst, (count(b), fsum(b), fsum(b * b), count(b)) AS best
            FROM (SELECT arm, case_id, x, {worst} AS w, {best} AS b FROM run_scores) GROUP BY arm, case_id)
        GROUP BY ALL ORDER BY score, case_ids[1]"""
    )
    return [_Alike(arm, ids, score, Cell(*worst), Cell(*best)) for arm, ids, score, worst, best in rows]


def _decide(case: _Alike, mark: float, sureness: Sureness) -> Decision:
    if not case.worst.n:
        return "inconclusive"
    return sureness.decide(Sample(((1, case.worst),)), Sample(((1, case.best),)), mark)


def _more_trials(undecided: Sequence[_Alike], mark: float, sureness: Sureness) -> str:
    known = [one for one in undecided if one.worst.n and one.worst == one.best]
    growths = [(one, sureness.growth(Sample(((1, one.worst),)), mark)) for one in known]
    more = [
        max(1, math.ceil((growth - 1) * one.worst.n))
        for one, growth in growths
        if growth <= MOST_GROWTH
        for _ in one.case_ids
    ]
    if not more:
        return "; they are too near it for more trials to settle at any likely cost" * bool(known)
    span = f"{min(more):,} to " * (min(more) < max(more)) + count(max(more), "more trial")
    return f"; about {span} each would settle {len(more):,} of them ({sureness.price(sum(more))})"


def _result(case: _Alike, threshold: float | None) -> str:
    if threshold is None:
        return f"{case.worst.total or 0:.0f} of {case.worst.n}"
    return "no score" if case.score is None else f"{case.score:.2f}"
