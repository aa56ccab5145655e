"""Examples of what went wrong in the experiment just counted."""

from typing import Any

from rejudge.metrics.scores import IN_CASE_ORDER
from rejudge.store.database import Database

MOST_EXAMPLES = 200
"""Per judge and status, and for failed runs."""


def bad_verdicts(db: Database) -> list[dict[str, Any]]:
    shown = """outcome = 'completed' AND status IN ('fail', 'missing', 'error')
        AND (void IS NULL OR stop_reason = 'guard')"""
    return db.dicts(
        f"""SELECT judge, status, run_id, case_id, arm, trial, reason, coalesce(evidence, []) AS evidence FROM counted
        WHERE rowid IN (SELECT unnest(min_by(rowid, (length(case_id), case_id, trial), {MOST_EXAMPLES}))
                FROM counted WHERE {shown} GROUP BY judge, status, arm)
        ORDER BY judge, status, {IN_CASE_ORDER}, arm, trial"""
    )


def failed_runs(db: Database) -> list[dict[str, Any]]:
    runs = db.dicts(
        f"""SELECT run_id, case_id, arm, trial, attempt, failure_code,
            if(format = 'rejudge' OR failure_code = 'api_error', reading_id, NULL) AS cause
        FROM reported WHERE outcome = 'operational_failure' ORDER BY case_id, arm, trial, attempt
        LIMIT {MOST_EXAMPLES}"""
    )
    # Few failures end with their cause, and to fetch one reads the final texts of all runs.
    texts = "SELECT reading_id, left(final_text, 2000) FROM raw.readings WHERE reading_id IN $ids"
    ids = [run["cause"] for run in runs if run["cause"]]
    causes = dict(db.rows(texts, ids=ids)) if ids else {}
    return [run | {"cause": causes.get(run["cause"])} for run in runs]
