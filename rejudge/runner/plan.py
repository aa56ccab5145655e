"""What will be run: each case in each arm, with a hash of everything that the agent's work depends on."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from rejudge.agents import mocks
from rejudge.agents.environment import resolved
from rejudge.agents.interface import Server, agent_named
from rejudge.agents.listing import digests, without
from rejudge.agents.servers import servers_of
from rejudge.digests import id_of
from rejudge.errors import RejudgeError, suggest
from rejudge.ingest.found import Planned
from rejudge.masking import holds_secret
from rejudge.runner.arms import BATCH, as_batch, as_requested, baseline_of, folder_name
from rejudge.runner.command_version import command_version
from rejudge.runner.materials import Materials, Source
from rejudge.runner.request import Request
from rejudge.runner.templates import rendered
from rejudge.schemas.suite import Suite
from rejudge.schemas.work import WITHOUT, Arm, Setup, Step, Task, Work
from rejudge.suites.execution_keys import CONCLUDING
from rejudge.suites.repository import ENTRY_POINTS, SKILL_FILE
from rejudge.wording import some
from rejudge.yaml_file import as_json

REVISION = 1
"""Part of each fingerprint. Raise it when the same suite would give an agent something else."""
_ENDPOINTS = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX")
"""A model's name means another model elsewhere."""
_NOT_YET_RUN = {"output": "", "exit_code": 0, "files": {}}


@dataclass(frozen=True)
class Assignment:
    case_id: str
    arm: str
    task: Task
    """Its steps have their final setups, and its files include the arm's."""
    servers: tuple[Server, ...]
    trials: int
    cases: tuple[str, ...]
    """Those that its runs are for: more than one in a batch."""
    workspace: Source
    fingerprint: str = ""

    @property
    def sources(self) -> list[Source]:
        """All that its runs are given copies of."""
        folders = (path for step in self.task.steps for path in (*step.setup.plugins, *step.setup.skills))
        return [self.workspace, *map(Source, (*folders, *self.task.readable))]


@dataclass(frozen=True)
class Plan:
    suite: Suite
    work: Work
    request: Request
    materials: Materials
    assignments: tuple[Assignment, ...]
    versions: Mapping[str, str]
    """By agent."""

    @property
    def baseline(self) -> str | None:
        return baseline_of(self.work.arms, self.request.baseline)

    @property
    def slots(self) -> dict[Planned, Assignment]:
        """Trial by trial, so that a run that is cut short has treated cases and arms alike."""
        trials = range(1, max(one.trials for one in self.assignments) + 1)
        pairs = ((trial, one) for trial in trials for one in self.assignments if trial <= one.trials)
        return {Planned(case, one.arm, trial): one for trial, one in pairs for case in one.cases}

    @property
    def key(self) -> str:
        """The same for the same command on the same files."""
        runs = [(one.case_id, one.arm, one.trials, one.fingerprint) for one in self.assignments]
        return id_of(self.suite.id, self.request.experiment, self.request.adaptive, self.request.fresh, runs)

    @property
    def tested(self) -> dict[str, str]:
        root = self.work.root
        found: dict[str, str] = {}
        for one in self.assignments:
            found |= {os.path.relpath(path, root): self.materials.digest(Source(path)) for path in _tested(one.task)}
        whole = self.materials.digests(Source(None))
        found |= {
            path: digest for path, digest in whole.items() if os.path.basename(path) in {*ENTRY_POINTS, SKILL_FILE}
        }
        return found | ({".": id_of(whole)} if self.work.workspace == "repo" else {})


def draft_plan(suite: Suite, request: Request, hidden: list[Path]) -> Plan:
    """It starts no program, so it has no versions and no fingerprints."""
    if suite.work is None:
        raise RejudgeError(f"{suite.path} holds results, but not the cases to run. Give the suite that made them.")
    work = as_requested(suite.work(), request)
    materials = Materials(suite, work, [*hidden, *request.hide])
    tasks = {BATCH: as_batch(work.tasks)} if work.batch else work.tasks
    assignments = [one for id, task in tasks.items() for one in _assigned(id, task, work, request, materials)]
    if not assignments:
        raise RejudgeError("There is nothing to run: a case that resumes a session has no baseline arm.")
    _require_prompts(assignments)
    known = sorted({server.short_name for one in assignments for server in one.servers if server.config})
    for name in set(request.real_servers).difference(known):
        raise RejudgeError(f"--real-server: the suite declares no server '{name}'. {suggest(name, known)}")
    other = {step.setup.agent for one in assignments for step in one.task.steps} - {"claude-code"}
    if work.interceptions and other:
        raise RejudgeError(f"inputs.tools needs the agent claude-code: the tool calls of {min(other)} cannot be held.")
    return Plan(suite, work, request, materials, tuple(assignments), {})


def make_plan(suite: Suite, request: Request, hidden: list[Path]) -> Plan:
    plan = draft_plan(suite, request, hidden)
    setups = {_program_of(step.setup): step.setup for one in plan.assignments for step in one.task.steps}
    each = {key: agent_named(setup.agent).version(setup) for key, setup in setups.items()}
    commands = {one.command: command_version(one.command, plan.work.root, suite.path.parent) for one in setups.values()}
    hashed = tuple(replace(one, fingerprint=_fingerprint(one, plan, each, commands)) for one in plan.assignments)
    distinct, cases = ({getattr(one, name) for one in hashed} for name in ("fingerprint", "case_id"))
    if request.ablation == "with-without" and len(distinct) <= len(cases) < len(hashed):
        raise RejudgeError("--ablation: there is no plugin, skill, CLAUDE.md or AGENTS.md to take away. Define `arms`.")
    return replace(plan, assignments=hashed, versions={setups[key].agent: version for key, version in each.items()})


