"""The runs that coverage is drawn from, and what they used."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from rejudge.errors import RejudgeError, suggest
from rejudge.judges.applying import Applied
from rejudge.judges.standing import BASELINE_NAMES
from rejudge.metrics.coverage.inventory import Inventory
from rejudge.metrics.coverage.strangers import leave_out_strangers
from rejudge.store.database import Database
from rejudge.store.views import file_access_under
from rejudge.suites.tool_map import tool_map_in
from rejudge.wording import count


@dataclass(frozen=True)
class Among:
    """Each field that is set narrows the runs."""

    experiment: str | None = None
    arm: str | None = None
    model: str | None = None
    category: str | None = None
    since: datetime | None = None
    table: str | None = None
    """The name of a table in memory, with a column `run_id`."""


def keep_runs(db: Database, applied: Applied | None) -> None:
    """`judged` runs are those that a miss can be held against."""
    keys = "suite_cases" if applied else "(FROM raw.cases LIMIT 0)"
    db.keep(
        "cov_cases",
        f"""SELECT case_id || '@' || case_version AS id, case_id, current, annotations, annotations_yaml,
            coalesce(annotations ->> 'category', input ->> 'category') AS category FROM {keys}""",
    )
    members = (
        "suite_members LEFT JOIN tied USING (run_id)"
        if applied
        else "(SELECT *, '' AS case_version FROM live.run_details)"
    )
    db.keep(
        "cov_members",
        f"""SELECT run_id, experiment, experiment_id, case_id, case_id || '@' || case_version AS id, arm, model,
            project, cwd, ran_at, records_tools, outcome = 'completed' AND records_tools
                AND attempt = max(attempt) OVER (PARTITION BY experiment_id, case_id, arm, trial) AS judged
        FROM {members} WHERE outcome <> 'dry_run'""",
    )
    db.keep(
        "cov_runs",
        """SELECT r.*, annotations, category, greatest(ran_at, called_at) AS active_at
        FROM (FROM cov_members QUALIFY row_number() OVER (PARTITION BY run_id ORDER BY judged DESC, ran_at) = 1) r
        LEFT JOIN cov_cases USING (id)
        LEFT JOIN (SELECT run_id, max(timestamp) AS called_at FROM live.tool_calls c GROUP BY run_id) USING (run_id)""",
    )


def keep_access(db: Database, applied: Applied | None, folder: Path) -> None:
    """With no suite, the `tools:` map of the folder's rejudge.yaml tells of reads through other tools."""
    accesses = "live.file_access" if applied else f"({file_access_under(tool_map_in(folder), stored_maps_too=True)})"
    db.keep(
        "cov_access",
        f"""SELECT run_id, seq, agent_id, nfc_normalize(path) AS path, op, ok
        FROM {accesses} a SEMI JOIN cov_runs USING (run_id) WHERE op IN ('read', 'search', 'preload')""",
    )


def keep_uses(db: Database) -> None:
    """`cov_skill_uses`, and `cov_uses`: each use of one of `cov_files`. Calling a skill is a use of its SKILL.md."""
    timed = """LEFT JOIN (SELECT run_id, seq, timestamp FROM live.tool_calls c) USING (run_id, seq)
        JOIN (SELECT run_id, ran_at FROM cov_runs) r USING (run_id)"""
    db.keep(
        "cov_skill_uses",
        f"""SELECT run_id, seq, called, bare, coalesce(named, bare) AS skill, via,
            via IN ('tool', 'read') AS chosen, coalesce(timestamp, ran_at) AS used_at
        FROM (
            SELECT run_id, seq, via, skill AS called, ltrim(split_part(skill, ':', -1), '/') AS bare
            FROM live.skill_uses u WHERE ok) {timed}
        -- An agent may call a skill by its folder's name.
        LEFT JOIN (
            SELECT split_part(path, '/', -2) AS bare, min(skill) AS named FROM cov_files
            WHERE path LIKE '%/SKILL.md' AND bare NOT IN (SELECT skill FROM cov_files WHERE kind = 'skill') GROUP BY ALL
        ) USING (bare)""",
    )
    db.keep(
        "cov_uses",
        f"""SELECT run_id, seq, doc, op, coalesce(timestamp, ran_at) AS used_at,
            coalesce(published AND by_folder, false) AS from_anywhere
        FROM cov_touches t JOIN cov_files f ON doc = f.path {timed}
        UNION ALL SELECT run_id, seq, path, 'invoke', used_at, published
        FROM cov_skill_uses JOIN cov_files USING (skill) WHERE kind = 'skill' AND listed""",
    )


