"""skill-creator's trigger evals: a JSON list of queries, each saying whether the skill should fire."""

import re
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from rejudge.errors import RejudgeError
from rejudge.schemas.suite import Judge, Suite
from rejudge.schemas.work import Setup, Step, Task, Work
from rejudge.suites.problems import JudgeCheck
from rejudge.suites.project import Project
from rejudge.suites.repository import SKILL_FILE, skill_name, text_of
from rejudge.suites.rubric.files import case_of, source_of

_LOOKS_LIKE_ONE = re.compile(r'\s*\[.*"should_trigger"', re.DOTALL)
_TRIGGERED = """WITH fired AS (
    SELECT run_id, min(seq) AS seq FROM skill_uses
    WHERE ok AND $skill IN ('', split_part(skill, ':', -1)) GROUP BY run_id
)
SELECT run_id, CASE WHEN NOT records_tools THEN 'missing' END AS status,
    (seq IS NOT NULL) = (annotations ->> 'should_trigger')::BOOLEAN AS value, coalesce(seq, last_seq) AS evidence,
    CASE WHEN NOT records_tools THEN 'the trace does not record tool calls'
        WHEN seq IS NULL THEN 'the skill did not fire' ELSE 'the skill fired' END AS reason
FROM runs JOIN cases USING (case_id) LEFT JOIN fired USING (run_id)"""


class _Query(msgspec.Struct):
    query: Annotated[str, msgspec.Meta(pattern=r"\S")]
    should_trigger: bool


def find(path: Path) -> list[Path]:
    return [path] if path.suffix == ".json" and _LOOKS_LIKE_ONE.match(text_of(path)) else []


def load(given: Path, check_judge: JudgeCheck) -> Suite:
    try:
        listed = msgspec.json.decode(given.read_text("utf-8-sig"), type=list[_Query])
    except (ValueError, RecursionError) as error:
        raise RejudgeError(f'{given}: {error}. It should be [{{"query": "...", "should_trigger": true}}].') from None
    path = given.parent.resolve() / given.name
    skill = next((folder for folder in path.parents[:2] if (folder / SKILL_FILE).is_file()), None)
    name = skill_name(skill / SKILL_FILE) if skill else ""
    queries = {f"query-{number}": one for number, one in enumerate(listed, 1)}
    named = {"expected_skill": name} if name else {}
    cases = {
        id: source_of(case_of({"prompt": one.query}, {"should_trigger": one.should_trigger, **named}))
        for id, one in queries.items()
    }
    judge = Judge(name="triggered_rightly", sql=_TRIGGERED, arguments={"skill": name})
    project = Project.of(path)

    def work() -> Work:
        if skill is None:
            raise RejudgeError(f"{given}: there is no {SKILL_FILE} beside it or one folder up, so no skill to run.")
        # The choice is made in the first turns, and the rest of the task would only cost money.
        setup = Setup(skills=(skill,), max_turns=3)
        tasks = {id: Task((Step(one.query, setup),), path.parent) for id, one in queries.items()}
        return Work(tasks, project.root, trials=3, hidden=(path,), keeps="changes")

    suite = project.suite(path, f"{name or path.stem}-triggers", (judge,), cases)
    usual = (path.with_name(f"{path.stem}-runs"),)
    return replace(suite, work=work, majority=True, key_paths=(f"**/{path.name}",), usual_runs=usual)