def _program_of(setup: Setup) -> object:
    return setup.agent, setup.command, setup.model


def _assigned(id: str, task: Task, work: Work, request: Request, materials: Materials) -> Iterator[Assignment]:
    steps = {name: [_step(step, arm, request) for step in task.steps] for name, arm in work.arms.items()}
    sources = {name: Source(None, arm.remove) for name, arm in work.arms.items()}
    declared = {
        one.short_name for own in (task.steps, *steps.values()) for one in servers_of(own[0].setup) if one.config
    }
    for name, arm in work.arms.items():
        # The session to resume was had with the plugin, so it is no fair baseline unless one is asked for.
        if task.history and name == WITHOUT and not request.ablation:
            continue
        own = []
        for step, written in zip(steps[name], task.steps, strict=True):
            taken_away = has_skill(written, Source(None), materials) and not has_skill(step, sources[name], materials)
            own.append(replace(step, skill=None, prompt=step.prompt or str(step.skill)) if taken_away else step)
        given = replace(task, steps=tuple(own), files={**task.files, **arm.files})
        trials = request.trials or task.trials or work.trials
        cases = tuple(work.tasks) if work.batch else (id,)
        yield Assignment(id, name, given, servers_of(own[0].setup, declared), trials, cases, sources[name])


def _step(step: Step, arm: Arm, request: Request) -> Step:
    other_program = {"command": ()} if arm.changes.get("agent") not in (None, step.setup.agent) else {}
    setup = step.setup.changed({**other_program, **arm.changes})
    granted = {"allow": (*setup.allow, *request.allow_tools), "deny": tuple(request.disallow_tools)}
    step = replace(step, setup=setup.changed(granted))
    return step if arm.prompt is None else replace(step, prompt=arm.prompt, skill=None, is_template=True)


def has_skill(step: Step, workspace: Source, materials: Materials) -> bool:
    if step.skill is None:
        return False
    name = folder_name(step, materials.hidden.root)
    places = (f"skills/{name}/{SKILL_FILE}", f"commands/{name}.md")
    in_workspace = (f"{home}/{place}" for home in (".claude", ".agents") for place in (*places, f"skills/{name}"))
    return (
        any(folder.name == name for folder in step.setup.skills)
        or any((plugin / place).is_file() for plugin in step.setup.plugins for place in places)
        or any(path in materials.digests(workspace) for path in in_workspace)
    )


def _require_prompts(assignments: list[Assignment]) -> None:
    faults: dict[str, dict[str, None]] = {}
    for one in assignments:
        earlier: dict[str, Any] = {}
        for step in one.task.steps:
            try:
                prompt = rendered(step.prompt, one.task.input, earlier) if step.is_template else step.prompt
                if not (prompt or step.skill or earlier or step.setup.agent == "cli"):
                    raise ValueError("there is nothing to send the agent. Give it a prompt.")
            except ValueError as error:
                faults.setdefault(str(error).strip(), {})[one.case_id] = None
            earlier[step.id or ""] = _NOT_YET_RUN | {"files": _AnyFile()}
    if faults:
        raise RejudgeError("\n".join(f"Case {some(cases)}: {fault}" for fault, cases in faults.items()))


class _AnyFile(dict[str, str]):
    def __missing__(self, path: str) -> str:
        return ""


def _tested(task: Task) -> set[Path]:
    setups = [step.setup for step in task.steps]
    return {path for one in setups for path in (*one.plugins, *one.skills, one.docs) if path}


def _fingerprint(one: Assignment, plan: Plan, versions: Mapping[Any, str], commands: Mapping[Any, object]) -> str:
    """No path is part of it, so that another checkout of the same files has the same."""
    work, task, materials = plan.work, one.task, plan.materials

    def setup_of(setup: Setup) -> dict[str, Any]:
        return asdict(setup) | {
            "version": versions[_program_of(setup)],
            "command": commands[setup.command],
            "endpoints": [_without_port(os.environ.get(name, "")) for name in _ENDPOINTS],
            "env": {name: holds_secret(name) or value for name, value in resolved(setup.env).items()},
            "plugins": [materials.digest(Source(path)) for path in setup.plugins],
            "skills": [(path.name, materials.digest(Source(path))) for path in setup.skills],
            "docs": setup.docs and materials.digest(Source(setup.docs)),
            "mocks": None,
        }

    mocked = [server for server in one.servers if server.mocks]
    beside = {
        f"{index}/{path.name}": path for index, path in enumerate((*task.readable, task.scaffold, task.history)) if path
    }
    parts = (
        REVISION,
        one.case_id,
        [plan.suite.cases[case].load().task_hash for case in one.cases if case in plan.suite.cases],
        [asdict(step) | {"setup": setup_of(step.setup)} for step in task.steps],
        task.input,
        materials.digest(one.workspace),
        digests(without(materials.seeds(task.files), one.workspace.remove)),
        digests(materials.seeds(beside)),
        mocked and (mocks.digest(mocked), plan.request.judge_model),
        sorted(server.name for server in one.servers if server.short_name in plan.request.real_servers),
        (work.workspace, work.keeps, work.outputs, work.answers, work.hook_model, task.protected),
        [asdict(rule) for rule in work.interceptions],
        {phase: [asdict(hook) for hook in hooks] for phase, hooks in work.hooks.items() if phase not in CONCLUDING},
    )
    return id_of(as_json(list(parts), sort_keys=True))


def _without_port(address: str) -> str:
    """A local proxy may get another each time that it starts."""
    return re.sub(r":\d+(?=/|$)", "", address)
