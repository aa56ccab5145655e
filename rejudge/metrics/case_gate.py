"""The gate on cases: each needs a score, or a majority of its trials, under the same rule for unknowns."""

from collections.abc import Iterator, Sequence

from rejudge.metrics.gate import TOLERANCE, Check, Decision
from rejudge.store.database import Database
from rejudge.wording import count, some


def case_checks(db: Database, arms: Sequence[str], threshold: float | None) -> Iterator[Check]:
    """With no `threshold`, a case needs more than half of its trials to pass every judge."""
    rows = db.rows(
        f"""WITH runs AS (
            SELECT case_id, arm, outcome = 'completed' AS completed,
                coalesce(sum(weight) FILTER (status = 'pass'), 0) AS won,
                coalesce(sum(weight) FILTER (status = 'fail'), 0) AS lost,
                coalesce(sum(weight) FILTER (coalesce(status IN ('error', 'missing'), true) AND low IS NULL), 0) AS open
            FROM reported LEFT JOIN (SELECT run_id, weight, status, low FROM counted) USING (run_id)
            WHERE is_last AND outcome <> 'dry_run' GROUP BY run_id, case_id, arm, outcome
        ), trials AS (
            SELECT case_id, arm, if(completed, won / nullif(won + lost + open, 0), 0) AS worst,
                if(completed, (won + open) / nullif(won + lost + open, 0), 1) AS best,
                if(completed, won / nullif(won + lost, 0), NULL) AS score
            FROM runs UNION ALL SELECT case_id, arm, 0, 1, NULL FROM absent_runs
        )
        SELECT arm, case_id, avg(score), count(worst), count(*) FILTER (worst = 1), CASE
            WHEN count(worst) = 0 THEN 'inconclusive'
            WHEN if($needs::DOUBLE IS NULL, avg((worst = 1)::INT) > 0.5, avg(worst) >= $needs - {TOLERANCE}) THEN 'pass'
            WHEN if($needs::DOUBLE IS NULL, avg((best = 1)::INT) <= 0.5, avg(best) < $needs - {TOLERANCE}) THEN 'fail'
            ELSE 'inconclusive' END
        FROM trials GROUP BY arm, case_id ORDER BY avg(score), case_id""",
        needs=threshold,
    )
    needs = "a majority of trials" if threshold is None else f"a score of {threshold:g}"
    name, required = ("case_majority", 0.5) if threshold is None else ("case_score", threshold)
    for arm in arms:
        own = [row[1:] for row in rows if row[0] == arm]
        findings: dict[Decision, str] = {"fail": "missed", "inconclusive": "could still reach or miss"}
        for decision, verb in findings.items():
            shown = [
                f"{case_id} ({f'{passed} of {trials}' if threshold is None else _score(score)})"
                for case_id, score, trials, passed, decided in own
                if decided == decision
            ]
            if shown:
                reason = f"{len(shown):,} of {count(len(own), 'case')} {verb} {needs}: {some(shown, 5)}"
                yield Check(None, arm, name, required, decision, reason)
        if not own:
            yield Check(None, arm, name, required, "inconclusive", "no case was checked: there are no runs")
        elif all(row[-1] == "pass" for row in own):
            yield Check(None, arm, name, required, "pass", f"{count(len(own), 'case')} reached {needs}")


def _score(score: float | None) -> str:
    return "no score" if score is None else f"{score:.2f}"
