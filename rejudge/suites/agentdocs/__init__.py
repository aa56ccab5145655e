"""AgentDocs: a folder of its tasks, or of its results and build summaries, which serves as its own suite."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from rejudge.schemas.suite import Defaults, Judge, Suite
from rejudge.suites.agentdocs import names
from rejudge.suites.agentdocs.builds import holds_builds, read_builds
from rejudge.suites.problems import JudgeCheck
from rejudge.suites.project import Project
from rejudge.suites.rubric.files import case_of, source_of

_DEPTH = 3
_OF_RUNS = {names.TASK_PASSED: 1, names.VISIBLE_TEST: 0, names.ORACLE: 0}
_OF_BUILDS = dict.fromkeys((names.REBUILD_STABLE, names.ROUTES, names.EXPECTATIONS), 1)


def find(path: Path) -> list[Path]:
    if path.name == names.MANIFEST:
        return find(path.parent)
    return [path] if names.task_folders(path) or any(_files(path)) else []


def load(given: Path, check_judge: JudgeCheck) -> Suite:
    path = given.resolve()
    if folders := names.task_folders(path):
        from rejudge.suites.agentdocs.tasks import load_tasks

        suite = load_tasks(path, folders)
    else:
        suite = _load_results(path)
    return replace(suite, dual_gate=names.GATE, defaults=Defaults(baseline=names.LOCAL))


def _files(path: Path, depth: int = 0) -> Iterator[str | Path]:
    """The name of each result, and the path of each summary of builds."""
    if not path.is_dir():
        yield from [path.name] if names.is_result(path.name) else [path] * holds_builds(path, any_name=True)
        return
    with suppress(OSError), os.scandir(path) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if depth < _DEPTH and not entry.name.startswith(".") and entry.name != "node_modules":
                    yield from _files(path / entry.name, depth + 1)
            elif names.is_result(entry.name):
                yield entry.name
            elif "summary" in entry.name and entry.is_file() and holds_builds(path / entry.name):
                yield path / entry.name


def _load_results(path: Path) -> Suite:
    files = list(_files(path))
    results = [names.result_named(file) for file in files if isinstance(file, str)]
    tasks, targets = {named.task for named in results if named}, set[str]()
    for file in (file for file in files if isinstance(file, Path)):
        with suppress(ValueError):  # The ingest reports it.
            targets.update(build.target for build in read_builds(file))
    judges = [*_judges(_OF_RUNS, tasks, targets)] * bool(results)
    judges += [*_judges(_OF_BUILDS, targets, tasks)] * bool(targets)
    cases = {id: source_of(case_of({"task" if id in tasks else "target": id}, {})) for id in sorted(tasks | targets)}
    suite = Project.of(path / names.MANIFEST if path.is_dir() else path).suite(path, path.name, tuple(judges), cases)
    return replace(suite, usual_runs=(path,))


def _judges(weights: dict[str, int], cases: Collection[str], other_cases: Collection[str]) -> Iterator[Judge]:
    only = tuple(sorted(cases)) if other_cases else None
    return (names.recorded_judge(name, weight, only) for name, weight in weights.items())
