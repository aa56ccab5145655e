"""Which runs and verdicts of an experiment count, and as what: the tables `reported`, `absent_runs` and `counted`."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from rejudge.judges.definition import ASKS_MODEL
from rejudge.judges.standing import BASELINE_NAMES
from rejudge.schemas.tables import INT, TEXT, table_of
from rejudge.store.database import Database

_ABSENT = table_of(case_id=TEXT, arm=TEXT, trial=INT)
_TAMPERED = """if(contains(record, '"tampered"'), record ->> '$.tampered[0]', NULL) AS tampered"""


class Only(Struct, frozen=True):
    """Narrows a report to some of its experiment's runs."""

    runs: Sequence[str] | None = None
    arms: Sequence[str] = ()
    models: Sequence[str] = ()
    categories: Sequence[str] = ()

    @property
    def narrows(self) -> bool:
        return self.runs is not None or bool(self.arms or self.models or self.categories)


def keep_reported(db: Database, experiment_id: str, only: Only) -> None:
    db.load_keys("only_runs", only.runs or ())
    wanted = {name: list(values) for name, values in asdict(only).items() if values and name != "runs"}
    columns = {"arms": "arm", "models": "model", "categories": "category"}
    conditions = [f"{columns[name]} IN ${name}" for name in wanted]
    conditions += ["run_id IN (FROM only_runs)"] * (only.runs is not None)
    db.keep(
        "reported",
        f"""SELECT run_id, case_id, arm, trial, attempt, outcome, failure_code, stop_reason, model, damage, reading_id,
            format, cost_usd, cost_estimated, tokens, duration_ms, turns, batch_size, task_hash, category,
            contains(record, '"reached_outside"') AS reached_outside, {_TAMPERED},
            attempt = max(attempt) OVER (PARTITION BY case_id, arm, trial) AS is_last
        FROM suite_members JOIN tied USING (run_id) WHERE {" AND ".join(["experiment_id = $id", *conditions])}""",
        id=experiment_id,
        **wanted,
    )


def reported_arms(db: Database) -> set[str]:
    return {arm for (arm,) in db.rows("SELECT DISTINCT arm FROM reported")}


def baseline_among(arms: Collection[str], asked: str | None) -> str | None:
    """The baseline is there to be compared with, so it is not gated. An only arm always is."""
    return next((name for name in ([asked] if asked else BASELINE_NAMES) if name in arms and len(arms) > 1), None)


def planned_but_absent(db: Database, experiment_id: str) -> list[dict[str, Any]]:
    return db.dicts(
        """FROM (SELECT unnest(plan, recursive := true) FROM live.experiment_facts WHERE experiment_id = $id)
        ANTI JOIN reported USING (case_id, arm, trial) ORDER BY ALL""",
        id=experiment_id,
    )


def keep_absent(db: Database, absent: Sequence[dict[str, Any]]) -> None:
    db.load("absent_runs", _ABSENT.from_dicts(absent))


def keep_counted(db: Database, baseline: str | None, no_llm: bool) -> None:
    """The verdicts of each trial's last attempt. `weight` is the verdict's part in its run's score.

    A run that saw the answer key, changed a protected file or broke a mock's guard passes nothing, whatever its
    judges said. A baseline's tainted pass is unknown instead, or it would raise Δ. Beside a baseline, a judge that
    only the other arms can pass is an indicator with no weight, unless the case has no other.
    """
    db.keep(
        "counted",
        """WITH judged AS (
            SELECT run_id, case_id, task_hash, arm, trial, outcome, stop_reason, batch_size, tampered,
                s.* EXCLUDE (run_id, judge_version, revision, case_version, partner, judged_at),
                engine, weight, with_only, is_leak_check, low, high
            FROM reported r JOIN standing s USING (run_id) JOIN suite_judges j USING (slot)
            WHERE is_last AND outcome <> 'dry_run'
                AND NOT ($no_llm AND engine IN $unasked AND coalesce(status = 'error', true))
        ), leaked AS (
            SELECT run_id, any_value(reason) AS leak FROM judged WHERE is_leak_check AND status = 'fail' GROUP BY run_id
        ), compared AS (
            SELECT case_id FROM judged WHERE $baseline <> '' GROUP BY case_id
            HAVING (bool_or(arm = $baseline) OR case_id IN (SELECT case_id FROM absent_runs WHERE arm = $baseline))
                AND bool_or(weight > 0 AND NOT with_only)
        ), marked AS (
            SELECT *, with_only AND case_id IN (FROM compared) AS indicator,
                CASE
                    WHEN stop_reason = 'guard' AND NOT is_leak_check AND status IS DISTINCT FROM 'skipped'
                        THEN 'it broke a mock''s guard'
                    WHEN status = 'pass' OR (status = 'scored' AND value IS NOT NULL)
                        THEN coalesce(leak, if(is_leak_check, NULL, 'it changed the protected file ' || tampered))
                END AS void,
                status = 'scored' OR (arm = $baseline AND stop_reason IS DISTINCT FROM 'guard') AS unknowable
            FROM judged LEFT JOIN leaked USING (run_id)
        )
        SELECT * REPLACE (
            CASE WHEN void IS NULL THEN status WHEN unknowable THEN 'missing' ELSE 'fail' END AS status,
            CASE WHEN void IS NULL THEN value WHEN unknowable IS NOT true THEN 0 END AS value,
            coalesce('the verdict does not count: ' || void, reason) AS reason,
            if(indicator OR (is_leak_check AND status = 'fail' AND arm = $baseline), 0, weight) AS weight
        ), status AS own_status
        FROM marked WHERE NOT (indicator AND arm = $baseline)""",
        baseline=baseline or "",
        no_llm=no_llm,
        unasked=[*ASKS_MODEL, "reward"],
    )


