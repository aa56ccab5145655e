"""An experiment against an earlier one, under the same judges and keys: what moved, and whether anything fell."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
from msgspec import Struct

from rejudge.metrics.comparison import Comparison, Delta, Key
from rejudge.metrics.counting import keep_values
from rejudge.metrics.deltas import unpaired
from rejudge.metrics.gate import Check
from rejudge.metrics.intervals import Pairs, interval_of
from rejudge.metrics.scores import IN_CASE_ORDER
from rejudge.metrics.sureness import TOLERANCE, Decision, Sureness
from rejudge.schemas.suite import Threshold
from rejudge.schemas.tables import BOOL, FLOAT, TEXT, table_of
from rejudge.store.database import Database
from rejudge.wording import count, some

MOVES = table_of(
    case_id=TEXT,
    arm=TEXT,
    **dict.fromkeys(("before", "after", "delta", "low", "high"), FLOAT),
    clear=BOOL,
    judges=pa.list_(TEXT),
    reason=TEXT,
)
COLLAPSE = 0.5
"""Of the scale. Too few runs to prove such a drop are also too few to wave it through."""


class Changes(Struct, frozen=True):
    against: str
    deltas: list[Delta] = []
    unpaired: list[dict[str, str]] = []
    checks: list[Check] = []


def keep_as_before(db: Database) -> None:
    """Set aside the experiment just counted, to compare the next one with."""
    keep_values(db, "values_before")
    db.keep("scores_before", "FROM run_scores")


def since_before(
    db: Database, suite: str, against: str, arms: Sequence[str], thresholds: Mapping[str, Threshold], sureness: Sureness
) -> Changes:
    compared = _compared(db, arms)
    checks = [_check(compared, arm, against, thresholds.keys(), sureness) for arm in arms]
    checks += _not_run(db, against)
    sides = (f"FROM {table} WHERE arm IN (FROM compared_arms)" for table in ("run_scores", "scores_before"))
    return Changes(
        against, list(compared.deltas(suite, against)), unpaired(db, next(sides), next(sides), against), checks
    )


def nothing_before(against: str, arms: Sequence[str]) -> Changes:
    reason = f"nothing was checked: {against} has no other complete experiment to compare with"
    return Changes(against, checks=[Check(None, arm, "no_regression", 0, "inconclusive", reason) for arm in arms])


def moved_cases(db: Database, before: str) -> list[dict[str, Any]]:
    """A row for each case and arm whose score, or some judge's mean, is not what it was. The furthest fallen first."""
    arms = [arm for (arm,) in db.rows("SELECT arm FROM run_scores UNION SELECT arm FROM scores_before")]
    deltas = {(one.name, one.arm): one for one in _compared(db, arms).deltas("", before) if one.scope == "case"}
    means = "SELECT key[2] AS judge, arm, case_id, task_hash, avg(x) AS x FROM {} WHERE key[1] = 'judge' GROUP BY ALL"
    moved = db.rows(
        f"""SELECT case_id, arm, list(judge ORDER BY judge) FROM ({means.format("values_now")}) a
        JOIN ({means.format("values_before")}) b USING (judge, arm, case_id)
        WHERE a.task_hash IS NOT DISTINCT FROM b.task_hash AND abs(a.x - b.x) > {TOLERANCE}
        GROUP BY case_id, arm ORDER BY {IN_CASE_ORDER}, arm"""
    )
    judges = {(case_id, arm): names for case_id, arm, names in moved}
    keys = dict.fromkeys([*judges, *(key for key, delta in deltas.items() if delta.value)])
    rows = [_move(*key, deltas.get(key), judges.get(key, []), None) for key in keys]
    lone = unpaired(db, "FROM run_scores", "FROM scores_before", before)
    rows += [_move(one["case_id"], one["arm"], None, [], one["reason"]) for one in lone]
    return sorted(rows, key=lambda row: (row["reason"] is not None, row["delta"] or 0))


