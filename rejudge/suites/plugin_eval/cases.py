"""Reading case folders: case.yaml, prompt.md and graders/*.md."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import Field

from rejudge.digests import digest_of
from rejudge.errors import RejudgeError, suggest
from rejudge.schemas.suite import Model, Number
from rejudge.suites.plugin_eval import traps
from rejudge.suites.plugin_eval.definitions import COMMON_KEYS, KEYS_OF_TYPE, REQUIRED_KEYS, EvalCase, Grader
from rejudge.suites.plugin_eval.folders import CASE_FILES, Plugin, case_folders
from rejudge.suites.problems import Problems
from rejudge.yaml_file import Place, YamlFile, read_text, shown, split_frontmatter

_TEXT_KEYS = ("name", "pattern", "input_match", "path")


class _About(Model):
    schema_version: str | None = None
    name: str | None = None
    description: str | None = None
    expected_outcome: str | None = None
    tags: list[str] = []
    plugins: list[str] = []
    runs: Annotated[int, Field(ge=1, le=50)] = 3


class _Execution(Model):
    model: str | None = None
    max_turns: Annotated[int, Field(ge=1, le=200)] = 10
    timeout_seconds: Annotated[Number, Field(gt=0, le=3600)] = 300
    allowed_tools: list[str] = []
    disallowed_tools: list[str] = []
    append_system_prompt: str | None = None
    env: dict[str, Any] = {}
    artifact_publish: Any = None
    growthbook_overrides: Any = None


class _Context(Model):
    scaffold_script: str | None = None
    add_dirs: list[str] = []
    history_file: str | None = None


class _Blocks(Model):
    execution: dict[Any, Any] = {}
    context: dict[Any, Any] = {}
    graders: list[Any] = []


def read_cases(plugin: Plugin) -> tuple[list[EvalCase], list[str]]:
    """All of the plugin's cases, since their ids depend on one another, and the warnings of the chosen ones."""
    cases, warnings = [], []
    errors: list[str] = []
    declared = plugin.declared_servers()
    for folder in case_folders(plugin.evals):
        reader = _CaseReader(folder)
        cases.append(reader.read(plugin, declared))
        if plugin.selects(cases[-1].dir):
            errors += reader.errors()
            warnings += [warning for problems in reader.files for warning in problems.warnings]
    if errors:
        raise RejudgeError("\n".join(errors))
    return cases, warnings


