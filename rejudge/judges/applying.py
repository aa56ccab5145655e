"""Applying a suite to a store: its identity, version, cases and runs. All is staged; the caller may commit it."""

import json
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rejudge.digests import id_of
from rejudge.errors import QueryError, RejudgeError
from rejudge.judges.cases import keep_bound, keep_cases, stage_bindings, stage_cases
from rejudge.judges.definition import ReadyJudge, make_ready
from rejudge.schemas.suite import Defaults, DualGate, Judge, Suite, Threshold
from rejudge.schemas.tables import TABLES
from rejudge.store.database import Database, Scope
from rejudge.store.views import RUN_VIEWS
from rejudge.wording import count, some
from rejudge.yaml_file import as_json

BULKY = ("final_text", "mcp_servers", "skills")
"""Columns that `suite_members` leaves in the table `readings`."""


class Applied(Struct, frozen=True):
    """Comes with three tables in memory.

    `suite_members` has a row for each run of each experiment of the suite, and `suite_runs` one for each run,
    with its case's version. `suite_cases` has the last key of every task.
    """

    suite: Suite
    judges: tuple[ReadyJudge, ...]
    experiment_ids: frozenset[str]
    notes: tuple[str, ...]
    """About its cases. They bear on the verdicts, so reports repeat them."""


def identified(db: Database, suite: Suite) -> Suite:
    """A file keeps the id that it was first given, wherever later commands are run from."""
    if suite.has_own_id or not db.has_rows("suite_versions"):
        return suite
    known = db.rows("SELECT suite, location, name FROM raw.suite_versions WHERE NOT own_id ORDER BY recorded_at DESC")
    if same_file := next((id for id, location, _ in known if location == str(suite.path)), None):
        return replace(suite, id=same_file)
    # Projects that share a store may each have an eval.yaml. Another name in another place is another suite.
    names = {name for id, _, name in known if id == suite.id}
    return replace(suite, id=f"{suite.name}:{suite.id}") if names and suite.name not in names else suite


def apply_suite(db: Database, suite: Suite, link: Collection[str] = (), stored_cases: bool = False) -> Applied:
    """With `stored_cases`, the files of the cases are taken to be as they were last stored, and are not waited for."""
    suite = identified(db, suite)
    judges = make_ready(suite)
    suite = replace(suite, judges=tuple(judge.spec for judge in judges))
    linked = _stage_links(db, suite, link)

    def with_cases() -> None:
        keep_cases(db, suite)
        if not stored_cases:
            _stage_version(db, suite, judges, stage_cases(db, suite))

    if suite.runs is None:
        with db.side_by_side() as threads:
            jobs = [threads.submit(_pick_runs, db, suite, linked), threads.submit(keep_bound, db, suite)]
            with_cases()
            for job in jobs:
                job.result()
    else:
        with_cases()  # The condition may look at them.
        _pick_runs(db, suite, linked)
        keep_bound(db, suite)
    stage_bindings(db, suite)
    return _finish(db, suite, judges, link if suite.runs else linked)


def recall_suite(db: Database, suite_id: str) -> Applied:
    """The version last applied, from the store alone. Its judges can be reported on, but not run."""
    [(location, name, listed, definition)] = db.rows(
        "SELECT location, name, judges, definition FROM live.suite_facts WHERE suite = $suite", suite=suite_id
    )
    written, path = json.loads(definition), Path(location)
    specs = tuple(map(Judge.model_validate, written["judges"]))
    thresholds = {judge: Threshold.model_validate(one) for judge, one in written["thresholds"].items()}
    suite = Suite(suite_id, True, path, name, path.parent, (), specs, thresholds)
    suite = replace(suite, runs=written["runs"], defaults=Defaults.model_validate(written["defaults"]))
    suite = replace(suite, case_threshold=written["case_threshold"], majority=written["majority"])
    if "dual_gate" in written:
        suite = replace(suite, dual_gate=DualGate.model_validate(written["dual_gate"]))
    versions = (one["judge_version"] for one in listed)
    judges = tuple(ReadyJudge(slot, *pair) for slot, pair in enumerate(zip(specs, versions, strict=True)))
    linked = _stage_links(db, suite, ())
    _pick_runs(db, suite, linked)
    keep_bound(db, suite)
    keep_cases(db, suite)
    stage_bindings(db, suite)
    return _finish(db, suite, judges, () if suite.runs else linked)


