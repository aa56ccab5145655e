"""skill-creator's evals.json, or a workspace of its results, which serves as its own suite."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rejudge.errors import RejudgeError, nearest
from rejudge.schemas.suite import Case, Judge, Suite
from rejudge.suites.problems import JudgeCheck
from rejudge.suites.project import Project
from rejudge.suites.rubric.files import case_of, holds_plugin_cases, read_json, source_of
from rejudge.suites.skill_creator.expectations import LIST_KEYS, Expectation, expectations_in
from rejudge.suites.skill_creator.workspace import (
    GRADING,
    ITERATION,
    METADATA,
    Listing,
    case_id_of,
    is_iteration,
    runs_in,
)
from rejudge.wording import some

if TYPE_CHECKING:
    from rejudge.schemas.work import Work

_EVALS = "evals.json"
_Expected = list[tuple[str, Expectation]]
"""Each with its case's id."""


def find(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.name == _EVALS else []
    if holds_plugin_cases(path) or holds_plugin_cases(path / "evals"):
        return []
    if files := [file for file in (path / _EVALS, path / "evals" / _EVALS) if file.is_file()]:
        return files[:1]
    return [folder for folder in (path, path / "workspace", path / "evals") if _iterations(folder)][:1]


def load(given: Path, check_judge: JudgeCheck) -> Suite:
    return _load_workspace(given) if given.is_dir() else _load_evals(given)


def _iterations(folder: Path) -> list[Listing]:
    if not folder.is_dir():
        return []
    top = Listing(folder.resolve(), folder.resolve())
    if ITERATION.fullmatch(top.path.name) or is_iteration(top):
        return [top]
    found = [one for name, one in top.folders.items() if ITERATION.fullmatch(name) or is_iteration(one)]
    return sorted(found, key=lambda one: (len(one.path.name), one.path.name))


def _load_workspace(given: Path) -> Suite:
    runs = {one.path.name: runs_in(one) for one in _iterations(given)}
    every = [run for own in runs.values() for run in own]
    expected = [(run.case_id, one) for run in every for one in run.expectations]
    if not expected:
        faults = "".join(f"\n  {run.slot}/{name} {cause}." for run in every[:10] for name, cause in run.faults.items())
        raise RejudgeError(
            f"{given}: no <eval>/<config>/{GRADING} in it lists expectations, and a benchmark.json is only a summary. "
            f"For runs that are not graded yet, give their evals too: rejudge score {_EVALS} {given}{faults}"
        )
    cases = {run.case_id: _case(run.metadata) for run in sorted(every, key=lambda run: bool(run.metadata))}
    empty = [name for name, own in runs.items() if not own]
    warnings = [f"{given}: no runs or {GRADING} in {some(empty)}, so nothing there is counted."] if empty else []
    path = given.resolve()
    # Graders reword expectations, so each run answers only to those of its own grading.
    judges = _judges(expected, "'{}' in outputs['record'].get('expectations', ())")
    return replace(_suite(path, path, path.name, cases, judges), usual_runs=(path,), warnings=tuple(warnings))


def _load_evals(given: Path) -> Suite:
    written = read_json(given)
    evals = written.get("evals")
    if not evals or not isinstance(evals, list) or not all(isinstance(one, dict) for one in evals):
        raise RejudgeError(f'{given}: there are no evals. It should be {{"evals": [{{"id": 1, "prompt": ...}}]}}.')
    path = given.parent.resolve() / given.name
    skill = path.parent.parent if path.parent.name == "evals" else path.parent
    name = str(written.get("skill_name") or skill.name)
    beside = [base / f"{one}-workspace" for base in (skill.parent, skill) for one in (skill.name, name)]
    usual = tuple(dict.fromkeys([*beside, path.parent / "workspace", skill / "workspace"]))
    cases: dict[str, Case] = {}
    by_name: dict[str, Case] = {}
    expected: _Expected = []
    faults, unchecked = [], []
    for number, eval in enumerate(evals, 1):
        id = case_id_of(eval.get("id", number))
        try:
            own = _expectations_of(eval, id in cases)
        except ValueError as error:
            faults.append(f"{given}: {id}: {error}.")
            continue
        unchecked += [id] * (not own)
        cases[id] = _case(eval)
        # A run's folder that states no id goes by its name.
        names = [str(eval[key]) for key in ("eval_name", "name") if eval.get(key)]
        by_name |= dict.fromkeys(names, cases[id])
        expected += [(alias, one) for alias in (id, *names) for one in own]
    if faults or not expected:
        raise RejudgeError("\n".join(faults) or f"{given}: no eval has `expectations`, so there is nothing to judge.")
    ran = {run.case_id for folder in usual for one in _iterations(folder) for run in runs_in(one)}
    cases |= {alias: case for alias, case in by_name.items() if alias in ran and alias not in cases}
    warnings = [f"{given}: no `expectations` for {some(unchecked)}, so nothing judges those runs."] if unchecked else []
    suite = _suite(path, path.parent, name, cases, _judges(expected))
    by_id = {case_id_of(eval.get("id", number)): eval for number, eval in enumerate(evals, 1)}
    return replace(suite, work=partial(_work, path, skill, by_id), usual_runs=usual, warnings=tuple(warnings))


def _work(path: Path, skill: Path, evals: dict[str, dict[str, Any]]) -> "Work":
    from rejudge.schemas.work import Arm, Setup, Step, Task, Work

    if not (skill / "SKILL.md").is_file():
        raise RejudgeError(f"{path}: there is no SKILL.md in {skill}, so there is no skill to run.")
    setup = Setup(skills=(skill,), allow=("Edit(./**)",))
    tasks = {}
    for id, eval in evals.items():
        if not isinstance(names := eval.get("files") or [], list):
            raise RejudgeError(f"{path}: {id}: `files` should be a list.")
        files = {}
        for name in map(str, names):
            source = next((base / name for base in (skill, path.parent) if (base / name).exists()), None)
            if source is None:
                raise RejudgeError(f"{path}: {id}: there is no file '{name}' in {skill}.")
            # A prompt calls a file by its path in `files`, or more often by its name alone.
            by_path = name in eval["prompt"] and ".." not in Path(name).parts and not Path(name).is_absolute()
            files[name if by_path else source.name] = source
        tasks[id] = Task((Step(eval["prompt"], setup, skill.name),), path.parent, files=files)
    arms = {"with_skill": Arm(), "without_skill": Arm({"skills": ()})}
    return Work(tasks, Project.of(path).root, arms, trials=3, keeps="changes", outputs={".": None})


def _expectations_of(eval: dict[str, Any], repeated: bool) -> list[Expectation]:
    if repeated:
        raise ValueError("another eval has this id")
    if not isinstance(eval.get("prompt"), str) or not eval["prompt"].strip():
        raise ValueError("it has no `prompt`")
    for key in () if eval.keys() & LIST_KEYS else eval:
        if meant := nearest(key, LIST_KEYS, cutoff=0.8):
            raise ValueError(f"unknown key '{key}'. Write '{meant}'")
    return expectations_in(eval)


def _case(eval: dict[str, Any]) -> Case:
    input = {key: eval[key] for key in ("prompt", "files") if eval.get(key)}
    return case_of(input, {key: eval[key] for key in ("eval_name", "expected_output") if eval.get(key)})


def _judges(expected: _Expected, condition: str = "") -> tuple[Judge, ...]:
    alike: dict[str, tuple[Expectation, set[str]]] = {}
    for case_id, one in expected:
        alike.setdefault(one.digest, (one, set()))[1].add(case_id)
    return tuple(one.judge(cases, condition.format(one.digest) or None) for one, cases in alike.values())


def _suite(path: Path, folder: Path, name: str, cases: dict[str, Case], judges: tuple[Judge, ...]) -> Suite:
    suite = Project.of(folder / _EVALS).suite(path, name, judges, {id: source_of(case) for id, case in cases.items()})
    return replace(suite, key_paths=tuple(f"**/{name}" for name in (_EVALS, METADATA, GRADING)))