def choose_runs(db: Database, applied: Applied | None, among: Among, files: Inventory) -> list[str]:
    """Keeps `cov_chosen`, and what today's cases expect, `cov_asked`. Gives a note on each kind of run left out."""
    _refuse_unknown(db, among)
    db.keep(
        "cov_chosen",
        f"""SELECT * EXCLUDE (annotations), false AS guest FROM cov_runs
        WHERE run_id IN (SELECT run_id FROM cov_members WHERE $experiment IN ('', experiment, experiment_id))
            AND $arm IN ('', arm) AND $model IN ('', model) AND $category IN ('', category)
            AND coalesce(active_at >= $since::TIMESTAMP, $since::TIMESTAMP IS NULL)
            AND run_id IN (SELECT run_id FROM {among.table or "cov_runs"})""",
        since=among.since,
        **{name: getattr(among, name) or "" for name in ("experiment", "arm", "model", "category")},
    )
    asked = "FROM cov_wanted WHERE current AND $category IN ('', category)"
    db.keep("cov_asked", asked, category=among.category or "")
    notes = []
    if applied:
        notes += _leave_out_baseline(db, applied.suite.defaults.baseline)
    elif not among.experiment:
        notes += leave_out_strangers(db, files)
    [(runs, blind, unfinished)] = db.rows(
        """SELECT count(*), count(*) FILTER (NOT records_tools), count(*) FILTER (records_tools AND NOT judged)
        FROM cov_chosen"""
    )
    if not runs:
        adding = "`rejudge score SUITE PATH`" if applied else "`rejudge ingest PATH`, such as ~/.claude/projects"
        stored = db.rows("FROM cov_runs LIMIT 1")
        notes.append("No stored run meets these options." if stored else f"There are no runs. Add some with {adding}.")
    if blind:
        notes.append(f"{count(blind, 'run')} recorded no tool calls, so what was read there is unknown.")
    if unfinished and applied:
        notes.append(f"{count(unfinished, 'run')} broke off or had another attempt: uses count, misses do not.")
    return notes


def _refuse_unknown(db: Database, among: Among) -> None:
    sources = {"experiment": "cov_members", "arm": "cov_runs", "model": "cov_runs", "category": "cov_cases"}
    for column, table in sources.items():
        if not (name := getattr(among, column)):
            continue
        names = [one for (one,) in db.rows(f"SELECT DISTINCT {column} FROM {table} ORDER BY ALL") if one]
        if name not in names and not db.rows("FROM cov_members WHERE experiment_id = $name LIMIT 1", name=name):
            raise RejudgeError(f"There is no {column} '{name}' here. {suggest(name, names)}")


def _leave_out_baseline(db: Database, baseline: str | None) -> list[str]:
    """It lacks the docs or the skill by design, so its misses are no fault of theirs."""
    gone = db.rows(
        """DELETE FROM cov_chosen WHERE arm IN $names AND EXISTS (FROM cov_chosen WHERE arm NOT IN $names)
        RETURNING arm""",
        names=[baseline] if baseline else list(BASELINE_NAMES),
    )
    return (
        [f"Left out: {count(len(gone), 'run')} of the baseline arm; see them with --arm {gone[0][0]}."] if gone else []
    )
