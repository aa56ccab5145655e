"""Before any money is spent: what would score 0, or could not be judged, however well the agent did."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from rejudge.agents.interface import Server
from rejudge.agents.mocks import files as mock_files
from rejudge.agents.mocks import recordings
from rejudge.agents.mocks.files import MockServer, replay_folder
from rejudge.errors import RejudgeError, nearest
from rejudge.judges.definition import ReadyJudge
from rejudge.llm import resolve_model
from rejudge.llm.routes import route_of
from rejudge.metrics.fairness import tools_counted
from rejudge.runner.plan import Assignment, Plan, draft_plan, has_skill
from rejudge.runner.request import Request
from rejudge.runner.usable import WRITERS, Obstacle, Usable
from rejudge.schemas.suite import Judge, Suite
from rejudge.suites.plugin_eval.traps import NEVER_PASSES
from rejudge.suites.repository import text_of
from rejudge.wording import count, some
from rejudge.yaml_file import shown

_PLACEHOLDER = re.compile(r"(?<![\w`])TODO_[A-Z][A-Z0-9_]*\b")


class Checked(NamedTuple):
    errors: list[str]
    warnings: list[str]


class _Finding(NamedTuple):
    text: str
    is_error: bool = True
    flag: str | None = None
    """The flag of `run` that removes it, with no change to the suite."""


def check(plan: Plan, judges: Iterable[ReadyJudge]) -> Checked:
    """`judges` are those that may ask a model."""
    mocked, found = _mocks(plan)
    found += [*_of_suite(plan, mocked), *_of_models(plan, mocked.values(), judges)]
    for task in plan.work.tasks.values():
        own = (one for one in plan.suite.warnings if one.startswith(f"{shown(task.folder)}/"))
        found += (_Finding(warning) for warning in own if NEVER_PASSES in warning)
    return _sorted(found)


def findings(suite: Suite, cases: tuple[str, ...] = ()) -> Checked:
    """For the suite as it stands, with no command line and no keys. What its loader warns of is not repeated."""
    if suite.work is None:
        return Checked([], [])
    try:
        plan = draft_plan(suite, Request(cases=cases), [])
    except RejudgeError as error:  # It may be meant only for judging runs that were made elsewhere.
        return Checked([], [f"{line} (`run` needs this, and `score` does not.)" for line in str(error).split("\n")])
    mocked, found = _mocks(plan)
    found += _of_suite(plan, mocked)
    return _sorted([one._replace(is_error=one.is_error and not one.flag) for one in found])


def _sorted(found: list[_Finding]) -> Checked:
    """What one flag removes is said once."""
    alike: dict[tuple[bool, str], list[_Finding]] = {}
    for one in dict.fromkeys(found):
        alike.setdefault((one.is_error, one.flag or one.text), []).append(one)
    checked = Checked([], [])
    for first, *others in alike.values():
        cure = f" Pass {first.flag}" + f", for {count(len(others), 'other judge')} too" * bool(others) + "."
        (checked.errors if first.is_error else checked.warnings).append(first.text + cure * bool(first.flag))
    return checked


def _mocks(plan: Plan) -> tuple[dict[Server, MockServer], list[_Finding]]:
    mocked, found = {}, []
    servers = dict.fromkeys(server for one in plan.assignments for server in one.servers)
    for server in (one for one in servers if one.mocks and one.short_name not in plan.request.real_servers):
        try:
            mocked[server] = loaded = mock_files.load(server)
        except RejudgeError as error:
            found.append(_Finding(str(error)))
        else:
            found += (_Finding(warning, False) for warning in (*loaded.warnings, *recordings.foreign(loaded)))
    declared = {one.short_name for one in servers if one.config}
    unmocked = declared - {one.short_name for one in servers if one.mocks} - set(plan.request.real_servers)
    for server in (one for one in servers if declared and one.short_name not in declared):
        said = f"{shown(server.mocks[0])}: this mock matches no declared server"
        if meant := nearest(server.short_name, unmocked):
            found.append(_Finding(f"{said}, and {meant} has no mock. Rename the folder to {meant}."))
        else:
            found.append(_Finding(f"{said} ({some(sorted(declared))}), so every arm gets it.", False))
    return mocked, found


def _of_suite(plan: Plan, mocked: dict[Server, MockServer]) -> Iterator[_Finding]:
    usable, by_case = Usable(plan, mocked), dict[str, list[Assignment]]()
    for one in plan.assignments:
        for case_id in one.cases:
            by_case.setdefault(case_id, []).append(one)
    for case_id, arms in by_case.items():
        # A baseline is meant to lack things.
        tested = [one for one in arms if one.arm != plan.baseline] or arms
        judges = [judge for judge in plan.suite.judges if judge.cases is None or case_id in judge.cases]
        folder = plan.work.tasks[case_id].folder
        for judge in judges:
            places = [folder / "graders" / f"{judge.name}.md", folder / "case.yaml"] * bool(judge.cases)
            yield from _of_judge(judge, tested, usable, [*places, plan.suite.path])
        yield from _placeholders(plan, case_id, judges)
        if wanted := [
            rule for rule in tested[0].task.wanted_tools if usable.obstacle(rule.partition("(")[0], tested[0])
        ]:
            said = f"its allowed_tools are no grant of {some(wanted, 9)}: only --allow-tools is."
            yield _Finding(f"{_place(sorted(folder.glob('*.*')), 'allowed_tools')}: {said}", False)
    for skill in _absent_skills(plan):
        yield _Finding(f"{_place([plan.suite.path], skill)}: no arm has a skill or command '{skill}'.", False)
    if not all(rule.patterns for rule in plan.work.interceptions):
        yield _Finding(f"{_place([plan.suite.path], 'match')}: an inputs.tools `match` names no tool.", False)
    for mock in {mock.file: mock for server in mocked.values() for mock in server.mocks.values()}.values():
        yield from (_unfilled(name, [mock.file]) for name in _PLACEHOLDER.findall(mock.body))


def _absent_skills(plan: Plan) -> list[str]:
    """It may yet be one of Claude Code's own commands, or be put there by a hook."""
    steps = [(step, one) for one in plan.assignments for step in one.task.steps if step.setup.agent != "cli"]
    had = {step.skill for step, one in steps if has_skill(step, one.workspace, plan.materials)}
    return sorted({step.skill for step, _ in steps if step.skill and step.skill not in had})


