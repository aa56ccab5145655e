"""Which suite and runs a call is about, where the caller left that out."""

from pathlib import Path

from rejudge.errors import RejudgeError
from rejudge.judges.applying import Applied
from rejudge.schemas.suite import Suite
from rejudge.store.database import Database


def usual_paths(suite: Suite) -> list[Path]:
    for folder in suite.usual_runs:
        if folder.exists():
            return [folder]
    # Older versions of agent-eval-harness put runs straight under eval/runs, with no level for the suite's name.
    for folder in suite.usual_runs:
        if older := sorted(cases.parent for cases in folder.parent.glob("*/cases") if cases.is_dir()):
            return older
    if suite.runs is not None:
        return []
    raise RejudgeError(
        f"No runs found: looked in {', '.join(map(str, suite.usual_runs))}.\n"
        "Run the agent first, or give the folder of its traces or results: rejudge score SUITE PATH. "
        "For runs that are already stored, use `rejudge judge` and `rejudge report`."
    )


def require_runs(db: Database, applied: Applied) -> Applied:
    suite, store = applied.suite, db.folder.path
    if applied.experiment_ids:
        return applied
    if suite.runs is not None:
        raise RejudgeError(f"No runs found: none in {store} meets the suite's `runs: {suite.runs}`.")
    raise RejudgeError(
        f"No runs found: {store} has none for {suite.id}. Add some with `rejudge score SUITE PATH`, "
        "or let the suite pick stored runs with a SQL condition, such as `runs: \"experiment = 'nightly'\"`."
    )


def stored_suite(db: Database, suite_id: str | None, experiment: str | None) -> str:
    """That suite, if it had been applied by then. Else the last applied, preferring one that has `experiment`."""
    suites = db.rows(
        """SELECT suite FROM live.suite_facts s LEFT JOIN (
            SELECT suite, bool_or($name IN (experiment, experiment_id)) AS has_it, max(b.recorded_at) AS used_at
            FROM live.bindings b JOIN live.run_details USING (run_id) WHERE active GROUP BY suite) USING (suite)
        WHERE $suite IN ('', suite) ORDER BY has_it DESC NULLS LAST, greatest(recorded_at, used_at) DESC""",
        name=experiment or "",
        suite=suite_id or "",
    )
    if not suites:
        then = f" as of {db.as_of} UTC" if db.as_of else ""
        which = f"{suite_id} had judged no" if suite_id else "No suite has judged"
        raise RejudgeError(f"{which} runs in {db.folder.path}{then}. Start with: rejudge score SUITE PATH")
    return str(suites[0][0])
