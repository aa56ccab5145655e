"""agent-eval-harness's eval.yaml, which with our own keys is the native suite."""

import builtins
import os
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rejudge.errors import RejudgeError, suggest
from rejudge.schemas.capture import Capture
from rejudge.schemas.suite import CaseSource, Defaults, Judge, Model, Reward, Suite, Threshold
from rejudge.suites.dataset import Dataset
from rejudge.suites.dual_gate import dual_gate_of
from rejudge.suites.execution_keys import BLOCKS, CONCLUDING, ONLY_IN_RUN, PHASES, Output, Running, keys_of
from rejudge.suites.problems import JudgeCheck, Problems
from rejudge.suites.project import Project
from rejudge.suites.tool_map import tool_map
from rejudge.yaml_file import YamlFile, as_json

if TYPE_CHECKING:
    from rejudge.schemas.work import Work

_TRACES = ("stdout", "stderr", "events", "metrics")
_BLOCKS = {
    **{name: keys_of(shape) for name, shape in BLOCKS.items()},
    "hooks": PHASES,
    "traces": _TRACES,
    "mlflow": ("experiment", "tracking_uri", "tags"),
}
_JUDGE_KEYS = keys_of(Judge)
_BODIES = ("builtin", "sql", "check", "module", "command", "llm_rubric", "prompt", "prompt_file")


class _File(Model):
    id: str | None = None
    name: str | None = None
    description: Any = None
    skill: str | None = None
    runs: str | bool | None = None
    defaults: dict[Any, Any] = {}
    reward: dict[Any, Any] | None = None
    models: dict[Any, Any] = {}
    permissions: dict[Any, Any] = {}
    execution: dict[Any, Any] = {}
    dataset: dict[Any, Any] = {}
    traces: dict[Any, Any] = {}
    hooks: dict[Any, Any] = {}
    outputs: list[dict[Any, Any]] = []
    judges: list[Any] = []
    thresholds: dict[str, Any] = {}


_TOP_KEYS = (*_File.model_fields, *_BLOCKS, *Running.model_fields, "generation", "gate", "tools")


