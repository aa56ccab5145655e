"""The suite's `reward`: one number from 0 to 1 for each run, made of its other verdicts. It gates nothing unasked."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from rejudge.judges.answers import Answers
from rejudge.judges.definition import ReadyJudge
from rejudge.judges.model.rubric import DEFAULT_RANGE
from rejudge.schemas.suite import Reward
from rejudge.schemas.verdict import Answer, broken
from rejudge.store.database import Database

Verdicts = Mapping[str, tuple[str | None, float | None]]


def judge_rewards(db: Database, judge: ReadyJudge, others: Sequence[ReadyJudge], answers: Answers) -> None:
    """From the table `standing`, once the other judges have had their turn."""
    assert judge.spec.reward is not None
    ranges = {other.name: other.spec.score_range for other in others}
    leak_checks = {other.name for other in others if other.is_leak_check}
    for run_id, rows in db.rows(
        """SELECT run_id, list((s.judge, s.status, s.value))
            FILTER (engine NOT IN ('reward', 'pairwise') AND (NOT is_leak_check OR s.status = 'fail'))
        FROM standing s JOIN suite_judges j USING (slot) WHERE run_id IN (SELECT run_id FROM todo WHERE slot = $slot)
        GROUP BY run_id""",
        slot=judge.slot,
    ):
        verdicts = {name: (status, value) for name, status, value in rows or ()}
        leaked = Answer(number=0.0, reason="it saw the answer key") if leak_checks & verdicts.keys() else None
        answers.add(judge.name, run_id, leaked or reward_of(judge.spec.reward, verdicts, ranges))


def reward_of(reward: Reward, verdicts: Verdicts, ranges: Mapping[str, tuple[float, float] | None]) -> Answer:
    gated = reward.judge is None if reward.gate is None else reward.gate
    if gated and (failed := sorted(name for name, (status, _) in verdicts.items() if status == "fail")):
        return Answer(number=0.0, reason=f"{failed[0]} failed")
    if reward.judge:
        used = [reward.judge]
    elif reward.formula == "weighted" or (reward.formula is None and reward.weights):
        used = list(reward.weights or verdicts)
    elif reward.formula:
        used = [name for name in compile(reward.formula.strip(), "<reward>", "eval").co_names if name in ranges]
    else:
        used = [name for name, (status, _) in verdicts.items() if status not in ("pass", "fail")]
        if not any(verdicts[name][1] is not None for name in used):
            used = list(verdicts)  # With no numbers, the share of judges that passed.
    for name in sorted(verdicts if gated else used):
        status = verdicts.get(name, ("skipped", None))[0]
        if status in (None, "error", "missing"):
            return Answer("missing" if status == "missing" else "error", reason=f"{name} gave no verdict")

    def scaled(name: str, status: str | None, value: float) -> float:
        if status != "scored" or name in reward.raw or (reward.judge and not reward.normalize):
            return value
        low, high = ranges.get(name) or reward.score_range or DEFAULT_RANGE
        return _clamped((value - low) / (high - low))

    known = ((name, *verdicts[name]) for name in used if name in verdicts)
    values = {name: scaled(name, status, value) for name, status, value in known if value is not None}
    return _combined(reward, used, values)


def _combined(reward: Reward, used: Sequence[str], values: dict[str, float]) -> Answer:
    if not reward.judge and reward.formula not in (None, "weighted"):
        if absent := [name for name in used if name not in values]:
            return Answer("missing", reason=f"{absent[0]} has no number for this run")
        try:
            return Answer(number=_clamped(float(eval(str(reward.formula).strip(), {"mean": _mean, **values}))))
        except Exception as error:
            return broken(f"the formula raised {type(error).__name__}: {error}")
    weights = [reward.weights.get(name, 1.0) for name in values]
    if sum(weights):
        return Answer(number=_clamped(fmean(values.values(), weights)))
    return Answer("missing", reason="none of its judges has a number for this run")


def _mean(*values: float | Sequence[float]) -> float:
    return fmean(one for value in values for one in (value if isinstance(value, Sequence) else [value]))


def _clamped(value: float) -> float:
    return min(max(value, 0.0), 1.0)
