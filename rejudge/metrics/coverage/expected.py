"""Cases' expected files, and the accesses that match them, by the very SQL of the `consulted_docs` builtin."""

import re
from typing import Any

from rejudge.judges.applying import Applied
from rejudge.judges.builtins import builtin_named
from rejudge.store.database import Database

_BUILTIN = "consulted_docs"
# A builtin is one query that users can copy, and any edit to it is a new version, so it is taken apart here.
_PARTS = re.compile(r"^WITH (keyed AS .*?\n\)), per_doc AS .*?(FROM expected e\n.*?)GROUP BY", re.DOTALL | re.MULTILINE)


def matching_arguments(applied: Applied | None) -> dict[str, Any]:
    """Those of the suite's first `consulted_docs` judge, else the builtin's defaults."""
    query = builtin_named(_BUILTIN)
    assert query is not None
    judges = applied.suite.judges if applied else ()
    bound = query.bind(next((judge.arguments for judge in judges if judge.builtin_name == _BUILTIN), {}))
    return {name: value for name, value in bound.items() if name != "min_coverage"}


def matches(runs: str, accesses: str) -> str:
    """A query with a row for each file that a run expects and each access that matches it, or none does.

    `runs` gives run_id, cwd and annotations. `accesses` has the columns of `file_access`.
    """
    query = builtin_named(_BUILTIN)
    parts = _PARTS.search(query.sql) if query else None
    assert parts is not None
    return f"""WITH given AS ({runs}), file_access AS ({accesses}),
        runs AS (SELECT run_id, run_id AS case_id, cwd, true AS records_tools, 0 AS last_seq FROM given),
        cases AS (SELECT run_id AS case_id, annotations::JSON AS annotations FROM given), {parts[1]}
        SELECT e.run_id, doc AS name, seq, path, ok, counts, preloaded {parts[2]}"""


def keep_found(db: Database, arguments: dict[str, Any]) -> None:
    """`cov_found`: for each run and each file that it should have read, whether, how and how soon it did."""
    matched = matches("SELECT run_id, cwd, annotations FROM cov_runs WHERE judged", "FROM cov_access")
    db.keep(
        "cov_found",
        f"""SELECT m.run_id, name, coalesce(bool_or(m.ok AND counts), false) AS found,
            CASE
                WHEN bool_or(m.ok AND (preloaded OR op = 'preload')) THEN 'preloaded'
                WHEN bool_or(m.ok AND op = 'read') THEN 'read'
                WHEN bool_or(m.ok) THEN 'searched'
                WHEN bool_or(NOT m.ok) THEN 'tried'
            END AS how,
            min(coalesce(m.seq, -1)) FILTER (m.ok AND counts) AS seq, list(DISTINCT m.path) FILTER (m.ok) AS paths
        FROM ({matched}) m LEFT JOIN cov_access a USING (run_id, seq, path, ok) GROUP BY ALL""",
        **arguments,
    )
    db.keep(
        "cov_firsts",
        """WITH firsts AS (SELECT run_id, min(seq) AS found_at FROM cov_found GROUP BY run_id)
        SELECT run_id, found_at, if(found_at IS NULL, NULL, coalesce(steps, 0)) AS steps,
            if(found_at < 0, 0, tokens) AS tokens
        FROM firsts LEFT JOIN (
            SELECT run_id, count(*) AS steps FROM live.tool_calls c JOIN firsts USING (run_id)
            WHERE seq <= found_at GROUP BY run_id) USING (run_id)
        LEFT JOIN (
            SELECT run_id,
                sum(list_sum([input_tokens, output_tokens, cache_read_tokens, cache_write_tokens]))::BIGINT AS tokens
            FROM live.model_calls c JOIN firsts USING (run_id) WHERE seq <= found_at GROUP BY run_id) USING (run_id)""",
    )
