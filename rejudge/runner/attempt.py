"""One attempt at one run: a workspace, its preparation, the agent's steps, and what they left."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from rejudge.agents import copies
from rejudge.agents.environment import resolved, scrubbed
from rejudge.agents.interface import Ending, Job, Stop, agent_named
from rejudge.agents.listing import without
from rejudge.agents.mocks import mocking
from rejudge.agents.process import run_process
from rejudge.ingest.layouts.tree import storable
from rejudge.llm import Client
from rejudge.runner import collecting
from rejudge.runner.allowance import USABLE
from rejudge.runner.collecting import MODIFIED
from rejudge.runner.guarding import denials
from rejudge.runner.hooks import Hooks, SetupError, why
from rejudge.runner.materials import Source
from rejudge.runner.outcome import Outcome, outcome_of
from rejudge.runner.plan import Assignment, Plan
from rejudge.runner.templates import rendered, text_of
from rejudge.schemas.work import Setup, Step
from rejudge.suites import repository
from rejudge.yaml_file import as_json

SCAFFOLD_SECONDS = 120
SETUP_FAILED = "setup_failed"
_GIT_CONFIG = "[user]\n\tname = agent\n\temail = agent@example.invalid\n"


@dataclass(frozen=True)
class Stage:
    """What the attempts of one command share."""

    plan: Plan
    client: Client
    stocks: Path
    scratch_prefix: str
    hooks: Hooks


@dataclass
class Attempt:
    stage: Stage
    assignment: Assignment
    trial: int
    number: int
    logs: Path
    grant: float | None = None
    """The most that --max-cost lets it spend."""
    stop: Stop = field(default_factory=Stop)

    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    steps: list[tuple[Step, Outcome]] = field(default_factory=list)
    setup_error: str | None = None
    record: dict[str, Any] = field(default_factory=dict)
    outputs: dict[str, Path] = field(default_factory=dict)
    """The files to store, by their stored paths. They last only as long as `carried_out` does."""
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def carried_out(self) -> Iterator[None]:
        plan, one = self.stage.plan, self.assignment
        keep = plan.request.keep_temp
        self.scratch = Path(mkdtemp(prefix="rejudge-kept-" if keep else self.stage.scratch_prefix)).resolve()
        (self.scratch / ".gitconfig").write_text(_GIT_CONFIG)
        # It is inside the agent's home, above which Claude Code looks for no skills, and is named as the project is.
        self.workspace = self.scratch / "work" / (plan.work.root.name or "project")
        with ExitStack() as self._lent:
            if not keep:
                self._lent.callback(copies.remove, self.scratch)
            self._folders: dict[Path, Path] = {}
            self._stock = plan.materials.stock(one.workspace, self.stage.stocks)
            self._copy = self._lent.enter_context(self._stock.lent(self.workspace, keep))
            self._work()
            yield

    def _work(self) -> None:
        plan, task = self.stage.plan, self.assignment.task
        self._seeds = without(plan.materials.seeds(task.files), self.assignment.workspace.remove)
        self._before = self._copy.clean
        with ExitStack() as background:
            hooks = self._hooks(background)
            try:
                self._prepare(hooks, background)
                self._take_steps(hooks)
            except SetupError as error:
                self.setup_error = str(error)
            finally:
                hooks.run("after_each")
        self.warnings += hooks.warnings
        if hooks.data:
            (self.logs / "hook_outputs.yaml").write_text(as_json(hooks.data), "utf-8")
        self._copy.last_seen = copies.stamps(self.workspace)
        changed = self._changes(self._before, self._copy.last_seen)
        kept = collecting.kept(plan.work, changed, self._stock.original)
        self.outputs = {storable(stored): self.workspace / path for stored, path in kept.items()}
        if "input.yaml" in self._seeds and "input.yaml" not in changed.edited:
            self.outputs.pop("input.yaml", None)  # The case's own is stored under that name.
        self.record["created"] = [storable(path) for path in changed.created if path in kept or MODIFIED + path in kept]
        self.record["deleted"] = list(map(storable, changed.deleted))
        if task.protected:
            self.record["tampered"] = sorted({*changed.edited, *changed.deleted}.intersection(task.protected))

    def _changes(self, before: copies.Stamps, after: copies.Stamps) -> collecting.Changes:
        return collecting.changes(self.workspace, before, after, self._stock.original, self._seeds)

    def _hooks(self, background: ExitStack) -> Hooks:
        outer, one = self.stage.hooks, self.assignment
        own = {"ID": one.case_id, "WORKSPACE": self.workspace, "SOURCE_DIR": one.task.folder}
        own["INPUT"] = self.workspace / "input.yaml" if "input.yaml" in self._seeds else one.task.folder / "input.yaml"
        variables = outer.variables | {f"CASE_{name}": str(value) for name, value in own.items()}
        variables |= {"AGENT_EVAL_WORKSPACE": str(self.workspace), "REJUDGE_ARM": one.arm}
        variables |= {"AGENT_EVAL_MODEL": one.task.steps[0].setup.model or "", "REJUDGE_TRIAL": str(self.trial)}
        log = self.logs / "hooks.log"
        return Hooks(outer.phases, self.workspace, log, variables, background, dict(outer.env), dict(outer.data))

    def _prepare(self, hooks: Hooks, background: ExitStack) -> None:
        work, task = self.stage.plan.work, self.assignment.task
        copies.write(self._seeds, self.workspace)
        if work.shared is not None and work.workspace != "repo" and self._seeds and ".git/HEAD" not in self._seeds:
            copies.commit_all(self.workspace)  # So that `git diff` shows the agent its own changes.
        for folder in work.outputs:
            if not (Path(folder).suffix or (self.workspace / folder).exists()):
                (self.workspace / folder).mkdir(parents=True)
        if task.scaffold:
            log = self.logs / "scaffold.log"
            job = Job("", task.steps[0].setup, self.workspace, self.scratch, log)
            how: dict[str, Any] = {"cwd": self.workspace, "env": scrubbed(job), "stdout": log, "stderr": log}
            argv = ["bash", str(task.scaffold)]
            ending = run_process(argv, timeout=SCAFFOLD_SECONDS, stop=self.stop, lives_with=background, **how)
            if ending.exit_code:
                raise SetupError(f"the scaffold failed: {why(ending, log)}")
        hooks.run("before_each", self.stop)
        if self._seeds or task.scaffold or work.hooks.get("before_each"):
            self._before = copies.stamps(self.workspace)

    def _take_steps(self, hooks: Hooks) -> None:
        plan, one = self.stage.plan, self.assignment
        real = {s.name: s.config for s in one.servers if s.config and s.short_name in plan.request.real_servers}
        mocked = [server for server in one.servers if server.mocks and server.name not in real]
        how: dict[str, Any] = {"model": plan.request.judge_model, "max_turns": one.task.steps[0].setup.max_turns}
        earlier: dict[str, Any] = {}
        with mocking(mocked, logs=self.logs, stop=self.stop, client=self.stage.client, **how) as mocks:
            for index, step in enumerate(one.task.steps):
                at: dict[str, Any] = {"STEP_ID": step.id, "STEP_INDEX": index}
                if step.id:
                    hooks.run("before_step", self.stop, **at)
                job = self._job(step, earlier, hooks, mocks.tools)
                before = copies.stamps(self.workspace) if step.id else {}
                outcome = self._run(
                    replace(job, servers=real | mocks.servers), job.setup.max_cost != step.setup.max_cost
                )
                self.steps.append((step, outcome))
                if step.id:
                    hooks.run("after_step", STEP_EXIT_CODE=outcome.exit_code, **at)
                    made = self._changes(before, copies.stamps(self.workspace))
                    files = {path: repository.text_of(self.workspace / path) for path in (*made.created, *made.edited)}
                    said = outcome.session.final_text or ""
                    earlier[step.id] = {"output": said.strip(), "exit_code": outcome.exit_code, "files": files}
                if (outcome.failure or outcome.stop_reason) and (self.stop.reason or not step.may_fail):
                    break
        self.record |= {"mocks": mocks.record} if mocked else {}
        self.warnings += mocks.warnings

    def _run(self, job: Job, capped: bool) -> Outcome:
        job.trace.parent.mkdir(parents=True, exist_ok=True)
        self.record.setdefault("prompt", job.message)
        with self._intercepting(job) as address:
            start = time.monotonic()
            ending = Ending() if job.stop.reason else agent_named(job.setup.agent).run(replace(job, intercept=address))
            self.record |= ending.record or {}
            return outcome_of(job, ending, time.monotonic() - start, capped)

    @contextmanager
    def _intercepting(self, job: Job) -> Iterator[str | None]:
        work, task = self.stage.plan.work, self.assignment.task
        if not work.interceptions:
            yield None
            return
        from rejudge.agents.interception import Interceptor, intercepting

        case = f"{as_json(task.input)}\n\n{repository.text_of(task.folder / 'answers.yaml')}"
        player = self.stage.client, work.hook_model, self.record.setdefault("replies", [])
        asking = Interceptor(work.interceptions, work.answers, job.setup.env, case, *player)
        with intercepting(asking, lambda fault: self.stop("mock_error", fault)) as address:
            yield address

    def _job(self, step: Step, earlier: dict[str, Any], hooks: Hooks, mocked_tools: list[str]) -> Job:
        plan, one, task = self.stage.plan, self.assignment, self.assignment.task
        try:
            prompt = rendered(step.prompt, task.input, earlier) if step.is_template else step.prompt
        except ValueError as error:
            raise SetupError(f"step {step.id}: {error}") from None
        fields = (
            {str(name): text_of(value) for name, value in task.input.items()} if isinstance(task.input, dict) else {}
        )
        return Job(
            prompt,
            self._setup(step.setup, hooks, mocked_tools),
            self.workspace,
            self.scratch,
            self.logs / (f"steps/{step.id}" if step.id else "") / "trace.jsonl",
            one.case_id,
            one.arm,
            self.trial,
            step.skill,
            readable=tuple(map(self._given, task.readable)),
            history=task.history,
            placeholders=fields | {"project_root": str(plan.work.root), "config_dir": str(plan.suite.path.parent)},
            traces_prompt=plan.work.traces_prompt,
            stop=self.stop,
        )

    def _setup(self, setup: Setup, hooks: Hooks, mocked_tools: list[str]) -> Setup:
        limits = [setup.max_cost] if setup.max_cost else []
        if self.grant is not None:
            limits.append(max(self.grant * USABLE - sum(outcome.likely_usd or 0 for _, outcome in self.steps), 1e-6))
        return replace(
            setup,
            env=resolved(setup.env) | hooks.env,
            allow=(*setup.allow, *mocked_tools),
            deny=(*setup.deny, *denials(self.stage.plan.materials.hidden, self.scratch)),
            plugins=tuple(map(self._given, setup.plugins)),
            skills=tuple(map(self._given, setup.skills)),
            max_cost=min(limits, default=None),
        )

    def _given(self, folder: Path) -> Path:
        """This run's own copy, without the key."""
        if folder not in self._folders:
            stock = self.stage.plan.materials.stock(Source(folder), self.stage.stocks)
            dest = self.scratch / "given" / str(len(self._folders) + 1) / folder.name
            self._folders[folder] = dest
            self._lent.enter_context(stock.lent(dest, self.stage.plan.request.keep_temp))
        return self._folders[folder]
