"""Keeping a suite's cases in the store, and tying each run to the case as it was when the run was made."""

import json
from typing import Any

import pyarrow as pa
import yaml

from rejudge.digests import id_of
from rejudge.errors import RejudgeError
from rejudge.schemas.suite import Case, Suite
from rejudge.schemas.tables import TABLES, TEXT
from rejudge.store.blobs import BlobReader
from rejudge.store.database import Database
from rejudge.store.segments import stamped
from rejudge.yaml_file import as_json


def keep_cases(db: Database, suite: Suite) -> None:
    db.keep("suite_cases", "FROM live.case_facts WHERE suite = $suite", suite=suite.id)


def keep_bound(db: Database, suite: Suite) -> None:
    db.keep("bound", "FROM live.bindings WHERE suite = $suite", suite=suite.id)


def stage_cases(db: Database, suite: Suite) -> str:
    """Stage the cases that differ from those of the table `suite_cases`. Gives one hash of all their versions."""
    stored = db.rows("SELECT case_id, fingerprint, case_version, task_hash FROM suite_cases WHERE current")
    before = {case_id: rest for case_id, *rest in stored}
    if suite.cases_absent:
        return id_of({case_id: version for case_id, (_, version, _) in before.items()})
    versions, changed = {}, []
    outdated = [case_id for case_id in before if case_id not in suite.cases]
    for case_id, source in suite.cases.items():
        fingerprint, versions[case_id], task_hash = before.get(case_id, (None, None, None))
        if source.fingerprint is not None and source.fingerprint == fingerprint:
            continue
        row = _row(suite.id, case_id, source.load()) | {"fingerprint": source.fingerprint}
        if (row["case_version"], source.fingerprint) != (versions[case_id], fingerprint):
            changed.append(row)
        if task_hash not in (None, row["task_hash"]):
            outdated.append(case_id)
        versions[case_id] = row["case_version"]
    if outdated:
        db.load_keys("outdated", outdated)
        retired = "SELECT * REPLACE (false AS current) FROM suite_cases WHERE current AND case_id IN (FROM outdated)"
        _stage(db, db.arrow(retired))
    _stage(db, TABLES["cases"].from_dicts(changed))
    return id_of(versions)


def _stage(db: Database, cases: pa.Table) -> None:
    """They take their tasks' places in `suite_cases`, which is quicker than reading all cases again."""
    if cases.num_rows:
        db.stage("cases", cases)
        db.load("new_cases", stamped(TABLES["cases"].conform(cases), db.snapshot.next_time()))
        db.rows("DELETE FROM suite_cases WHERE (case_id, task_hash) IN (SELECT (case_id, task_hash) FROM new_cases)")
        db.rows("INSERT INTO suite_cases BY NAME FROM new_cases")


def cases_are_stored(db: Database, suite: Suite) -> bool:
    stored = dict(db.rows("SELECT case_id, fingerprint FROM suite_cases WHERE current"))
    return stored == {case_id: source.fingerprint or "" for case_id, source in suite.cases.items()}


def _row(suite: str, case_id: str, case: Case) -> dict[str, Any]:
    annotations = as_json(case.annotations)
    # Python judges get dates and numeric keys as YAML gave them, which JSON cannot hold.
    exact = None if json.loads(annotations) == case.annotations else yaml.safe_dump(case.annotations, sort_keys=False)
    key_hash = id_of(exact or case.annotations, case.key_files)
    return {
        "suite": suite,
        "case_id": case_id,
        "case_version": id_of(case.task_hash, key_hash)[:12],
        "task_hash": case.task_hash,
        "key_hash": key_hash,
        "input_hash": case.input_hash,
        "input_digest": case.input_digest,
        "input": as_json(case.input),
        "annotations": annotations,
        "annotations_yaml": exact,
        "key_files": as_json(case.key_files),
        "misplaced_keys": case.misplaced_keys,
        "current": True,
    }


def stage_bindings(db: Database, suite: Suite) -> None:
    """Tie each run of the table `picked` to its task's last key, and let go of the runs that are no longer picked."""
    db.load("own_tasks", _own_tasks(db, suite))
    db.keep(
        "tied",
        """SELECT p.run_id, c.task_hash, coalesce(c.case_version, '') AS case_version, c.current AS current_task,
            coalesce(c.annotations ->> 'category', c.input ->> 'category') AS category
        FROM picked p LEFT JOIN bound b USING (run_id) LEFT JOIN own_tasks o USING (run_id)
        LEFT JOIN (FROM suite_cases WHERE current) now USING (case_id)
        LEFT JOIN suite_cases c
            ON c.case_id = p.case_id AND c.task_hash = coalesce(b.task_hash, o.task_hash, now.task_hash)""",
    )
    if suite.cases_absent and db.rows("FROM tied WHERE task_hash IS NULL LIMIT 1"):
        raise RejudgeError(suite.cases_absent)
    changes = """SELECT $suite AS suite, run_id, task_hash, case_version, true AS active
        FROM tied t ANTI JOIN (FROM bound WHERE active) b USING (run_id, case_version)
        UNION ALL SELECT suite, run_id, task_hash, case_version, false FROM bound ANTI JOIN picked USING (run_id)
        WHERE active"""
    db.stage("bindings", db.arrow(changes, suite=suite.id))


def _own_tasks(db: Database, suite: Suite) -> pa.Table:
    """A new run that kept a copy of its input may show that it answered an older wording of its case."""
    tasks: dict[str, str] = {}
    unlike = db.rows(
        """SELECT run_id, case_id, digest, c.input_hash FROM picked p JOIN raw.files f ON owner = run_id
        JOIN suite_cases c USING (case_id) ANTI JOIN (FROM bound WHERE task_hash IS NOT NULL) b USING (run_id)
        WHERE role = 'input' AND current AND digest <> input_digest"""
    )
    if unlike and suite.hash_input:
        blobs = BlobReader(db.folder, db.segments("blobs"))
        known = "SELECT case_id, input_hash, task_hash FROM suite_cases ORDER BY recorded_at"
        by_input = {(case_id, input_hash): task for case_id, input_hash, task in db.rows(known)}
        unseen = []
        for run_id, case_id, digest, current_hash in unlike:
            try:
                input, input_hash = suite.hash_input(blobs.read(digest))
            except RejudgeError:
                continue
            if input_hash == current_hash:
                continue
            if (case_id, input_hash) not in by_input:
                # No key was ever stored for that wording, so today's is the last that it has.
                by_input[case_id, input_hash] = task_hash = id_of(input_hash, [])
                today = suite.cases[case_id].load()
                older = Case(input, input_hash, task_hash, today.annotations, today.key_files, digest)
                unseen.append(_row(suite.id, case_id, older) | {"current": False})
            tasks[run_id] = by_input[case_id, input_hash]
        _stage(db, TABLES["cases"].from_dicts(unseen))
    return pa.table({"run_id": pa.array(list(tasks), TEXT), "task_hash": pa.array(list(tasks.values()), TEXT)})
