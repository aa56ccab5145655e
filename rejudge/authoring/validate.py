"""Finding all that is wrong with a suite of any dialect, at once."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rejudge.authoring.cases import TODO, Inputs, absent_files, unfair
from rejudge.authoring.config_checks import check_config
from rejudge.authoring.existing import Config
from rejudge.authoring.trial import try_judges
from rejudge.errors import RejudgeError
from rejudge.judges.applying import apply_suite
from rejudge.llm import Client
from rejudge.runner.plan import draft_plan
from rejudge.runner.preflight import findings
from rejudge.runner.request import Request
from rejudge.schemas.suite import Case, Suite
from rejudge.store.database import Database
from rejudge.suites import ADDITIONS, eval_yaml
from rejudge.suites.problems import Problems, SuiteError
from rejudge.suites.repository import text_of
from rejudge.wording import some
from rejudge.yaml_file import YamlFile

Level = Literal["error", "warning"]
_PLACED = re.compile(r"([^:\n]+?\.(?:ya?ml|json|md|py))(?::(\d+))?: (.*)", re.DOTALL)


@dataclass(frozen=True)
class Problem:
    level: Level
    file: str
    line: int | None
    message: str


@dataclass
class Validation:
    suite: Path
    problems: list[Problem] = field(default_factory=list)
    """Errors first."""
    judges: int = 0
    cases: int = 0
    runs_tried: int = 0

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.level == "error"]

    @property
    def status(self) -> str:
        return "INVALID" if self.errors else "INCOMPLETE" if self.problems else "VALID"

    def add(self, level: Level, messages: Iterable[str]) -> None:
        for message in messages:
            file, line, text = (
                placed.groups() if (placed := _PLACED.fullmatch(message)) else (self.suite, None, message)
            )
            problem = Problem(level, os.path.relpath(file), int(line) if line else None, text)
            self.problems.append(problem)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except SuiteError as error:
            self.add("error", error.errors)
            self.add("warning", error.warnings)
        except RejudgeError as error:
            self.add("error", re.split(r"\n(?=[^\n]+?\.(?:ya?ml|json|md)(?::\d+)?: )", str(error)))


def validate(db: Database, path: Path, load: Callable[[Path], Suite], client: Client) -> Validation:
    result, suite = Validation(path), None
    with result.collecting():
        suite = load(path)
    configs = list(_configs(path, suite))
    for config in configs:
        problems = Problems(config.file)
        check_config(config, problems)
        result.add("warning", problems.warnings)
        with result.collecting():
            problems.raise_errors()
    if suite:
        result.add("warning", suite.warnings)
        result.judges, result.cases = len(suite.judges), len(suite.cases)
        main = next((one for one in configs if one.path == suite.path), None)
        loaded = _check_cases(suite, main, result)
        if len(loaded) == len(suite.cases):
            # A suite that only scores has nothing to run, and a faulty case would only be told of again.
            sound = tuple(id for id, is_sound in loaded.items() if is_sound)
            if sound and (main is None or main.get("execution") or main.get("runner") or main.skills):
                _check_work(suite, sound if len(sound) < len(loaded) else (), main is not None, result)
            _try_judges(db, suite, configs, client, result)
    result.problems = sorted(dict.fromkeys(result.problems), key=lambda one: (one.level, one.file, one.line or 0))
    return result


def _configs(given: Path, suite: Suite | None) -> Iterator[Config]:
    main = [suite.path] if suite else found if len(found := eval_yaml.find(given)) == 1 else []
    folders = (one if one.is_dir() else one.parent for one in (given, *main))
    for path in dict.fromkeys(one.resolve() for one in (*main, *(folder / ADDITIONS for folder in folders))):
        if path.suffix in (".yaml", ".yml") and path.name != "case.yaml" and path.is_file():
            with suppress(RejudgeError):  # The loader has said why.
                yield Config.read(path)


def _try_judges(db: Database, suite: Suite, configs: list[Config], client: Client, result: Validation) -> None:
    places = {
        str(judge.get("name")): f"{config.file.where(['judges', index])}: "
        for config in configs
        for index, judge in enumerate(config.listed("judges"))
        if isinstance(judge, dict)
    }
    with result.collecting():
        result.runs_tried, faults = try_judges(db, apply_suite(db, suite), client)
        for judge, is_error, message in faults:
            result.add("error" if is_error else "warning", [f"{places.get(judge, '')}judge '{judge}': {message}"])


def _check_work(suite: Suite, only: tuple[str, ...], must_run: bool, result: Validation) -> None:
    with result.collecting():
        if must_run:
            draft_plan(suite, Request(cases=only), [])
        errors, warnings = findings(suite, only)
        # `generate` leaves placeholders on purpose. They make a suite incomplete, and `run` refuses them.
        result.add("error", (error for error in errors if not TODO.search(error)))
        result.add("warning", [*filter(TODO.search, errors), *warnings])


def _check_cases(suite: Suite, config: Config | None, result: Validation) -> dict[str, bool]:
    """Those that load, and whether each is free of errors."""
    folder, inputs, loaded = config and config.dataset, Inputs(), {}
    if config and folder and folder.is_dir() and not suite.cases:
        result.add("warning", [f"{config.file.where(['dataset'])}: there are no cases yet. Run `rejudge generate`."])
    for id, source in suite.cases.items():
        with result.collecting():
            case, earlier = source.load(), len(result.problems)
            if config and folder:
                _check_case(folder / id, case, suite, config, result)
                if "expected_files" in case.annotations and (twin := inputs.like(case.input)):
                    result.add("warning", [f"{folder / id}/input.yaml:1: it is nearly the same as {twin}."])
                inputs.add(id, case.input)
            elif (todo := TODO.search(str(case.input))) and suite.path.is_file():
                line = text_of(suite.path).partition(todo[0])[0].count("\n") + 1
                result.add("warning", [f"{suite.path}:{line}: case {id}: replace {todo[0]} with a real value."])
            loaded[id] = all(problem.level != "error" for problem in result.problems[earlier:])
    return loaded


def _check_case(folder: Path, case: Case, suite: Suite, config: Config, result: Validation) -> None:
    def add(level: Level, key: str, message: str) -> None:
        in_key = key in case.annotations and key not in case.misplaced_keys
        file = folder / ("annotations.yaml" if in_key else "input.yaml")
        result.add(level, [f"{YamlFile(text_of(file), str(file)).where([key])}: {message}"])

    fields, key = case.input if isinstance(case.input, dict) else {}, case.annotations
    if case.misplaced_keys:
        add("warning", case.misplaced_keys[0], f"move {some(case.misplaced_keys)} to annotations.yaml, out of sight.")
    if any(judge.builtin_name == "consulted_docs" for judge in suite.judges):
        if "expected_paths" in key and "expected_files" not in key:
            add("error", "expected_paths", "consulted_docs reads expected_files, not expected_paths. Rename it.")
        if config.get("runner", "workspace_mode") == "repo" and (absent := absent_files(key, suite.workdir)):
            add("error", "expected_files", f"there is no {some(absent)}, so no agent can read it.")
    for fault in unfair(case.input, key, suite.workdir) if "expected_files" in key else ():
        add("warning", "expected_mentions" if "expected_mentions" in key else "expected_files", f"{fault}.")
    needed = [name for name, required in config.placeholders.items() if required and fields.get(name) in (None, "")]
    if needed and "raw_prompt" not in fields and config.get("execution", "mode") != "batch":
        add("error", needed[0], f"it has no {some(needed)}, which the suite's prompt or arguments need.")
