"""Which runs and verdicts of an experiment count, and as what: the tables `reported` and `counted`."""

from collections.abc import Sequence

from rejudge.judges.definition import NEEDS_MODEL
from rejudge.store.database import Database


def keep_reported(db: Database, experiment_id: str, only_runs: Sequence[str] | None) -> None:
    db.load_keys("only_runs", only_runs or ())
    db.keep(
        "reported",
        """SELECT run_id, case_id, arm, trial, attempt, outcome, failure_code, stop_reason, cost_usd, damage,
            reading_id, batch_size, attempt = max(attempt) OVER (PARTITION BY case_id, arm, trial) AS is_last
        FROM suite_members WHERE experiment_id = $id AND ($all OR run_id IN (FROM only_runs))""",
        id=experiment_id,
        all=only_runs is None,
    )


def keep_counted(db: Database, baseline: str | None, no_llm: bool) -> None:
    """The verdicts of each trial's last attempt. `weight` is the verdict's part in its run's score.

    A run that saw the answer key, or broke a mock's guard, passes nothing, whatever its judges said. Beside a
    baseline, a judge that only the other arms can pass is an indicator with no weight, unless the case has no other.
    """
    db.keep(
        "counted",
        """WITH judged AS (
            SELECT r.*, s.* EXCLUDE (run_id), engine, weight, with_only, is_leak_check, low, high
            FROM reported r JOIN standing s USING (run_id) JOIN suite_judges j USING (slot)
            WHERE is_last AND outcome <> 'dry_run'
                AND NOT ($no_llm AND engine IN $unasked AND coalesce(status = 'error', true))
        ), leaked AS (
            SELECT run_id, any_value(reason) AS leak FROM judged WHERE is_leak_check AND status = 'fail' GROUP BY run_id
        ), compared AS (
            SELECT case_id FROM judged GROUP BY case_id
            HAVING (bool_or(arm = $baseline) OR case_id IN (SELECT case_id FROM absent_runs WHERE arm = $baseline))
                AND bool_or(weight > 0 AND NOT with_only)
        ), marked AS (
            SELECT *, with_only AND case_id IN (FROM compared) AS indicator,
                CASE
                    WHEN stop_reason = 'guard' AND NOT is_leak_check AND status IS DISTINCT FROM 'skipped'
                        THEN 'it broke a mock''s guard'
                    WHEN status = 'pass' OR (status = 'scored' AND value IS NOT NULL) THEN leak
                END AS void
            FROM judged LEFT JOIN leaked USING (run_id)
        )
        SELECT * REPLACE (
            CASE WHEN void IS NULL THEN status WHEN status = 'scored' THEN 'missing' ELSE 'fail' END AS status,
            CASE WHEN void IS NULL THEN value WHEN status IS DISTINCT FROM 'scored' THEN 0 END AS value,
            coalesce('the verdict does not count: ' || void, reason) AS reason,
            if(indicator, 0, weight) AS weight
        ), status AS own_status
        FROM marked WHERE NOT (indicator AND arm = $baseline)""",
        baseline=baseline or "",
        no_llm=no_llm,
        unasked=[*NEEDS_MODEL, "reward"],
    )
