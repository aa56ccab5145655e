"""Δ: each arm less the baseline, paired by case, and the gate on it."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from rejudge.judges.applying import Applied
from rejudge.metrics.comparison import Comparison, Delta, Key
from rejudge.metrics.counting import keep_run_scores, keep_values
from rejudge.metrics.fairness import Excluded, keep_fair
from rejudge.metrics.gate import Check
from rejudge.metrics.scores import IN_CASE_ORDER, USAGE
from rejudge.metrics.sureness import Decision, Sureness
from rejudge.schemas.suite import Threshold
from rejudge.store.database import Database
from rejudge.store.views import quoted


class Deltas(Struct, frozen=True):
    scores: list[Delta] = []
    """Of the suite, of each case and of each judge."""
    usage: list[Delta] = []
    """Of cost, tokens, time and turns, for each run."""
    excluded: list[Excluded] = []
    unpaired: list[dict[str, str]] = []
    """Cases that only one of an arm and the baseline completed."""
    advice: dict[str, str] = {}
    """For each arm whose Δ is within noise, what would settle it."""
    checks: list[Check] = []


def against_baseline(
    db: Database, applied: Applied, baseline: str | None, wanted: Mapping[Key, float], sureness: Sureness
) -> Deltas:
    if baseline is None:
        reason = "nothing was checked: there is no baseline arm. Name one with --baseline"
        return Deltas(checks=[_check(key, least, "inconclusive", reason) for key, least in wanted.items()])
    excluded = keep_fair(db, applied.judges, baseline)
    keep_run_scores(db, "fair_scores", "fair")
    keep_values(db, "fair_values", "(FROM fair_scores WHERE case_id NOT IN (FROM unfair_cases))", "fair")
    scores = _with_baseline(db, "fair_values", baseline)
    found = list(scores.deltas(applied.suite.name, baseline))
    unclear = [Key("suite", "", one.arm) for one in found if one.scope == "suite" and not one.clear and one.value]
    for_advice = Sureness(run_cost=sureness.run_cost)
    return Deltas(
        found,
        list(_with_baseline(db, _USAGE, baseline).deltas(applied.suite.name, baseline)),
        excluded,
        unpaired(db, *_sides("run_scores", baseline), baseline),
        {key.arm: for_advice.more_trials(scores.known[key], 0) for key in unclear},
        [_check(key, least, *_minimum(scores, key, least, sureness, excluded)) for key, least in wanted.items()],
    )


def unpaired(db: Database, first: str, second: str, second_name: str) -> list[dict[str, str]]:
    """Of two queries like `run_scores`."""
    ran = "SELECT DISTINCT arm, case_id, coalesce(task_hash, '') AS task FROM ({}) WHERE outcome = 'completed'"
    return db.dicts(
        f"""SELECT case_id, arm, CASE WHEN count(a.task) = 0 THEN 'only ' || $second || ' completed it'
                WHEN count(b.task) = 0 THEN $second || ' did not complete it' ELSE 'its task has changed' END AS reason
        FROM ({ran.format(first)}) a FULL JOIN ({ran.format(second)}) b USING (arm, case_id)
        GROUP BY case_id, arm HAVING NOT coalesce(bool_or(a.task = b.task), false) ORDER BY {IN_CASE_ORDER}, arm""",
        second=second_name,
    )


_USAGE = f"""(SELECT ('usage', name) AS key, arm, case_id, task_hash, x, 1 / batch_size AS share,
        NULL::DOUBLE AS bottom, NULL::DOUBLE AS top
    FROM (SELECT *, unnest({list(USAGE)}) AS name, unnest([{", ".join(USAGE.values())}]::DOUBLE[]) AS x FROM reported r
        WHERE is_last AND outcome = 'completed' AND case_id NOT IN (FROM unfair_cases)))"""


def _sides(table: str, baseline: str) -> tuple[str, str]:
    """The baseline's rows stand once beside each other arm."""
    others = f"FROM {table} WHERE arm <> {quoted(baseline)}"
    arms = f"SELECT DISTINCT arm AS other FROM run_scores WHERE arm <> {quoted(baseline)}"
    return others, f"SELECT t.* REPLACE (other AS arm) FROM {table} t, ({arms}) WHERE arm = {quoted(baseline)}"


def _with_baseline(db: Database, table: str, baseline: str) -> Comparison:
    return Comparison(db, *_sides(table, baseline))


def _check(key: Key, required: float, decision: Decision, reason: str) -> Check:
    return Check(key.name or None, key.arm, "min_delta", required, decision, reason)


def _minimum(
    compared: Comparison, key: Key, required: float, sureness: Sureness, excluded: Sequence[Excluded]
) -> tuple[Decision, str]:
    if (known := compared.known.get(key)) is None:
        reasons = (f"{one.reason}, so it has no Δ" for one in excluded if one[:2] == key[:2])
        return "inconclusive", f"nothing was checked: {next(reasons, 'no case has a score on both arms')}"
    worst, best = compared.worst[key], compared.best[key]
    stated = f"Δ is {known.interval().mean:+.3g}, needs {required:+g}"
    stated += f"; {sureness.stated(known, required)}" * bool(sureness.confidence)
    # An unknown on no scale could be anything.
    if known.scale.bounded or worst == known:
        decision = sureness.decide(worst, best, required)
        if decision != "inconclusive":
            return decision, stated
        if sureness.decide(known, known, required) == "inconclusive":
            return decision, f"{stated}: {sureness.more_trials(known, required)}"
    return "inconclusive", f"{stated}; failed or absent runs, or verdicts that are not known, could change that"


def minimums(
    thresholds: Mapping[str, Threshold], arms: Sequence[str], of_suite: float | None
) -> Iterator[tuple[Key, float]]:
    for arm in arms:
        if of_suite is not None:
            yield Key("suite", "", arm), of_suite
        for judge, threshold in thresholds.items():
            if threshold.min_delta is not None:
                yield Key("judge", judge, arm), threshold.min_delta
