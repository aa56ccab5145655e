"""One loader per suite dialect. Each gives a `Suite`, to which a rejudge.yaml beside it may add.

A dialect is a module with `find(path) -> list[Path]`, the suites of its kind that a file or folder stands for, and
`load(path, check_judge) -> Suite`. Other packages add theirs as `rejudge.dialects` entry points.
"""

import os
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rejudge.errors import RejudgeError
from rejudge.schemas.suite import Suite
from rejudge.suites import eval_yaml
from rejudge.suites.problems import JudgeCheck
from rejudge.wording import some

ADDITIONS = "rejudge.yaml"
_DIALECTS = ("eval_yaml", "trigger_evals", "rubric", "skill_creator", "plugin_eval", "agentdocs")


def load_suite(given: str | os.PathLike[str], check_judge: JudgeCheck) -> Suite:
    """`check_judge` finds the faults that only a judge's own kind can, so that all are reported at once."""
    path = Path(given)
    if not path.exists():
        raise RejudgeError(f"There is no suite at {path}. Give the path of an eval.yaml, or of a suite's folder.")
    if path.name == ADDITIONS:
        path = path.parent
    for dialect in _dialects(path):
        if found := dialect.find(path):
            if len(found) > 1:
                raise RejudgeError(f"{path} holds several suites. Give one of {some(map(str, found), 10)}.")
            return _with_additions(dialect.load(found[0], check_judge), path, check_judge)
    if (path / ADDITIONS).is_file():
        return eval_yaml.load(path / ADDITIONS, check_judge)
    raise RejudgeError(
        f"{path} is no suite that rejudge reads. Give an eval.yaml, a plugin with evals/, a folder with cases.json "
        "or evals.json, or a folder of results."
    )


def _dialects(path: Path) -> Iterator[Any]:
    # eval_yaml would take a table for a suite.
    yield from (import_module(f"{__name__}.{name}") for name in _DIALECTS[path.suffix == ".csv" :])
    from importlib.metadata import entry_points

    yield from (entry.load() for entry in entry_points(group="rejudge.dialects"))


def _with_additions(suite: Suite, given: Path, check_judge: JudgeCheck) -> Suite:
    folders = (suite.path if suite.path.is_dir() else suite.path.parent, given)
    path = next((folder / ADDITIONS for folder in folders if (folder / ADDITIONS).is_file()), None)
    if path is None:
        return suite
    added = eval_yaml.load(path, check_judge, beside=suite.judges, work=suite.work)
    tools, paths = (*suite.capture.tools, *added.capture.tools), (*suite.capture.paths, *added.capture.paths)
    return replace(
        suite,
        id=added.id if added.has_own_id else suite.id,
        has_own_id=added.has_own_id or suite.has_own_id,
        judges=(*suite.judges, *added.judges),
        thresholds=suite.thresholds | added.thresholds,
        capture=replace(suite.capture, tools=tools, paths=paths),
        dual_gate=added.dual_gate or suite.dual_gate,
        work=added.work,
        runs=added.runs or suite.runs,
        tool_map=(*suite.tool_map, *added.tool_map),
        defaults=suite.defaults.model_copy(update=added.defaults.model_dump(exclude_none=True)),
        key_paths=(*suite.key_paths, *added.key_paths),
        search_path=tuple(dict.fromkeys((*added.search_path[:1], *suite.search_path))),
        warnings=(*suite.warnings, *added.warnings),
    )