def _of_judge(judge: Judge, arms: list[Assignment], usable: Usable, files: list[Path]) -> Iterator[_Finding]:
    def obstacle(tools: Iterable[str]) -> Obstacle | None:
        found = [usable.obstacle(tool, one) for tool in tools for one in arms]
        return min(filter(None, found), key=lambda one: one.is_sure) if all(found) else None

    def finding(word: str, need: str, found: Obstacle, is_error: bool) -> _Finding:
        said = f"judge '{judge.name}' {need}: {found.why}"
        return _Finding(f"{_place(files, word)}: {said}", is_error and found.is_sure, found.flag)

    given = judge.arguments
    forbids = given.get("min") == 0 or (given.get("max") == 0 and given.get("min") is None)
    for tool in tools_counted(judge):
        if (found := obstacle([tool])) and not forbids:
            # A condition may keep the judge from every case that lacks the tool.
            yield finding(tool, f"needs a call of {tool}", found, not judge.condition or bool(judge.cases))
        elif found and not found.flag:
            yield finding(tool, f"can never fail, since nothing can call {tool}", found, False)
    seeded = any(
        one.task.scaffold or one.task.files or (one.servers and usable.plan.request.real_servers) for one in arms
    )
    if (path := _file_needed(judge, seeded)) and (found := obstacle(WRITERS)):
        yield finding(path, f"needs the agent to write {path}, with a tool such as Write", found, True)


def _file_needed(judge: Judge, may_be_there: bool) -> str | None:
    """Of a plugin's grader, for which a missing file is a fail."""
    if not judge.recorded_as:
        return None
    if judge.function == "file_exists":
        return str(judge.arguments["path"]) if judge.arguments["exists"] else None
    source = judge.arguments.get("target") or judge.arguments.get("focus")
    return source["path"] if isinstance(source, dict) and not may_be_there else None


def _placeholders(plan: Plan, case_id: str, judges: list[Judge]) -> Iterator[_Finding]:
    task, source = plan.work.tasks[case_id], plan.suite.cases.get(case_id)
    of_judges = [(judge.arguments, judge.prompt, judge.llm_rubric) for judge in judges]
    texts = (task.input, [step.prompt for step in task.steps], source and source.load().annotations, of_judges)
    for name in dict.fromkeys(_PLACEHOLDER.findall(repr(texts).replace("\\n", " "))):
        own = sorted(file for pattern in ("*.*", "graders/*.md") for file in task.folder.glob(pattern))
        yield _unfilled(name, [*own, plan.suite.path])


def _unfilled(name: str, files: list[Path]) -> _Finding:
    return _Finding(f"{_place(files, name)}: {name} is a placeholder. Fill it in; if it is meant, write `{name}`.")


def _of_models(plan: Plan, mocked: Iterable[MockServer], judges: Iterable[ReadyJudge]) -> Iterator[_Finding]:
    """Runs are kept and can be judged later, so a judge's lack is a warning. A mock's would spoil the runs."""
    problem = route_of(resolve_model(plan.request.judge_model)).problem
    for mock in (mock for server in mocked for mock in server.mocks.values() if problem and mock.is_agent):
        recorded = any(replay_folder(mock.file.parent).glob("*.json"))
        said = f"this mock needs a model{' for calls that have no recording' * recorded}: {problem}"
        yield _Finding(f"{shown(mock.file)}: {said}.", not recorded)
    lacking: dict[str, dict[str, None]] = {}
    for judge in judges:
        applies = judge.spec.cases is None or not plan.work.tasks.keys().isdisjoint(judge.spec.cases)
        if applies and judge.rubric and (why := judge.rubric.fault or route_of(judge.rubric.model).problem):
            lacking.setdefault(why, {})[judge.name] = None
    yield from (_Finding(f"{some(names)} will give no verdict: {why}.", False) for why, names in lacking.items())


def _place(files: list[Path], word: str) -> str:
    """`file:line` of the first line that has the word."""
    for file in filter(Path.is_file, files):
        before, found, _ = text_of(file).partition(word)
        if found:
            return f"{shown(file)}:{before.count(chr(10)) + 1}"
    return shown(files[-1])
