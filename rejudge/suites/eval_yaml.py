"""agent-eval-harness's eval.yaml, which with our own keys is the native suite."""

import os
import posixpath
import re
from pathlib import Path
from typing import Any

from rejudge.errors import RejudgeError, suggest
from rejudge.schemas.capture import Capture
from rejudge.schemas.suite import Judge, Model, Suite, Threshold
from rejudge.suites.dataset import Dataset
from rejudge.suites.problems import JudgeCheck, Problems
from rejudge.suites.project import Project
from rejudge.yaml_file import YamlFile, as_json

USUAL_PLACES = ("eval.yaml", "eval/*.yaml", "eval/*/eval.yaml")

# Blocks that scoring reads little or nothing of. Their keys are listed so that a stray one gets its warning.
_BLOCKS = {
    "execution": "mode skill arguments prompt timeout max_budget_usd parallelism env steps",
    "runner": "type command workspace_mode effort permission_mode settings env system_prompt plugin_dirs",
    "models": "skill subagent judge hook",
    "permissions": "allow deny",
    "dataset": "path schema workspace",
    "inputs": "tools",
    "traces": "stdout stderr events metrics",
    "hooks": "before_all before_each before_step after_step after_each after_all before_scoring before_report",
    "mlflow": "experiment tracking_uri tags",
}
_OUTPUT_KEYS = ("path", "tool", "schema", "types", "batch_pattern")
_JUDGE_KEYS = tuple(field.alias or name for name, field in Judge.model_fields.items())
_BODIES = ("builtin", "sql", "check", "module", "command", "llm_rubric", "prompt", "prompt_file")


class _File(Model):
    id: str | None = None
    name: str | None = None
    description: Any = None
    skill: str | None = None
    runs: str | bool | None = None
    baseline: str | None = None
    layout: str | None = None
    execution: dict[Any, Any] = {}
    dataset: dict[Any, Any] = {}
    traces: dict[Any, Any] = {}
    hooks: dict[Any, Any] = {}
    outputs: list[dict[Any, Any]] = []
    judges: list[Any] = []
    thresholds: dict[str, Any] = {}


_TOP_KEYS = (*_File.model_fields, *_BLOCKS, "generation", "reward", "arms", "trials")


def find_in(folder: Path) -> list[Path]:
    own = folder / "eval.yaml"
    return [own] if own.is_file() else [path for place in USUAL_PLACES[1:] for path in sorted(folder.glob(place))]


def load(given: Path, check_judge: JudgeCheck) -> Suite:
    source = YamlFile(given.read_bytes(), str(given))
    if not isinstance(source.value, dict):
        raise RejudgeError(f"{given} is not a suite: it should be YAML with a `judges:` list.")
    problems = Problems(source)
    problems.unknown_keys([], source.value, _TOP_KEYS, vital=("judges", "thresholds", "dataset"))
    for name, keys in _BLOCKS.items():
        problems.unknown_keys([name], source.value.get(name), keys.split())
    file = problems.validated([], source.value, _File)
    if file is not None and not file.judges:
        problems.error(["judges"], "the suite has no judges. Add a `judges:` list.")
    if file is None:
        problems.raise_errors()
    assert file is not None

    path = given.parent.resolve() / given.name
    project = Project.of(path)
    judges = _judges(file, problems, check_judge)
    thresholds = _thresholds(file, problems)
    dataset = _dataset(file, project)
    cases_absent = None
    if file.dataset.get("path") and dataset is None:
        absent = f"there is no folder '{file.dataset['path']}' in {path.parent} or a folder above it."
        problems.warn(["dataset", "path"], absent)
        cases_absent = f"{problems.warnings[-1]} The runs need their cases: correct or remove dataset.path."
    capture = _capture(file, problems)
    if file.hooks.get("before_scoring"):
        problems.warn(["hooks", "before_scoring"], "this hook is not run: judges see the runs as they were stored.")
    problems.raise_errors()
    name = _eval_name(file, path)
    return Suite(
        id=file.id or path.relative_to(project.root).as_posix(),
        has_own_id=file.id is not None,
        path=path,
        name=name,
        workdir=project.workdir,
        search_path=project.search_path,
        judges=judges,
        thresholds=thresholds,
        cases=dataset.cases() if dataset else {},
        cases_absent=cases_absent,
        hash_input=dataset.hash_input if dataset else None,
        capture=capture,
        runs=None if file.runs is None else str(file.runs),
        baseline=file.baseline,
        layout=file.layout,
        usual_runs=_usual_runs(name, project),
        warnings=tuple(problems.warnings),
    )