@dataclass
class _CaseReader:
    folder: Path
    files: list[Problems] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    graders: dict[str, tuple[Grader, Problems, Place]] = field(default_factory=dict)

    def read(self, plugin: Plugin, declared: set[str]) -> EvalCase:
        present = (self.folder / name for name in CASE_FILES if (self.folder / name).is_file())
        for file in (*present, *sorted(self.folder.glob("graders/[!.]*.md"))):
            try:
                self._file(file)
            except RejudgeError as error:
                self.unreadable.append(str(error))
        settings, mocked = self.settings, plugin.mocked_servers(self.folder)
        graders = [grader for grader, _, _ in self.graders.values()]
        if not graders and not any(self.errors()):
            self.files[0].error([], "the case has no grader. Add one, such as graders/NAME.md.")
        context = [self._text(settings.get(key) or "") or "" for key in ("scaffold_script", "history_file")]
        case = EvalCase(
            name=settings.get("name") or self.folder.name,
            dir=self.folder.relative_to(plugin.root).as_posix(),
            prompt=str(settings.get("prompt") or ""),
            graders=graders,
            with_only=frozenset(one.name for one in graders if _is_with_only(one, mocked <= declared)),
            may_be_seeded=bool(settings.get("scaffold_script")),
            references={name: text for one in graders if (text := self._text(name := one.baseline_file))},
            setup=[settings.get("append_system_prompt"), *(digest_of(text.encode()) for text in context)],
            annotations={key: settings[key] for key in ("tags", "expected_outcome") if key in settings},
            settings=_About().model_dump() | _Execution().model_dump() | _Context().model_dump() | settings,
        )
        for grader, problems, place in self.graders.values():
            for key, trap in traps.of_grader(grader, case, bool(mocked)):
                problems.warn([*place, key], f"grader '{grader.name}' {trap}")
        if graders and all(map(traps.passes_idle_run, graders)):
            self.files[0].warn([], "a run that does nothing passes every grader of this case.")
        return case

    def errors(self) -> Iterator[str]:
        yield from self.unreadable
        for problems in self.files:
            try:
                problems.raise_errors()
            except RejudgeError as error:
                yield str(error)

    def _text(self, name: str) -> str | None:
        return (self.folder / name).read_text("utf-8-sig", "replace") if os.path.isfile(self.folder / name) else None

    def _file(self, file: Path) -> None:
        head, body = read_text(file), ""
        if file.suffix == ".md":
            head, body = split_frontmatter(head)
        source = YamlFile(head, shown(file))
        self.files.append(problems := Problems(source))
        keys = {} if source.value is None else _as_written(source.value, yaml.load(head, yaml.CBaseLoader))
        if not isinstance(keys, dict):
            problems.error([], "it should hold `key: value` lines.")
        elif file.parent != self.folder and head:
            from_body = {"regex": "pattern", "llm": "criteria", "baseline": "criteria"}.get(str(keys.get("type")))
            self._grader(problems, [], {"name": file.stem} | ({from_body: body} if from_body and body else {}) | keys)
        elif file.parent != self.folder:
            problems.warn([], "it has no frontmatter between two `---` lines, so it is no grader and is ignored.")
        elif file.name == "case.yaml":
            self._case_yaml(problems, keys)
        else:
            _refuse_unknown(problems, [], keys, [*_About.model_fields, *_Execution.model_fields])
            self._take(problems, [], keys, _About, _Execution)
            self.settings |= {"prompt": body} if body else {}

    def _case_yaml(self, problems: Problems, keys: dict[Any, Any]) -> None:
        problems.unknown_keys([], keys, [*_About.model_fields, *_Blocks.model_fields])
        for key in ("schema_version", "name"):
            if keys.get(key) is None:
                problems.error([], f"'{key}' is missing.")
        self._take(problems, [], keys, _About)
        if blocks := problems.validated([], keys, _Blocks):
            problems.unknown_keys(["execution"], blocks.execution, [*_Execution.model_fields, "prompt"])
            problems.unknown_keys(["context"], blocks.context, _Context.model_fields)
            self._take(problems, ["execution"], blocks.execution, _Execution)
            self._take(problems, ["context"], blocks.context, _Context)
            self.settings["prompt"] = str(blocks.execution.get("prompt") or "").strip()
            for index, block in enumerate(blocks.graders):
                self._grader(problems, ["graders", index], block)

    def _take(self, problems: Problems, place: Place, keys: dict[Any, Any], *shapes: type[Model]) -> None:
        own: dict[str, Any] = {}
        for shape in shapes:
            own |= valid.model_dump(exclude_unset=True) if (valid := problems.validated(place, keys, shape)) else {}
        if (version := own.get("schema_version", "1")).partition(".")[0] != "1":
            problems.error([*place, "schema_version"], f'schema_version {version} is unknown. Write "1.1".')
        for name in (name for name in own.get("env", ()) if not re.fullmatch(r"EVAL_[A-Z0-9_]*", name)):
            problems.warn(
                [*place, "env", name],
                f"'{name}' does not match EVAL_[A-Z0-9_]*, so `claude plugin eval` cannot run it.",
            )
        self.settings |= own

    def _grader(self, problems: Problems, place: Place, block: Any) -> None:
        if isinstance(block, dict) and (own := KEYS_OF_TYPE.get(str(block.get("type")))):
            _refuse_unknown(problems, place, block, [*COMMON_KEYS, *own])
            for key in (key for key in own if key in REQUIRED_KEYS and block.get(key) is None):
                problems.error([*place, "type"], f"a grader of type {block['type']} needs '{key}'.")
                return
        if grader := problems.validated(place, block, Grader):
            if grader.name in self.graders:
                problems.error([*place, "name"], f"the case already has a grader named '{grader.name}'. Rename one.")
            self.graders[grader.name] = grader, problems, place


def _as_written(value: Any, written: Any, key: Any = None) -> Any:
    """YAML 1.1 would make False of `pattern: no`, and 1.1 of `pattern: 1.10`."""
    if isinstance(value, dict) and isinstance(written, dict):
        return {name: _as_written(item, written.get(name), name) for name, item in value.items()}
    if isinstance(value, list) and isinstance(written, list):
        return [_as_written(*pair) for pair in zip(value, written, strict=False)]
    return written if key in _TEXT_KEYS and value is not None and isinstance(written, str) else value


def _refuse_unknown(problems: Problems, place: Place, block: dict[Any, Any], known: list[str]) -> None:
    for key in (key for key in block if key not in known):
        problems.error([*place, str(key)], f"unknown key '{key}'. {suggest(str(key), known)}")


def _is_with_only(grader: Grader, mocks_need_plugin: bool) -> bool:
    fires_skill = grader.type == "tool_used" and grader.tool == "Skill"
    needs_plugin = fires_skill or (grader.reads == "mock_calls" and mocks_need_plugin)
    return grader.arm == "with-only" or (grader.arm is None and needs_plugin)
