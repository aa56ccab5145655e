"""What an eval.yaml has agents do. It is read only for `run`."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rejudge.errors import RejudgeError, suggest
from rejudge.schemas.suite import Model
from rejudge.schemas.work import Arm, Hook, Setup, Step, Task, Work
from rejudge.suites import execution_keys as keys
from rejudge.suites.dataset import Dataset
from rejudge.suites.interceptions import interceptions
from rejudge.suites.plugin_eval.folders import declared_in
from rejudge.suites.problems import Problems
from rejudge.suites.project import Project
from rejudge.suites.repository import SKILL_FILE, skill_name
from rejudge.supervision import SCRIPTS
from rejudge.yaml_file import Place, YamlFile, parse_yaml

_FROM_PROJECT = ("scripts", "skills", ".context", "CLAUDE.md", "AGENTS.md", ".agents", ".claude/CLAUDE.md")
_FIELDS = {"type": "agent", "max_budget_usd": "max_cost", "mcp_servers": "servers"}
_FOLDERS = {"plugin_dirs": "plugins", "skill_dirs": "skills", "mocks": "mocks"}


class WorkReader:
    def __init__(self, source: YamlFile, path: Path, project: Project) -> None:
        self._source, self._path, self._project = source, path, project
        self._problems = Problems(source)

    def read(self, dataset: Dataset | None) -> Work:
        file = self._file()
        if dataset is None or not dataset.entries():
            raise RejudgeError(
                f"{self._source.where(['dataset', 'path'])}: there are no cases to run. "
                "Set dataset.path to a folder with a subfolder for each, holding its input.yaml."
            )
        root, runner = self._project.workdir, file.runner or keys.Runner()
        execution = file.execution or keys.Execution()
        setup = Setup(servers=declared_in(root / ".mcp.json"), mocks=(self._path.with_name("mocks"),))
        steps = self._steps(file, execution, setup.changed(self._changes(file)))
        if execution.mode == "batch" and execution.steps:
            self._problems.error(["execution", "steps"], "steps need `mode: case`.")
        cases = (Path(entry.path) for entry in dataset.entries())
        shared = [*(root / name for name in _FROM_PROJECT), *root.glob(".claude/*/")]
        work = Work(
            {case.name: self._task(file, dataset, case, steps) for case in cases},
            root,
            workspace=runner.workspace_mode or "isolated",
            shared={path.relative_to(root).as_posix(): path for path in shared},
            hidden=(dataset.folder, *setup.mocks, self._path.with_name("tool_handlers.yaml")),
            keeps="changes",
            outputs={
                self._inside(["outputs", index, "path"], one.path): one.batch_pattern
                for index, one in enumerate(file.outputs)
                if one.path
            },
            batch=execution.mode == "batch",
        )
        return self._completed(work, file)

    def added_to(self, base: Callable[[], Work]) -> Work:
        """For a rejudge.yaml beside a suite of any dialect."""
        work, file = base(), self._file()
        changes = self._changes(file)
        granted = changes.pop("allow", ())

        def changed(step: Step) -> Step:
            return replace(step, setup=step.setup.changed(changes | {"allow": (*step.setup.allow, *granted)}))

        tasks = {id: replace(task, steps=tuple(map(changed, task.steps))) for id, task in work.tasks.items()}
        return self._completed(replace(work, tasks=tasks), file)

    def _file(self) -> keys.Running:
        self._problems = problems = Problems(self._source)
        written = self._source.value
        for name, arm in written["arms"].items() if isinstance(written.get("arms"), dict) else ():
            # An arm with a misspelt key would silently be the same as its neighbour.
            for key in arm.keys() - keys.Arm.model_fields.keys() if isinstance(arm, dict) else ():
                problems.error(["arms", name, key], f"unknown key '{key}'. {suggest(str(key), keys.Arm.model_fields)}")
        try:
            file = keys.Running.model_validate(written)
        except ValidationError as error:
            faults = {tuple(_path_in(written, one["loc"])): one for one in reversed(error.errors())}
            for place, fault in reversed(faults.items()):
                problems.error(place, _explained(place, fault))
        problems.raise_errors()
        return file

    def _completed(self, work: Work, file: keys.Running) -> Work:
        runner = file.runner or keys.Runner()
        files = self._files(["runner"], runner.files)
        hooks = {str(phase): tuple(map(_hook, listed or ())) for phase, listed in file.hooks.items()}
        listed = file.inputs.tools if file.inputs else []
        intercepted, answers = interceptions(listed, self._path.with_name("tool_handlers.yaml"), self._found)
        work = replace(
            work,
            tasks={
                id: replace(task, files={**files, **task.files}, trials=file.trials or task.trials)
                for id, task in work.tasks.items()
            },
            arms={name: self._arm(name, arm or keys.Arm()) for name, arm in file.arms.items()} or work.arms,
            parallelism=(file.execution and file.execution.parallelism) or work.parallelism,
            hidden=(*work.hidden, self._path),
            keeps=runner.keep or work.keeps,
            hooks={**work.hooks, **hooks},
            interceptions=intercepted or work.interceptions,
            answers={**work.answers, **answers},
            hook_model=(file.models and file.models.hook) or work.hook_model,
        )
        self._problems.raise_errors()
        return work

    def _changes(self, file: keys.Running) -> dict[str, Any]:
        models = file.models or keys.Models()
        changes: dict[str, Any] = {"model": models.skill, "subagent_model": models.subagent}
        changes = {name: value for name, value in changes.items() if value}
        for name in ("permissions", "runner", "execution"):
            own = self._setup_fields([name], getattr(file, name))
            changes |= own | {"env": changes.get("env", {}) | own.get("env", {})}
        return changes

    def _setup_fields(self, place: Place, block: Model | None) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in block or ():
            if value is None:
                continue
            if key in _FOLDERS:
                fields[_FOLDERS[key]] = tuple(self._found([*place, key], name) for name in value)
            elif key == "docs":
                fields[key] = self._found([*place, key], value)
            elif key in ("allow", "deny"):
                fields[key] = tuple(dict.fromkeys(rule for one in value for rule in _rules(one)))
            elif key == "command":
                fields[key] = self._command([*place, key], value)
            elif key == "env":
                fields[key] = {name: _text(text) for name, text in value.items() if text is not None}
            elif (name := _FIELDS.get(key, key)) in Setup.__dataclass_fields__:
                fields[name] = tuple(value) if isinstance(value, list) else value
        return fields

    def _steps(self, file: keys.Running, execution: keys.Execution, setup: Setup) -> tuple[Step, ...]:
        if not execution.steps:
            return (self._step(["execution"], execution, execution.skill or file.skill, setup),)
        steps: dict[str, Step] = {}
        for index, one in enumerate(execution.steps):
            place: Place = ["execution", "steps", index]
            if one.id in steps:
                self._problems.error(place, f"there is already a step '{one.id}'. Rename one.")
            own = setup.changed(self._setup_fields([*place, "runner"], one.runner))
            step = self._step(place, one, one.skill, own.changed(self._setup_fields(place, one)))
            steps[one.id] = replace(step, id=one.id, may_fail=one.on_failure == "continue")
        return tuple(steps.values())

    def _step(self, place: Place, asked: keys.Asking, skill: str | None, setup: Setup) -> Step:
        if skill and asked.prompt:
            self._problems.error([*place, "prompt"], "it has both a skill and a prompt. Keep one.")
        # Claude Code does not look in a project's plain skills/ folder.
        if skill and not (setup.plugins or setup.skills):
            plain = sorted(self._project.workdir.glob(f"skills/*/{SKILL_FILE}"))
            setup = replace(setup, skills=tuple(f.parent for f in plain if skill in (f.parent.name, skill_name(f)))[:1])
        otherwise = "" if skill else "{prompt?}"
        return Step(asked.prompt or asked.arguments or otherwise, setup, skill, is_template=True)

    def _task(self, file: keys.Running, dataset: Dataset, case: Path, steps: tuple[Step, ...]) -> Task:
        input, files = dataset.given(case)
        if file.runner and file.runner.workspace_mode:
            files = {}
        place = ["dataset", "workspace", "files"]
        for one in (file.dataset and file.dataset.workspace and file.dataset.workspace.files) or ():
            source, dest = (one, one) if isinstance(one, str) else (one.source, one.dest or one.source)
            if (case / source).exists():
                files.setdefault(self._inside(place, dest), case / source)
        fields = input if isinstance(input, dict) else {}
        if fields.get("raw_prompt"):
            steps = (Step(str(fields["raw_prompt"]), steps[0].setup),)
        own = {"mocks": (*steps[0].setup.mocks, case / "mocks")}
        steps = tuple(replace(step, setup=step.setup.changed(own)) for step in steps)
        return Task(steps, case, input, files, tags=_tags(case, fields))

    def _arm(self, name: str, arm: keys.Arm) -> Arm:
        place = ["arms", name]
        return Arm(self._setup_fields(place, arm), arm.prompt, self._files(place, arm.files), tuple(arm.remove or ()))

    def _files(self, place: Place, files: dict[str, str] | None) -> dict[str, Path]:
        place = [*place, "files"]
        return {self._inside(place, dest): self._found(place, source) for dest, source in (files or {}).items()}

    def _command(self, place: Place, command: str | list[str]) -> tuple[str, ...]:
        """It runs in the workspace, so a script of the suite or the project gets its whole path."""
        try:
            words = shlex.split(command) if isinstance(command, str) else list(command)
        except ValueError as error:
            self._problems.error(place, f"the command cannot be split into words: {error}.")
            return ()
        for index, word in enumerate(words):
            if (word.endswith(SCRIPTS) or (index == 0 and "/" in word)) and (script := self._look_for(word)):
                words[index] = str(script)
        return tuple(words)

    def _look_for(self, name: str) -> Path | None:
        bases = (self._project.workdir, *self._project.search_path)
        return next((base / name for base in bases if len(name) < 256 and (base / name).exists()), None)

    def _found(self, place: Place, name: str) -> Path:
        if (path := self._look_for(name)) is None:
            self._problems.error(place, f"there is no '{name}' in {self._project.workdir}, or beside the suite.")
        return (path or Path(name)).resolve()

    def _inside(self, place: Place, name: str) -> str:
        if (path := posixpath.normpath(name)).startswith("/") or path.split("/")[0] == "..":
            self._problems.error(place, f"'{name}' should be a path inside the workspace.")
        return path


def _path_in(block: Any, steps: Place) -> Iterator[str | int]:
    """A place that pydantic gives, without its names for the members of a union."""
    for step in steps:
        if step in block if isinstance(block, dict) else isinstance(block, list) and isinstance(step, int):
            block = block[step]
            yield step


def _explained(place: Place, fault: Any) -> str:
    dotted = ".".join(step for step in place if isinstance(step, str))
    if fault["type"] == "missing":
        return f"'{dotted}' lacks '{fault['loc'][-1]}'."
    cause = "should hold `key: value` lines" if fault["type"] == "model_type" else fault["msg"].partition(" ")[2]
    return f"'{dotted}' {cause}, not {fault['input']!r:.60}."


def _hook(hook: keys.Hook) -> Hook:
    return Hook(hook.command, hook.timeout, hook.on_failure == "continue", hook.condition)


def _text(value: str | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else value


def _rules(rule: str | keys.PathRule) -> Iterator[str]:
    if isinstance(rule, str):
        yield rule
        return
    path = rule.path + "**" * rule.path.endswith("/")
    # A rule for Bash takes a command, not a path. The rules for reading and editing cover the commands that it knows.
    for tool in rule.tools:
        yield from (f"{one}({path})" for one in (("Read", "Edit") if tool == "Bash" else (tool,)))


def _tags(case: Path, input: dict[Any, Any]) -> tuple[str, ...]:
    key = case / "annotations.yaml"
    annotations = parse_yaml(key.read_bytes(), str(key)) if key.is_file() else None
    fields = input | annotations if isinstance(annotations, dict) else input
    written = [one for name in ("tags", "category") if (one := fields.get(name)) is not None]
    return tuple(str(tag) for one in written for tag in (one if isinstance(one, list) else re.split(r",\s*", str(one))))
