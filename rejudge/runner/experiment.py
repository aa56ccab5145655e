"""One `run` command's experiment: what is left to run, running it, and getting each run into the store."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir, mkdtemp

from msgspec.structs import replace

from rejudge.agents.copies import remove
from rejudge.agents.listing import git
from rejudge.digests import id_of
from rejudge.errors import RejudgeError
from rejudge.ingest.found import FoundExperiment, Measured, Planned
from rejudge.ingest.pipeline import IngestOptions, ingest
from rejudge.judges.applying import apply_suite
from rejudge.llm import Client
from rejudge.metrics import early_stop
from rejudge.runner import history, journal
from rejudge.runner.allowance import Allowance
from rejudge.runner.attempt import Stage
from rejudge.runner.finishing import Finished
from rejudge.runner.hooks import Hooks, SetupError
from rejudge.runner.plan import Plan
from rejudge.runner.schedule import Due, Scheduler
from rejudge.store.database import Database
from rejudge.store.folder import Folder
from rejudge.wording import count, some

STORE_EVERY_SECONDS = 5.0
"""Quick runs share a commit, since one takes longer than such a run."""


@dataclass(frozen=True)
class Notice:
    """A line for the user about how `run` is going."""

    text: str
    is_warning: bool = False


class Experiment:
    def __init__(self, plan: Plan, folder: Folder, client: Client, tell: Callable[[Notice], None]) -> None:
        self.plan, self._folder, self._client, self._tell = plan, folder, client, tell
        with Database(folder) as db:
            self.history = history.history_of(db, plan)
            self._reused = history.reusable(db, plan, self.history.attempts)
        self._to_join = dict(self._reused)
        self._tried: set[Planned] = set()
        self._warned: set[str] = set()
        self._done = self._total = 0
        self._source, self._tested = _checkout(plan), plan.tested
        cap = plan.request.max_cost
        self.allowance = None if cap is None else Allowance(cap, client)

    @property
    def remaining(self) -> list[Planned]:
        known = self.history.completed | self._reused.keys() | self._tried
        return [slot for slot in self.plan.slots if slot not in known]

    @property
    def unfinished(self) -> list[Planned]:
        return [slot for slot in self.plan.slots if slot not in self.history.completed]

    @property
    def jobs(self) -> int:
        return self.plan.request.jobs or self.plan.work.parallelism

    @property
    def halted(self) -> str | None:
        return self._scheduler.halted

    def describe(self) -> Iterator[str]:
        if self.history.experiment_id:
            yield f"Resuming {self.history.name}, which has {count(len(self.history.completed), 'completed run')}."
        if self._reused:
            sources = some(dict.fromkeys(row["experiment"] for row in self._reused.values()))
            yield (
                f"Reusing {count(len(self._reused), 'run')} of the baseline '{self.plan.baseline}' from {sources}: "
                "their cases, model, agent version and workspaces are unchanged. --fresh runs them again."
            )

    @contextmanager
    def opened(self) -> Iterator[None]:
        """It first stores the runs that a crash left behind."""
        plan = self.plan
        if (plan.work.root / ".git").exists() and Path(gettempdir()).resolve().is_relative_to(plan.work.root):
            raise RejudgeError(f"Workspaces would be made inside {plan.work.root}. Set TMPDIR to a folder outside it.")
        with journal.opened(id_of(str(self._folder.path), plan.key)) as self._journal:
            self.store()
            yield

    @contextmanager
    def under_way(self) -> Iterator[None]:
        plan, prefix = self.plan, self._journal.scratch_prefix
        shared = Path(mkdtemp(prefix=prefix))
        named: dict[str, object] = {"WORKSPACE": shared, "CONFIG": plan.suite.path, "PROJECT_ROOT": plan.work.root}
        named["RUN_ID"] = self.history.identity.rpartition(":")[2]
        named["MODEL"] = plan.assignments[0].task.steps[0].setup.model or ""
        variables = {f"AGENT_EVAL_{name}": str(value) for name, value in named.items()}
        with ExitStack() as background:
            self._hooks = hooks = Hooks(plan.work.hooks, plan.work.root, shared / "hooks.log", variables, background)
            stage = Stage(plan, self._client, self._journal.stocks, prefix, hooks)
            self._scheduler = Scheduler(
                stage, self._journal, self.jobs, self.allowance, self._heard, self._store_if_due
            )
            try:
                hooks.run("before_all")
                for source in {source for one in plan.assignments for source in one.sources}:
                    plan.materials.stock(source, self._journal.stocks)
                yield
            finally:
                hooks.run("after_all")
                self._warn(hooks.warnings)
                self.store()

    @contextmanager
    def prepared(self, phase: str) -> Iterator[None]:
        """By the hooks of one of `CONCLUDING`. A server that they start lives as long as this."""
        with ExitStack() as background:
            hooks = replace(self._hooks, background=background, warnings=[])
            try:
                hooks.run(phase)
            except SetupError as error:
                raise SetupError(f"{error}\nThe runs are stored, and the same command goes on from here.") from None
            self._warn(hooks.warnings)
            yield

    def run(self, slots: Iterable[Planned]) -> None:
        assigned, dues = self.plan.slots, {}
        for slot in slots:
            one = assigned[slot]
            together = [slot._replace(case_id=case) for case in one.cases]
            self._tried.update(together)
            number = max(self.history.attempts.get(each, 0) for each in together) + 1
            dues[one.case_id, one.arm, slot.trial] = Due(one, slot.trial, number)
        self._total += len(dues)
        self._scheduler.run(dues.values())
        self.store()

    def store(self) -> None:
        """Move the journal's runs into the store, and tie them to the cases as they are now."""
        self._stored_at = time.monotonic()
        plan, waiting = self.plan, self._journal.waiting()
        if not waiting and not (self._to_join and self.history.experiment_id):
            return
        with Database(self._folder) as db:
            if runs := [run for runs in waiting.values() for run in runs]:
                found = FoundExperiment(plan.request.experiment or plan.suite.name, str(plan.suite.path), runs)
                found.plan, found.identity, found.tested = list(plan.slots), self.history.identity, self._tested
                found.measurements = [Measured.of(None, None, early_stop.MARK, 1, None)] * plan.request.adaptive
                ingested = ingest(db, [], replace(self._source, found=[found]))
                self._warn(ingested.warnings)
                [placed] = ingested.experiments
                self.history.experiment_id, self.history.name = placed.experiment_id, placed.experiment
            assert self.history.experiment_id
            history.stage_reused(db, self.history.experiment_id, self._to_join)
            apply_suite(db, plan.suite, [self.history.experiment_id])
            db.commit("link")
            self._to_join = {}
            history.refresh(db, self.history)
        for folder in waiting:
            remove(folder)
        self._stored_at = time.monotonic()

    def _store_if_due(self) -> None:
        if time.monotonic() - self._stored_at > STORE_EVERY_SECONDS:
            self.store()

    def _heard(self, one: Finished, again: bool) -> None:
        self._done += not again
        arm = f" [{one.arm}]" * (len(self.plan.work.arms) > 1)
        cost = f", ${one.likely_usd:,.4f}" if one.likely_usd else ""
        result = one.failure or one.stated["stated_stop_reason"] or "completed"
        more = f": {one.detail}" * bool(one.detail) + " Trying again." * again + f" Kept in {one.kept}" * bool(one.kept)
        place = f"{self._done:>{len(str(self._total))}}/{self._total}"
        self._tell(Notice(f"{place} {one.case_id}{arm} #{one.trial} {result} ({one.seconds:,.1f} s{cost}){more}"))
        self._warn(one.warnings)

    def _warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                self._tell(Notice(warning, is_warning=True))


def _checkout(plan: Plan) -> IngestOptions:
    """CI checks out a bare commit, and names its branch in a variable."""
    root, request = plan.work.root, plan.request
    commit, branch = (
        os.fsdecode(git(root, *asked) or b"").strip() for asked in (("rev-parse", "HEAD"), ("branch", "--show-current"))
    )
    in_ci = (os.environ.get(name) for name in ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME"))
    named = next(filter(None, (request.branch, branch, *in_ci)), None)
    return IngestOptions(commit=request.commit or commit or None, branch=named)
