"""Listing runs by filters, from one narrow table in memory: `listed`."""

from dataclasses import asdict, dataclass
from typing import Any

from rejudge.metrics.search import SUBJECT, with_excerpts
from rejudge.store.database import Database

PAGE_ROWS = 25
RESULTS = {
    "failed a judge": "failed <> []",
    "passed every judge": "passed <> [] AND failed = [] AND unknown = []",
    "has an error or missing verdict": "unknown <> []",
    "did not complete": "outcome = 'operational_failure'",
}


@dataclass(frozen=True)
class Filters:
    """None stands for any. Where a page is about one experiment, that is the newest."""

    experiment: str | None = None
    arm: str | None = None
    model: str | None = None
    category: str | None = None


@dataclass(frozen=True)
class RunPage:
    rows: list[dict[str, Any]]
    total: int


def suites_of(db: Database) -> list[str]:
    rows = db.rows(
        """SELECT suite FROM (SELECT suite, recorded_at FROM raw.suite_versions UNION ALL
            SELECT suite, max(recorded_at) FROM raw.bindings GROUP BY suite)
        GROUP BY suite ORDER BY max(recorded_at) DESC"""
    )
    return [suite for (suite,) in rows]


def caveats(db: Database, run_id: str) -> dict[str, str]:
    """By judge, why a verdict of this run does not count as it stands."""
    rows = db.rows(
        """SELECT judge, if(c.run_id IS NULL, 'the verdict does not count in the baseline arm', void) AS why
        FROM standing s LEFT JOIN as_counted c USING (run_id, judge) WHERE s.run_id = $id AND why IS NOT NULL
            AND s.run_id IN (SELECT run_id FROM as_counted)""",
        id=run_id,
    )
    return dict(rows)


def graded_judges(db: Database) -> set[str]:
    """Those that give numbers or words, which a verdict with no value does not show."""
    rows = db.rows(
        """SELECT judge FROM standing WHERE status = 'scored' UNION SELECT judge FROM suite_judges
        WHERE low IS NOT NULL AND slot NOT IN (SELECT slot FROM standing WHERE status IN ('pass', 'fail'))"""
    )
    return {judge for (judge,) in rows}


def keep_listed(db: Database, of_suite: bool, verdicts: str = "standing") -> None:
    """The runs of the suite in memory with their `verdicts`, or else all the store's runs with none."""
    runs = "suite_members JOIN (SELECT run_id, category FROM tied) USING (run_id)"
    if not of_suite:
        runs = "(SELECT *, NULL::VARCHAR AS category FROM live.run_details)"
        verdicts = "(SELECT '' AS run_id, '' AS judge, '' AS status WHERE false)"
    db.keep(
        "listed",
        f"""SELECT {SUBJECT}, experiment, case_id, arm, trial, attempt, model, category, outcome, failure_code, turns,
            cost_usd, ran_at, max(ran_at) OVER (PARTITION BY experiment) AS experiment_at,
            coalesce(passed, []) AS passed, coalesce(failed, []) AS failed, coalesce(unknown, []) AS unknown
        FROM {runs} LEFT JOIN (
            SELECT run_id, list(judge) FILTER (status = 'pass') AS passed,
                list_sort(list(judge) FILTER (status = 'fail')) AS failed,
                list_sort(list(judge) FILTER (coalesce(status IN ('error', 'missing'), true))) AS unknown
            FROM {verdicts} GROUP BY run_id) USING (run_id)""",
    )


def values_of(db: Database, column: str) -> list[str]:
    order = "max(experiment_at) DESC, 1 DESC" if column == "experiment" else "1"
    listed = "(SELECT unnest(failed) AS judge FROM listed)" if column == "judge" else "listed"
    rows = db.rows(f"SELECT {column} FROM {listed} WHERE {column} IS NOT NULL GROUP BY 1 ORDER BY {order}")
    return [value for (value,) in rows]


def keep_filtered(db: Database, filters: Filters) -> None:
    """The table `filtered`: the rows of `listed` that meet the filters."""
    given = {column: value for column, value in asdict(filters).items() if value is not None}
    db.keep("filtered", "FROM listed WHERE true" + "".join(f" AND {column} = ${column}" for column in given), **given)


def list_runs(db: Database, result: str | None, judge: str | None, case: str | None, text: str, page: int) -> RunPage:
    """Of the table `filtered`, those that failed the judge and, with `text`, are in the table `hits`."""
    found = "JOIN (SELECT run_id, min(seq) AS seq, count(*) AS hits FROM hits GROUP BY run_id) USING (run_id)"
    wanted = f"""FROM filtered {found if text else ""} WHERE {RESULTS[result] if result else "true"}
        AND ($judge::VARCHAR IS NULL OR $judge IN failed) AND ($case::VARCHAR IS NULL OR case_id = $case)"""
    [(total,)] = db.rows(f"SELECT count(*) {wanted}", judge=judge, case=case)
    rows = db.dicts(
        f"""{wanted} ORDER BY experiment_at DESC, experiment DESC, case_id, arm, trial, attempt
        LIMIT {PAGE_ROWS} OFFSET {(page - 1) * PAGE_ROWS}""",
        judge=judge,
        case=case,
    )
    return RunPage(with_excerpts(db, rows, text, "listed") if text else rows, total)


def alike(db: Database, run_id: str) -> dict[str, str]:
    """The other runs of this one's case, those of its own experiment first."""
    rows = db.rows(
        """SELECT o.run_id, printf('%s, %s, trial %d: %s (%s)', o.experiment, o.arm, o.trial, CASE
            WHEN o.outcome <> 'completed' THEN coalesce(o.failure_code, o.outcome)
            WHEN o.failed <> [] THEN 'failed ' || len(o.failed) ELSE 'failed none' END, left(o.run_id, 6))
        FROM listed o JOIN listed own USING (case_id) WHERE own.run_id = $id AND o.run_id <> $id
        ORDER BY o.experiment <> own.experiment, o.experiment_at DESC, o.arm, o.trial LIMIT 200""",
        id=run_id,
    )
    return dict(rows)