def _judges(file: _File, problems: Problems, check_judge: JudgeCheck) -> tuple[Judge, ...]:
    steps = file.execution.get("steps")
    step_ids = [str(step.get("id")) for step in steps if isinstance(step, dict)] if isinstance(steps, list) else []
    judges: dict[str, Judge] = {}
    for index, block in enumerate(file.judges):
        place: list[str | int] = ["judges", index]
        problems.unknown_keys(place, block, _JUDGE_KEYS, vital=("arguments", "builtin", "check"))
        if (judge := problems.validated(place, block, Judge)) is None:
            continue
        bodies = [key for key in _BODIES if getattr(judge, key)]
        if judge.name in judges:
            problems.error(place, f"there is already a judge named '{judge.name}'. Rename one.")
        elif judge.kind is None:
            problems.error(place, f"judge '{judge.name}' has nothing to run. Give it one of: {', '.join(_BODIES)}.")
        elif judge.builtin and len(bodies) > 1:
            problems.error([*place, bodies[1]], f"judge '{judge.name}' has both builtin and {bodies[1]}. Keep one.")
        elif judge.step and judge.step not in step_ids:
            problems.error([*place, "step"], f"there is no step '{judge.step}'. {suggest(judge.step, step_ids)}")
        else:
            for within, message, line in check_judge(judge):
                problems.error([*place, *within], f"judge '{judge.name}': {message}", line)
        judges[judge.name] = judge
    return tuple(judges.values())


def _thresholds(file: _File, problems: Problems) -> dict[str, Threshold]:
    names = [str(block["name"]) for block in file.judges if isinstance(block, dict) and "name" in block]
    thresholds = {}
    for name, block in file.thresholds.items():
        place = ["thresholds", name]
        if name not in names:
            problems.error(
                place, f"a threshold names '{name}', which is no judge of this suite. {suggest(name, names)}"
            )
        unknown = [key for key in block if key not in Threshold.model_fields] if isinstance(block, dict) else []
        for key in unknown:
            problems.error([*place, key], f"unknown threshold '{key}'. {suggest(str(key), Threshold.model_fields)}")
        if threshold := problems.validated(place, block or {}, Threshold):
            thresholds[name] = threshold
            if threshold == Threshold() and not unknown:
                problems.error(place, f"'{name}' sets no threshold. Write, say, `min_pass_rate: 0.8` under it.")
    return thresholds


def _dataset(file: _File, project: Project) -> Dataset | None:
    if not (given := file.dataset.get("path")):
        return None
    # Older suites give it from the project's root, newer ones from their own folder.
    folder = next((one for base in project.search_path if (one := base / str(given)).is_dir()), None)
    if folder is None:
        return None
    workspace = file.dataset.get("workspace")
    listed = workspace.get("files") if isinstance(workspace, dict) else None
    files = [one.get("source") if isinstance(one, dict) else one for one in listed] if isinstance(listed, list) else []
    templates = as_json([file.execution.get(key) for key in ("prompt", "arguments", "steps")])
    return Dataset(folder, tuple(str(name) for name in files if name), templates)


def _capture(file: _File, problems: Problems) -> Capture:
    for index, output in enumerate(file.outputs):
        problems.unknown_keys(["outputs", index], output, _OUTPUT_KEYS)
    return Capture(
        paths=tuple(posixpath.normpath(str(one["path"])) for one in file.outputs if one.get("path")),
        tools=tuple(str(one["tool"]) for one in file.outputs if one.get("tool")),
        withheld=tuple(key for key in _BLOCKS["traces"].split() if file.traces.get(key) is False),
    )


def _eval_name(file: _File, path: Path) -> str:
    if skill := file.execution.get("skill") or file.skill:
        return str(skill)
    if file.name and file.name != path.stem:
        return re.sub(r"[^\w.-]", "", file.name.lower().replace(" ", "-"))
    return path.parent.name if path.name == "eval.yaml" and path.parent.parent.name == "eval" else path.stem


def _usual_runs(name: str, project: Project) -> tuple[Path, ...]:
    runs = os.environ.get("AGENT_EVAL_RUNS_DIR") or "eval/runs"
    bases = [project.workdir, *(one for one in project.search_path if one.is_relative_to(project.root))]
    bases += [one.parent for one in project.search_path if one.name == "eval"]
    return tuple(dict.fromkeys(base / runs / name for base in bases))
