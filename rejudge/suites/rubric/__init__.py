"""A rubric suite: cases.json, rubric.schema.json, and the SKILL.md that a model applies to each case."""

from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rejudge.errors import RejudgeError
from rejudge.schemas.suite import Judge, Suite
from rejudge.suites.problems import JudgeCheck
from rejudge.suites.project import Project
from rejudge.suites.rubric.cases import cases_in
from rejudge.suites.rubric.fields import Fields
from rejudge.suites.rubric.files import holds_plugin_cases, read_json, source_of

CASES, SCHEMA = "cases.json", "rubric.schema.json"
_SKILL_HOMES = ("skills", ".claude/skills", ".agents/skills", ".github/skills", ".")


class Task(Struct, frozen=True):
    schema: dict[str, Any]
    inputs: dict[str, dict[str, Any]]
    skill: str | None
    """The text of SKILL.md. Stored runs and mechanical rules can be judged without it."""
    skill_absent: str
    """What to say if there is none."""
    model: str | None = None


def find(path: Path) -> list[Path]:
    folder = path.parent if path.name in (CASES, SCHEMA) else path
    if (folder / CASES).is_file():
        return [folder / CASES]
    if not path.is_dir() or path.resolve().name != "evals" or holds_plugin_cases(path):
        return []
    return sorted(path.glob(f"*/{CASES}"))


def load(given: Path, check_judge: JudgeCheck) -> Suite:
    schema_file = given.with_name(SCHEMA)
    if not schema_file.is_file():
        raise RejudgeError(f"{given}: there is no {SCHEMA} beside it. Add the JSON Schema of the model's reply.")
    schema, written = read_json(schema_file), read_json(given)
    cases = cases_in(written, Fields(schema, str(schema_file)), str(given))
    path = given.parent.resolve() / given.name
    project = Project.of(path)
    named = written.get("skill")
    places = [path.parent / str(named)] if named else _skill_folders(path.parent, project)
    files = [place if place.suffix == ".md" else place / "SKILL.md" for place in places]
    skill = next((file.read_text("utf-8-sig", "replace") for file in files if file.is_file()), None)
    absent = (
        f"{given}: its skill's SKILL.md was not found. Looked for: {', '.join(map(str, files))}. "
        f'Put it there, or give its path from {CASES} as a top-level "skill".'
    )
    judge = Judge(name="expectations", module="rejudge.judges.expectations", function="judge")
    return replace(
        project.suite(path, path.parent.name, (judge,), {id: source_of(case) for id, case in cases.items()}),
        majority=True,
        task=Task(schema, {id: case.input for id, case in cases.items()}, skill, absent),
        warnings=(absent,) if skill is None else (),
    )


def _skill_folders(folder: Path, project: Project) -> list[Path]:
    homes = [base / home / folder.name for base in (project.above_evals, project.root) for home in _SKILL_HOMES]
    return list(dict.fromkeys([folder, *homes, project.above_evals]))