def find(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.suffix != ".json" and path.name not in ("case.yaml", "prompt.md") else []
    if (path / "eval.yaml").is_file():
        return [path / "eval.yaml"]
    return [one for place in ("eval/*.yaml", "eval/*/eval.yaml") for one in sorted(path.glob(place))]


def load(
    given: Path, check_judge: JudgeCheck, beside: Sequence[Judge] = (), work: Callable[[], "Work"] | None = None
) -> Suite:
    """`beside` and `work` are those of the suite that this file adds to, if it is a rejudge.yaml."""
    source = YamlFile(given.read_bytes(), str(given))
    if not isinstance(source.value, dict):
        raise RejudgeError(f"{given} is not a suite: it should be YAML with a `judges:` list.")
    problems = Problems(source)
    problems.unknown_keys([], source.value, _TOP_KEYS, vital=("judges", "thresholds", "dataset"))
    for name, keys in _BLOCKS.items():
        problems.unknown_keys([name], source.value.get(name), keys)
    file = problems.validated([], source.value, _File)
    if file is not None and not file.judges and not beside:
        problems.error(["judges"], "the suite has no judges. Add a `judges:` list.")
    if file is None:
        problems.raise_errors()
    assert file is not None

    path = given.parent.resolve() / given.name
    project = Project.of(path)
    judges = _judges(file, problems, check_judge, {judge.name for judge in beside})
    names = [str(block["name"]) for block in file.judges if isinstance(block, dict) and "name" in block]
    names += dict.fromkeys(judge.name for judge in beside)
    judges += _reward(file, problems, names)
    thresholds = _thresholds(file, problems, [*names, *["reward"] * (file.reward is not None)])
    dataset = _dataset(file, project)
    cases_absent = None
    if file.dataset.get("path") and dataset is None:
        absent = f"there is no folder '{file.dataset['path']}' in {path.parent} or a folder above it."
        problems.warn(["dataset", "path"], absent)
        cases_absent = f"{problems.warnings[-1]} The runs need their cases: correct or remove dataset.path."
    capture = _capture(file, problems)
    flags = {str(key).replace("-", "_"): value for key, value in file.defaults.items()}
    for key in flags.keys() - Defaults.model_fields.keys():
        problems.error(["defaults", key], f"'{key}' cannot be a default. {suggest(key, Defaults.model_fields)}")
    defaults = problems.validated(["defaults"], flags, Defaults)
    for phase in filter(file.hooks.get, CONCLUDING):
        problems.warn(["hooks", phase], ONLY_IN_RUN)
    cases: Mapping[str, CaseSource] = dataset.cases() if dataset else {}
    for judge in judges if cases else ():
        for unknown in set(judge.cases or ()) - cases.keys():
            place: list[str | int] = ["judges", names.index(judge.name), "cases"]
            problems.error(place, f"the suite has no case '{unknown}'. {suggest(unknown, cases)}")
    reads = tool_map(source.value.get("tools"), problems)
    dual_gate = dual_gate_of(source.value.get("gate"), problems)
    problems.raise_errors()
    name = _eval_name(file, path)
    suite = project.suite(path, name, judges, cases)

    def read_work() -> "Work":
        from rejudge.suites.execution import WorkReader

        reader = WorkReader(source, path, project)
        return reader.added_to(work) if work else reader.read(dataset)

    return replace(
        suite,
        work=read_work if work or not beside else None,
        id=file.id or suite.id,
        has_own_id=file.id is not None,
        thresholds=thresholds,
        dual_gate=dual_gate,
        tool_map=reads,
        cases_absent=cases_absent,
        hash_input=dataset.hash_input if dataset else None,
        capture=capture,
        runs=None if file.runs is None else str(file.runs),
        defaults=defaults or Defaults(),
        key_paths=_key_paths(file, dataset, cases),
        usual_runs=_usual_runs(name, project),
        warnings=tuple(problems.warnings),
    )


def _judges(file: _File, problems: Problems, check_judge: JudgeCheck, taken: set[str]) -> tuple[Judge, ...]:
    steps = file.execution.get("steps")
    step_ids = [str(step.get("id")) for step in steps if isinstance(step, dict)] if isinstance(steps, list) else []
    judges: dict[str, Judge] = {}
    for index, block in enumerate(file.judges):
        place: list[str | int] = ["judges", index]
        problems.unknown_keys(place, block, _JUDGE_KEYS, vital=("arguments", "builtin", "check"))
        for key in Threshold.model_fields.keys() & block if isinstance(block, dict) else ():
            problems.error([*place, key], f"{key} belongs under `thresholds:`, below the judge's name.")
        if (judge := problems.validated(place, block, Judge)) is None:
            continue
        bodies = [key for key in _BODIES if getattr(judge, key)]
        if judge.name in judges or judge.name in taken:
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
        model = judge.model or file.models.get("judge")
        judges[judge.name] = judge.model_copy(update={"model": str(model)}) if model else judge
    return tuple(judges.values())


def _thresholds(file: _File, problems: Problems, names: list[str]) -> dict[str, Threshold]:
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


def _reward(file: _File, problems: Problems, names: list[str]) -> tuple[Judge, ...]:
    problems.unknown_keys(["reward"], file.reward, Reward.model_fields)
    if file.reward is None or (reward := problems.validated(["reward"], file.reward, Reward)) is None:
        return ()
    used = {"judge": [reward.judge] if reward.judge else [], "weights": list(reward.weights), "raw": reward.raw}
    try:
        if reward.formula not in (None, "weighted"):
            mentioned = compile(str(reward.formula).strip(), "<reward>", "eval").co_names
            used["formula"] = [name for name in mentioned if not hasattr(builtins, name) and name != "mean"]
    except SyntaxError as error:
        problems.error(["reward", "formula"], f"the formula is not a Python expression: {error.msg}.")
    for key, name in ((key, name) for key, listed in used.items() for name in listed if name not in names):
        problems.error(["reward", key], f"the reward names '{name}', which is no judge. {suggest(name, names)}")
    if "reward" in names:
        problems.error(["reward"], "a judge is named 'reward' too. Rename it.")
    return (Judge(name="reward", reward=reward, score_range=(0, 1)),)


def _key_paths(file: _File, dataset: Dataset | None, cases: Mapping[str, CaseSource]) -> tuple[str, ...]:
    paths = [f"**/{dataset.folder.name}/*/annotations.yaml"] if dataset else []
    denied = file.permissions.get("deny")
    for rule in denied if isinstance(denied, list) else ():
        if isinstance(rule, dict) and rule.get("path") and {"Read", "Bash"} & set(rule.get("tools") or ["Read"]):
            paths.append(str(rule["path"]))
        elif written := re.fullmatch(r"Read\((.+)\)", str(rule)):
            paths.append(written[1])
    has_key = any(case.has_key for case in cases.values()) or len(paths) > bool(dataset)
    return tuple(path.removeprefix("./") + "**" * path.endswith("/") for path in paths) if has_key else ()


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
        problems.unknown_keys(["outputs", index], output, keys_of(Output))
    return Capture(
        paths=tuple(posixpath.normpath(str(one["path"])) for one in file.outputs if one.get("path")),
        tools=tuple(str(one["tool"]) for one in file.outputs if one.get("tool")),
        withheld=tuple(key for key in _TRACES if file.traces.get(key) is False),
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