def _move(case_id: str, arm: str, delta: Delta | None, judges: list[str], reason: str | None) -> dict[str, Any]:
    names = {"before": "baseline_mean", "after": "arm_mean", "delta": "value", "low": "low", "high": "high"}
    figures = {name: getattr(delta, own, None) for name, own in (names | {"clear": "clear"}).items()}
    return {"case_id": case_id, "arm": arm, **figures, "judges": judges, "reason": reason}


def _compared(db: Database, arms: Sequence[str]) -> Comparison:
    keep_values(db, "values_now")
    db.load_keys("compared_arms", arms)
    return Comparison(db, "FROM values_now WHERE arm IN (FROM compared_arms)", "FROM values_before")


def _check(compared: Comparison, arm: str, against: str, gated: Collection[str], sureness: Sureness) -> Check:
    decision, reason, keys = _decide(compared, list(_watched(compared, arm, gated)), against, gated, sureness)
    return Check(None, arm, "no_regression", 0, decision, reason, tuple(k.name for k in keys if k.scope == "case"))


def _not_run(db: Database, against: str) -> Iterator[Check]:
    """A case that the suite still has, and that left no trace this time, may be the one that broke."""
    for arm, cases in db.rows(
        """SELECT arm, list_sort(list(DISTINCT case_id)) FROM scores_before ANTI JOIN run_scores USING (arm, case_id)
        WHERE arm IN (FROM compared_arms) AND case_id IN (SELECT case_id FROM suite_cases WHERE current)
        GROUP BY arm ORDER BY arm"""
    ):
        reason = f"{count(len(cases), 'case')} of the suite ran in {against} but not here: {some(cases)}"
        yield Check(None, arm, "no_regression", 0, "inconclusive", reason, tuple(cases))


def _watched(compared: Comparison, arm: str, gated: Collection[str]) -> Iterator[Key]:
    """A number with no scale and no threshold, such as a count of calls, may be better lower."""
    for key in sorted(compared.worst, key=lambda key: ("suite", "judge", "case").index(key.scope)):
        known = compared.known.get(key)
        if key.arm == arm and (known is None or known.scale.bounded or key.name in gated):
            yield key


def _decide(
    compared: Comparison, watched: Sequence[Key], against: str, gated: Collection[str], sureness: Sureness
) -> tuple[Decision, str, list[Key]]:
    def fallen(values: Mapping[Key, Pairs]) -> list[Key]:
        return [key for key in watched if key in values and interval_of(values[key], compared.confidence(key)).high < 0]

    def collapsed(values: Mapping[Key, Pairs]) -> list[Key]:
        whole = (key for key in watched if key in values and (key.scope == "suite" or key[:2] in judges))
        return [key for key in whole if values[key].interval().mean < -COLLAPSE * values[key].scale.span - TOLERANCE]

    def listed(keys: Sequence[Key]) -> str:
        return some((_fall(key, compared.known.get(key)) for key in keys), 5)

    judges = {("judge", name) for name in gated}
    if not (checked := [key for key in watched if key in compared.known]):
        return "inconclusive", f"nothing was checked: no case has a verdict both here and in {against}", []
    if keys := fallen(compared.best):
        return "fail", f"worse than {against}, beyond noise: {listed(keys)}", keys
    if keys := collapsed(compared.known) if not fallen(compared.known) else []:
        more = Sureness(run_cost=sureness.run_cost).more_trials(compared.known[keys[0]], 0)
        return "inconclusive", f"much worse than {against}, on too few runs to be sure: {listed(keys)}; {more}", keys
    if keys := fallen(compared.worst) or fallen(compared.known) or collapsed(compared.worst):
        doubt = "failed or absent runs, or verdicts that are not known, could hide a drop"
        return "inconclusive", f"{doubt} from {against} in {listed(keys)}", keys
    cases = max(compared.known[key].cases for key in checked)
    return "pass", f"nothing fell beyond noise from {against}, over {count(cases, 'case')}", []


def _fall(key: Key, known: Pairs | None) -> str:
    name = "the score" if key.scope == "suite" else f"{key.scope} {key.name}"
    return name if known is None else "{} ({:.2f} to {:.2f})".format(name, *reversed(known.means))
