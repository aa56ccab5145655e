"""Telling this project's runs from others in one store: another project's README.md is not this one's."""

import os
import re

from rejudge.metrics.coverage.inventory import Inventory
from rejudge.store.database import Database
from rejudge.suites.repository import text_of
from rejudge.wording import count, some

_TELLING = """SELECT DISTINCT cwd, path FROM cov_touches JOIN cov_runs USING (run_id)
    WHERE '/' IN path AND NOT regexp_matches(path, '^(/|~|\\.\\./)') AND run_id NOT IN (FROM cov_own)"""


def leave_out_strangers(db: Database, files: Inventory) -> list[str]:
    """With no run known to be this project's, all are taken to be. A stranger that used its skills is a guest."""
    _keep_own(db, files)
    if not db.rows("FROM cov_own LIMIT 1"):
        return []
    db.rows("UPDATE cov_chosen SET guest = true WHERE cwd IS NOT NULL AND run_id NOT IN (FROM cov_own)")
    gone = db.rows(
        """DELETE FROM cov_chosen WHERE guest
        AND run_id NOT IN (SELECT run_id FROM cov_uses WHERE from_anywhere) RETURNING cwd"""
    )
    places = some(sorted({cwd for (cwd,) in gone}), 2)
    note = f"Left out: {count(len(gone), 'run')} of other projects ({places}). --experiment takes them in."
    return [note] if gone else []


def _keep_own(db: Database, files: Inventory) -> None:
    """Runs that began in a folder of its name, belong to one of its suites, or mostly read files that it has."""
    main_checkout = re.search(r"([^/]+)/\.git/worktrees/", text_of(files.top / ".git"))
    db.keep(
        "cov_own",
        """SELECT run_id FROM cov_runs
        WHERE list_has_any(string_split(concat(cwd, '/', project), '/'), $names) OR experiment_id IN (
            SELECT experiment_id FROM raw.suite_links l JOIN live.suite_facts s USING (suite)
            WHERE location || '/' ^@ $top)""",
        names=[files.top.name, *(main_checkout.groups() if main_checkout else ())],
        top=f"{files.top}/",
    )
    read = [path for (path,) in db.rows(f"SELECT DISTINCT path FROM ({_TELLING})")]
    roots = {files.top, files.root}
    db.load_keys("cov_here", [path for path in read if any(os.path.lexists(f"{root}/{path}") for root in roots)])
    db.rows(
        f"""INSERT INTO cov_own SELECT run_id FROM cov_runs WHERE cwd IN (
            SELECT cwd FROM ({_TELLING}) GROUP BY cwd HAVING avg((path IN (FROM cov_here))::INT) > 0.5)"""
    )