def keep_as_counted(db: Database, baseline: str | None) -> None:
    """The table `as_counted`: the `standing` verdicts of all experiments and attempts, as a report counts them."""
    db.keep(
        "reported",
        f"""SELECT DISTINCT ON (run_id) run_id, case_id, task_hash, arm, trial, outcome, stop_reason, batch_size,
            {_TAMPERED}, true AS is_last FROM suite_members JOIN tied USING (run_id)""",
    )
    keep_absent(db, [])
    keep_counted(db, baseline_among(reported_arms(db), baseline), no_llm=False)
    db.keep("as_counted", "SELECT run_id, judge, status, if(status <> own_status, reason, NULL) AS void FROM counted")


def keep_run_scores(db: Database, name: str = "run_scores", verdicts: str = "counted") -> None:
    """A row for each trial, absent ones too. `x` is the weighted share of its pass/fail judges that passed.

    `worst` and `best` are what that could be once all is known.
    """
    db.keep(
        name,
        f"""WITH weighed AS (
            SELECT run_id, coalesce(sum(weight) FILTER (status = 'pass'), 0) AS won,
                coalesce(sum(weight) FILTER (status = 'fail'), 0) AS lost,
                coalesce(sum(weight) FILTER (coalesce(status IN ('error', 'missing'), true) AND (low IS NULL
                    OR slot IN (SELECT slot FROM {verdicts} WHERE status = 'pass'))), 0) AS open
            FROM {verdicts} GROUP BY run_id)
        SELECT run_id, case_id, task_hash, arm, trial, outcome, failure_code, model, category, 1 / batch_size AS share,
            if(outcome = 'completed', won / nullif(won + lost, 0), NULL) AS x,
            if(outcome = 'completed', won / nullif(won + lost + open, 0), 0) AS worst,
            if(outcome = 'completed', (won + open) / nullif(won + lost + open, 0), 1) AS best,
            0.0::DOUBLE AS bottom, 1.0::DOUBLE AS top
        FROM reported LEFT JOIN weighed USING (run_id) WHERE is_last AND outcome <> 'dry_run'
        UNION ALL BY NAME
        SELECT a.*, task_hash, 'absent' AS outcome, 1 AS share, 0 AS worst, 1 AS best, 0 AS bottom, 1 AS top
        FROM absent_runs a LEFT JOIN (FROM suite_cases WHERE current) USING (case_id)""",
    )


def judge_values(verdicts: str = "counted") -> str:
    """A query like `run_scores` with a row for each verdict that is, or could still become, a number."""
    return f"""SELECT judge, case_id, task_hash, arm, 1 / batch_size AS share,
        if(outcome = 'completed', value, NULL) AS x,
        if(status = 'scored' AND engine <> 'pairwise' OR low IS NOT NULL AND value IS NULL, low, 0) AS bottom,
        if(status = 'scored' AND engine <> 'pairwise' OR low IS NOT NULL AND value IS NULL, high, 1) AS top,
        coalesce(x, bottom) AS worst, coalesce(x, top) AS best
    FROM {verdicts} WHERE if(outcome = 'completed', value IS NOT NULL OR coalesce(status IN ('error', 'missing'), true),
        by_case IS NOT true)"""


def keep_values(db: Database, name: str, scores: str = "run_scores", verdicts: str = "counted") -> None:
    """All that two arms or experiments are compared on. Its `key` is a scope and a name."""
    columns = "arm, case_id, task_hash, x, worst, best, share, bottom, top"
    db.keep(
        name,
        f"""SELECT ('suite', '') AS key, {columns} FROM {scores}
        UNION ALL SELECT ('case', case_id), {columns} FROM {scores}
        UNION ALL SELECT ('judge', judge), {columns}
        FROM ({judge_values(f"(FROM {verdicts} WHERE engine <> 'pairwise' AND NOT is_leak_check)")})
        UNION ALL SELECT ('judge', judge), arm, case_id, task_hash, NULL, coalesce(low, 0), coalesce(high, 1), 1,
            coalesce(low, 0), coalesce(high, 1)
        FROM {scores} JOIN (SELECT DISTINCT judge, case_id, low, high FROM {verdicts}
            WHERE engine <> 'pairwise' AND NOT is_leak_check AND by_case IS NOT true) USING (case_id)
        WHERE outcome = 'absent'""",
    )