def _finish(db: Database, suite: Suite, judges: tuple[ReadyJudge, ...], linked: Collection[str]) -> Applied:
    db.keep(
        "rounds",
        # Within a round each case has one version, so that a SQL judge's join on case_id gives a run its own key.
        """SELECT * EXCLUDE (case_id), dense_rank() OVER (PARTITION BY case_id ORDER BY case_version) AS round
        FROM tied JOIN picked USING (run_id)""",
    )
    db.rows("CREATE OR REPLACE VIEW suite_runs AS FROM suite_members JOIN rounds USING (run_id, experiment_id)")
    experiments = {id for (id,) in db.rows("SELECT DISTINCT experiment_id FROM suite_members")}.union(linked)
    return Applied(suite, judges, frozenset(experiments), tuple(_misplaced_keys(db)))


def _stage_links(db: Database, suite: Suite, link: Collection[str]) -> set[str]:
    """Experiments ingested from the suite's usual folder are its own without being told."""
    rows = db.rows(
        """SELECT experiment_id, location, experiment_id IN (SELECT experiment_id FROM raw.suite_links l
        WHERE suite = $suite) FROM live.experiment_facts""",
        suite=suite.id,
    )
    usual = tuple(f"{folder}/" for folder in suite.usual_runs)
    new = [id for id, location, linked in rows if not linked and (id in link or f"{location}/".startswith(usual))]
    db.stage("suite_links", TABLES["suite_links"].from_tuples([(suite.id, id) for id in new]))
    return {id for id, _, linked in rows if linked}.union(new)


def _stage_version(db: Database, suite: Suite, judges: tuple[ReadyJudge, ...], cases_hash: str) -> None:
    listed = [(judge.name, judge.version, judge.spec.kind, judge.spec.weight, judge.spec.cases) for judge in judges]
    rules: dict[str, object] = {
        "thresholds": {name: one.model_dump(exclude_none=True) for name, one in suite.thresholds.items()},
        "runs": suite.runs,
        "defaults": suite.defaults.model_dump(exclude_none=True),
        "case_threshold": suite.case_threshold,
        "majority": suite.majority,
    }
    if suite.tool_map:
        rules["tools"] = suite.tool_map
    if suite.dual_gate:
        rules["dual_gate"] = suite.dual_gate.model_dump()
    version = id_of(listed, cases_hash, rules, [judge.spec.arm for judge in judges])[:12]
    last = db.rows("SELECT version, location, name FROM live.suite_facts WHERE suite = $suite", suite=suite.id)
    if last != [(version, str(suite.path), suite.name)]:
        written = [judge.spec.model_dump(by_alias=True, exclude_defaults=True) for judge in judges]
        definition = as_json({"judges": written, "capture": suite.capture, **rules})
        row = (suite.id, version, str(suite.path), suite.has_own_id, suite.name, listed, definition)
        db.stage("suite_versions", TABLES["suite_versions"].from_tuples([row]))


def _pick_runs(db: Database, suite: Suite, linked: set[str]) -> None:
    if suite.runs is None:
        db.load_keys("linked", linked)
        wanted = "experiment_id IN (FROM linked)"
    else:
        try:
            picking = f"SELECT experiment_id, run_id FROM runs WHERE (\n{suite.runs}\n)"
            db.load("matching", db.query(picking, scope=Scope((*RUN_VIEWS, "experiments")), time_limit=600))
        except QueryError as error:
            raise RejudgeError(f"{suite.path}: `runs` should be a SQL condition on the runs view: {error}") from None
        wanted = "(experiment_id, run_id) IN (SELECT (experiment_id, run_id) FROM matching)"
    db.keep("suite_members", f"""SELECT * EXCLUDE ({", ".join(BULKY)}) FROM live.run_details WHERE {wanted}""")
    db.keep(
        "picked",
        """SELECT run_id, case_id, arg_min(experiment_id, (recorded_at, experiment)) AS experiment_id
        FROM suite_members GROUP BY run_id, case_id""",
    )


def _misplaced_keys(db: Database) -> list[str]:
    rows = db.rows("SELECT case_id, misplaced_keys FROM suite_cases WHERE current AND misplaced_keys <> [] ORDER BY 1")
    if not rows:
        return []
    keys = dict.fromkeys(key for _, misplaced in rows for key in misplaced)
    return [
        f"The answer key of {count(len(rows), 'case')} ({some(case_id for case_id, _ in rows)}) is in input.yaml, "
        f"where the agent may see it: {some(keys, 5)}. It is honoured; move it to annotations.yaml."
    ]
