"""Cases from stored runs: one run as a regression case, or the requests that users really made."""

import json
import re
from collections.abc import Iterator
from typing import Any

from rejudge.authoring.cases import NewCase, says, unfair
from rejudge.authoring.job import Job
from rejudge.authoring.pages import CODE_SPAN, shortened
from rejudge.store.database import Database
from rejudge.store.lookup import RunFinder
from rejudge.suites.repository import text_of
from rejudge.wording import some

_MOST_FILES, _MOST_MENTIONS = 3, 3
_PROMPTS = """SELECT run_id, arg_min(text, seq) AS text FROM live.events
    WHERE kind = 'message' AND role = 'user' AND agent_id IS NULL AND trim(text) <> ''"""


def regression_case(db: Database, job: Job, wanted: str) -> None:
    run_id, _ = RunFinder(db).find(wanted)
    if twin := next((id for id, one in job.intake.cases.items() if one.annotations.get("from_run") == run_id), None):
        job.notes.append(f"That run is already the case {twin}.")
        return
    [(case_id, answer, outcome), *_] = db.rows(
        "SELECT case_id, final_text, outcome FROM live.runs WHERE run_id = $id", id=run_id
    )
    input, key = _its_case(db, job, run_id, case_id)
    failing = "SELECT DISTINCT judge FROM live.verdicts WHERE run_id = $id AND status = 'fail' ORDER BY 1"
    failed = [judge for (judge,) in db.rows(failing, id=run_id)]
    if failed or outcome != "completed":
        why = f"failed {some(failed)}" if failed else "did not complete"
        job.notes.append(f"The run {why}, so what it read and said is not taken as right. Check the case's key.")
    else:
        key = _pinned(db, job, run_id, input, answer or "") | key
    if fault := next(unfair(input, key, job.intake.root), None):
        job.notes.append(f"The case has no expected_files or expected_mentions, since {fault}.")
        key = {name: value for name, value in key.items() if name not in ("expected_files", "expected_mentions")}
    key = {"category": _usual_category(job)} | key | {"from_run": run_id, "failed_judges": failed}
    # The run's own case may be in the dataset, and is then meant to be repeated with what this run showed.
    if fault := job.intake.offer(
        NewCase(f"regression {case_id.removeprefix('case-')}", input, key, _files(job, case_id)), True
    ):
        job.refused.append(f"the run's case: {fault}")


def requests(db: Database, job: Job) -> Iterator[NewCase]:
    """The first words of the user in each run, the newest first. For a skill, only in runs that used it."""
    for run_id, text, used in db.rows(
        f"""SELECT run_id, text, list(DISTINCT split_part(skill, ':', -1)) FROM ({_PROMPTS} GROUP BY run_id)
        JOIN live.run_details USING (run_id) LEFT JOIN live.skill_uses USING (run_id)
        GROUP BY run_id, text ORDER BY max(ran_at) DESC NULLS LAST, run_id"""
    ):
        skills = job.config.skills
        if not skills or set(skills).intersection([*used, *re.findall(r"^/(?:[\w-]+:)?([\w-]+)", text)]):
            yield NewCase(text, _input(job, text), {"category": _usual_category(job), "from_run": run_id})


def failures(db: Database, suite_id: str) -> list[str]:
    rows = db.rows(
        """SELECT case_id, judge, min(reason) FROM live.verdicts JOIN live.run_details USING (run_id)
        WHERE suite = $suite AND status = 'fail' GROUP BY ALL ORDER BY max(ran_at) DESC, 1, 2 LIMIT 10""",
        suite=suite_id,
    )
    return [f"{case_id} failed {judge}: {shortened(reason or '', 300)}" for case_id, judge, reason in rows]


def _its_case(db: Database, job: Job, run_id: str, case_id: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The input that the run was given, and the key that it had."""
    for input, key in db.rows(
        """SELECT input, annotations FROM live.bindings JOIN live.case_facts USING (suite, case_version)
        WHERE run_id = $id AND case_id = $case AND json_type(input) = 'OBJECT' LIMIT 1""",
        id=run_id,
        case=case_id,
    ):
        return json.loads(input), json.loads(key or "{}")
    if case_id in job.intake.cases and isinstance((own := job.intake.cases[case_id]).input, dict):
        return dict(own.input), dict(own.annotations)
    said = db.rows(f"{_PROMPTS} AND run_id = $id GROUP BY run_id", id=run_id)
    if not said:
        job.notes.append("The run's trace does not record what the agent was asked.")
    return _input(job, said[0][1] if said else "TODO_PROMPT"), {}


def _input(job: Job, text: str) -> dict[str, Any]:
    if not job.config.skills:
        return {next(iter(job.fields)): text}
    call = re.fullmatch(r"/[\w:-]+\s+(.+)", text, re.DOTALL)
    return {next(iter(job.fields)): call[1]} if call and len(job.fields) == 1 else {"raw_prompt": text}


def _pinned(db: Database, job: Job, run_id: str, input: dict[str, Any], answer: str) -> dict[str, Any]:
    """The docs that the answer drew names from. A run reads others on its way, which a later one need not."""
    reads = """SELECT path FROM live.file_access WHERE run_id = $id AND ok AND op = 'read'
        GROUP BY path ORDER BY max(seq) DESC"""
    docs = {
        path: text_of(job.intake.root / path) for (path,) in db.rows(reads, id=run_id) if path in job.repository.docs
    }
    docs = {path: text for path, text in docs.items() if not says(str(input), path.rpartition("/")[2])}
    names = [
        name for name in dict.fromkeys(CODE_SPAN.findall(answer)) if 2 < len(name) < 40 and not says(str(input), name)
    ]
    sources = {name: path for name in names for path, text in reversed(docs.items()) if name in text}
    mentions = list(sources)[:_MOST_MENTIONS]
    files = list(dict.fromkeys(sources[name] for name in mentions)) or list(docs)[:_MOST_FILES]
    return {"expected_files": files, "expected_mentions": mentions, "expected_outcome": shortened(answer, 1500)}


def _usual_category(job: Job) -> str:
    """One for which the suite has judges."""
    return next((seed.category for seed in job.generation.seeds), "task")


def _files(job: Job, case_id: str) -> dict[str, bytes]:
    folder = job.intake.folder / case_id
    files = (one for one in folder.rglob("*") if one.is_file()) if case_id in job.intake.cases else ()
    return {one.relative_to(folder).as_posix(): one.read_bytes() for one in files}
