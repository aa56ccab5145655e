"""What AgentDocs calls its groups and files, and what we call the verdicts that those record."""

import re
from pathlib import Path
from typing import NamedTuple

from rejudge.schemas.suite import DualGate, Judge

RUNNER = "AgentDocs"
MANIFEST = "suite-manifest.json"
FIXTURE, PROMPT, PACKAGE = "fixture.manifest.json", "task.md", "package.json"
TEST_FILE, ORACLE_FILE = "test.mjs", "evaluation/private-test.mjs"
CANDIDATE, LOCAL, WEB = "experimental-agentdocs", "control-local-raw", "control-web-raw"
GATE = DualGate(candidate=CANDIDATE, controls=(LOCAL, WEB))

TASK_PASSED, VISIBLE_TEST, ORACLE = "task_passed", "visible_test", "oracle"
REBUILD_STABLE, ROUTES, EXPECTATIONS = "rebuild_stable", "expected_routes", "expectations"

_LEGACY_GROUPS = {"experimental": CANDIDATE, "control": LOCAL, "control-web": WEB}
# A task's name may hold `control` too, so it takes all that it can.
_SEEDED = re.compile(r"eval-result-(.+)-((?:experimental|control)-.+)-seed-(\d{1,15})\.json")
_LEGACY = re.compile(r"eval-result-(.+?)-(experimental|control|control-web)\.json")


class ResultName(NamedTuple):
    task: str
    group: str
    seed: int | None
    """None for a file of the first schema, which had one run for each task and group."""


def result_named(name: str) -> ResultName | None:
    if seeded := _SEEDED.fullmatch(name):
        return ResultName(seeded[1], seeded[2], int(seeded[3]))
    legacy = _LEGACY.fullmatch(name)
    return ResultName(legacy[1], _LEGACY_GROUPS[legacy[2]], None) if legacy else None


def is_result(name: str) -> bool:
    return name.startswith("eval-result-") and name.endswith(".json")


def definition_of(judge: str) -> str:
    """AgentDocs keeps neither the workspace nor the build, so what it recorded cannot be worked out again."""
    return f"final:{judge}"


def recorded_judge(name: str, weight: float, cases: tuple[str, ...] | None) -> Judge:
    """It gives the verdict that AgentDocs recorded. Its query answers only for runs that have none."""
    none = f"SELECT run_id, NULL AS value, 'missing' AS status, '{RUNNER} recorded no {name}' AS reason FROM runs"
    return Judge(name=name, sql=none, weight=weight, cases=cases, recorded_as=definition_of(name))


def task_folders(path: Path) -> list[Path]:
    """The folder itself if it is a task, else the tasks in it."""

    def is_task(folder: Path) -> bool:
        return (folder / FIXTURE).is_file() or ((folder / PROMPT).is_file() and (folder / TEST_FILE).is_file())

    return [path] if is_task(path) else sorted(filter(is_task, path.glob("*/")))
