"""AgentDocs task folders: a prompt, a workspace with a visible test, docs and a hidden oracle."""

import dataclasses
import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from rejudge.digests import digest_of, id_of
from rejudge.errors import RejudgeError
from rejudge.schemas.measures import FIXTURE_ISSUES
from rejudge.schemas.suite import Case, CaseSource, Judge, Suite
from rejudge.schemas.work import Arm, Setup, Step, Task, Work
from rejudge.suites.agentdocs import names
from rejudge.suites.agentdocs.fixtures import fixture_issues
from rejudge.suites.project import Project

_NOT_IN_WORKSPACE = {"docs", "evaluation", names.FIXTURE, ".agentdocs", "llms.txt", "AGENTS.md"}
_NOT_IN_WORKSPACE |= {"node_modules", ".git", ".rejudge", "rejudge.yaml", "eval"}
_PROTECTED = (names.PROMPT, names.TEST_FILE, names.PACKAGE, "package-lock.json", "pnpm-lock.yaml", "yarn.lock")
_TOOLS = ("Read", "Write", "Edit", "Bash")
_SETUP = Setup(
    "builtin", allow=("Write", "Edit", "Bash"), max_turns=10, max_cost=1, max_input_tokens=24000, max_output_tokens=2000
)
_SERVE = """build=$(mktemp -d) && trap 'rm -rf "$build"' EXIT && cp -R "$0" "$build/docs" && cd "$build" &&
agentdocs ingest ./docs >&2 && agentdocs build >&2 && agentdocs serve-mcp --tools query_docs,read_page"""
_SERVERS = {"agentdocs": {"command": "sh", "args": ["-c", _SERVE, "{docs}"]}}
_ARMS = {
    names.CANDIDATE: Arm({"tools": _TOOLS, "servers": _SERVERS, "allow": (*_SETUP.allow, "mcp__agentdocs")}),
    names.LOCAL: Arm({"tools": (*_TOOLS, "search_raw_docs", "read_raw_doc")}),
    names.WEB: Arm({"tools": (*_TOOLS, "web_search", "fetch_webpage")}),
}


def load_tasks(path: Path, folders: Sequence[Path]) -> Suite:
    project = Project.of(path / names.FIXTURE)
    cases = {folder.name: CaseSource(None, partial(_case, folder), has_key=True) for folder in folders}
    judges = tuple(judge for folder in folders for judge in _judges(folder, path))
    results = (above / ".dogfood/evals" for above in project.search_path if above.is_relative_to(project.root))
    return replace(
        project.suite(path, path.name, judges, cases),
        key_paths=(f"**/{names.ORACLE_FILE}",),
        usual_runs=(project.workdir / "eval/runs" / path.name, *results),
        work=partial(_work, project.root, folders),
    )


def _workspace(folder: Path) -> dict[str, Path]:
    return {one.name: one for one in sorted(folder.iterdir()) if one.name not in _NOT_IN_WORKSPACE}


def _prompt(folder: Path) -> str:
    file = folder / names.PROMPT
    return file.read_text("utf-8-sig", "replace") if file.is_file() else ""


def _digests(folder: Path, tops: Sequence[Path]) -> dict[str, str]:
    files = sorted(file for top in tops for file in (top, *top.rglob("*")) if file.is_file())
    return {file.relative_to(folder).as_posix(): digest_of(file.read_bytes()) for file in files}


def _case(folder: Path) -> Case:
    """The docs are what is being tested, so they are no part of the task."""
    input = {"prompt": _prompt(folder)}
    task_hash = id_of(input, _digests(folder, list(_workspace(folder).values())))
    # By its files' digests, an edit to anything that the oracle imports has the runs judged again.
    key = {FIXTURE_ISSUES: fixture_issues(folder), "oracle": id_of(_digests(folder, [folder / "evaluation"]))}
    return Case(input, id_of(input), task_hash, key)


def _judges(folder: Path, suite: Path) -> Iterator[Judge]:
    def own(name: str) -> str:
        return f'"$REJUDGE_SUITE_DIR"/{shlex.quote((folder / name).relative_to(suite).as_posix())}'

    # The task's own copy of the test, since the agent could have changed that of its workspace.
    visible = f'cp -f {own(names.TEST_FILE)} . && node "$PWD"/{names.TEST_FILE}'
    oracle = f'node {own(names.ORACLE_FILE)} "$PWD"'
    commands = {names.TASK_PASSED: f"{visible} && {oracle}", names.VISIBLE_TEST: visible, names.ORACLE: oracle}
    whole = all((folder / name).is_file() for name in (names.TEST_FILE, names.ORACLE_FILE))
    for name, command in commands.items():
        judge = names.recorded_judge(name, int(name == names.TASK_PASSED), (folder.name,))
        yield judge.model_copy(update={"sql": None, "command": command, "timeout": 300.0}) if whole else judge


def _work(root: Path, folders: Sequence[Path]) -> Work:
    """No money is spent on runs that the gate would refuse."""
    if invalid := [f"\n  {folder}: {issue}." for folder in folders for issue in fixture_issues(folder)]:
        raise RejudgeError(f"Some tasks are not valid. Mend them, or give only the others:{''.join(invalid)}")
    return Work({folder.name: _task(folder) for folder in folders}, root, _ARMS, trials=3, hidden=tuple(folders))


def _task(folder: Path) -> Task:
    files, step = _workspace(folder), Step(_prompt(folder), dataclasses.replace(_SETUP, docs=folder / "docs"))
    return Task((step,), folder, {"prompt": step.prompt}, files, tuple(name for name in _PROTECTED if name in files))
