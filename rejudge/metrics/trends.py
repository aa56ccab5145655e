"""A suite over its experiments: when its judges changed, and what other thresholds would have decided."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rejudge.metrics.gate import Gate
from rejudge.metrics.report import Findings
from rejudge.schemas.suite import Suite, Threshold
from rejudge.store.database import Database

MOST_EXPERIMENTS = 20
_MINIMUMS = ("min_pass_rate", "min_mean", "min_win_rate")
CASE_SCORE = "case_score"


@dataclass(frozen=True)
class History:
    findings: list[Findings]
    """Of the newest experiments, oldest first, all by the judges as they stand."""
    older: int
    changes: dict[str, list[str]]
    """For an experiment, the judges that were edited, added or removed after it and before the next."""


@dataclass(frozen=True)
class Knob:
    """A threshold that can be moved."""

    judge: str | None
    key: str
    value: float | None
    """None if the suite does not set it."""
    low: float = 0.0
    high: float = 1.0

    @property
    def name(self) -> str:
        return f"{self.judge}: {self.key}" if self.judge else "the score that every case needs"


def judge_changes(db: Database, suite_id: str) -> dict[str, list[str]]:
    versions = db.rows("SELECT recorded_at, judges FROM raw.suite_versions WHERE suite = $id ORDER BY 1", id=suite_id)
    joined = db.rows(
        """SELECT experiment, min(b.recorded_at) FROM listed JOIN raw.bindings b USING (run_id) WHERE suite = $id
        GROUP BY experiment ORDER BY max(experiment_at) DESC, experiment DESC""",
        id=suite_id,
    )
    changes: dict[str, list[str]] = {}
    for (_, before), (when, after) in pairwise(versions):
        old, new = ({(one["judge"], one["judge_version"]) for one in judges} for judges in (before, after))
        if old != new and (last := next((name for name, since in joined if since < when), None)):
            changes[last] = sorted({*changes.get(last, ()), *(judge for judge, _ in old ^ new)})
    return changes


def knobs(suite: Suite, findings: Findings) -> dict[str, Knob]:
    """Those that the suite sets come first."""
    found = sorted(_knobs(suite, findings), key=lambda knob: knob.value is None)
    return {knob.name: knob for knob in found}


def _knobs(suite: Suite, findings: Findings) -> Iterator[Knob]:
    ranges = {judge.name: judge.score_range for judge in suite.judges}
    for judge in dict.fromkeys(tally.judge for tally in findings.tallies if not tally.is_leak_check):
        own = [tally for tally in findings.tallies if tally.judge == judge]
        is_graded = any(tally.numbers for tally in own)
        given = findings.thresholds.get(judge, Threshold()).model_dump(include=set(_MINIMUMS), exclude_none=True)
        for key, value in (given or {"min_mean" if is_graded else "min_pass_rate": None}).items():
            seen = [0.0, 1.0, 2 * (value or 0), *(2 * (tally.mean or 0) for tally in own)]
            low, high = ranges.get(judge) or (min(seen), max(seen)) if key == "min_mean" and is_graded else (0.0, 1.0)
            yield Knob(judge, key, value, min(low, low if value is None else value), max(high, value or high))
    needs = next((check.required for check in findings.gate.checks if check.threshold == CASE_SCORE), None)
    yield Knob(None, CASE_SCORE, needs)


def regated(history: Sequence[Findings], judge: str, key: str, value: float) -> list[Gate]:
    def moved(findings: Findings) -> Threshold:
        return findings.thresholds.get(judge, Threshold()).model_copy(update={key: value})

    return [findings.regate({**findings.thresholds, judge: moved(findings)}) for findings in history]
