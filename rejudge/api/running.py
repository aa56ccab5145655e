"""The methods of `Store` that make runs."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from msgspec.structs import replace

from rejudge.api.core import Core, PathLike, load, reported
from rejudge.api.options import Scoring, settled
from rejudge.api.results import Report
from rejudge.errors import RejudgeError
from rejudge.judges.applying import apply_suite
from rejudge.llm import Client
from rejudge.metrics.experiments import choose_experiment, choose_rival
from rejudge.schemas.suite import Suite, options_as
from rejudge.store.database import Database
from rejudge.suites.execution_keys import ONLY_IN_RUN
from rejudge.wording import count

if TYPE_CHECKING:
    from rejudge.runner.experiment import Experiment, Notice
    from rejudge.runner.outlook import Outlook
    from rejudge.runner.request import Request


class Executing(TypedDict, total=False):
    cases: Sequence[str]
    tags: Sequence[str]
    arms: Sequence[str]
    ablation: Literal["none", "with-without"] | None
    agent: str | None
    model: str | None
    effort: str | None
    plugin_dirs: Sequence[PathLike]
    allow_tools: Sequence[str]
    disallow_tools: Sequence[str]
    real_servers: Sequence[str]
    jobs: int | None
    retries: int | None
    adaptive: bool
    fresh: bool
    keep_temp: bool
    hide: Sequence[PathLike]


class RunOptions(Executing, Scoring, total=False):
    pass


def _print(notice: "Notice") -> None:
    from rejudge.masking import masked
    from rejudge.reports.text import one_line

    print("warning: " * notice.is_warning + one_line(masked(notice.text)), file=sys.stderr)


class Running(Core):
    def run(self, suite: PathLike, *, tell: Callable[["Notice"], None] = _print, **given: Unpack[RunOptions]) -> Report:
        """Run the suite's agents, store each run as it ends, judge and report. `tell` hears how it is going.

        After an interruption the same call resumes. After a finished one it starts a new experiment.
        """
        from rejudge.runner.experiment import Notice
        from rejudge.runner.history import stage_finished

        loaded, request, options = _settled(suite, given)
        client = self._client(options)
        if loaded.task is not None:
            with Database(self._folder) as db:
                [placed] = self._gather(db, loaded, (), client, options)
                return self._concluded(db, loaded, placed.experiment_id, client, options)
        experiment = self._experiment(loaded, request, client, tell)
        if options["baseline"] and (experiment.plan.baseline is None or len(experiment.plan.work.arms) == 1):
            options["baseline"] = None  # It was left out, or is the only arm.
        with experiment.opened():
            for notice in self._outlook(experiment, options).notices:
                tell(notice)
            with experiment.under_way():
                if request.adaptive:
                    self._run_adaptively(experiment, client, options)
                else:
                    experiment.run(experiment.remaining)
            if (id := experiment.history.experiment_id) is None:
                raise RejudgeError(f"Nothing was run: {experiment.halted}.")
            if experiment.halted:
                left = count(len(experiment.unfinished), "run")
                tell(Notice(f"Stopped with {left} to do: {experiment.halted}. The same command resumes.", True))
            with experiment.prepared("before_scoring"), Database(self._folder) as db:
                report = self._concluded(db, loaded, id, client, options, experiment.prepared("before_report"))
                if not experiment.halted:
                    stage_finished(db, id)
                    db.commit("run")
                return report

    def plan(self, suite: PathLike, **given: Unpack[RunOptions]) -> "Outlook":
        """What `run` would do, and at what likely cost. It starts no agent, and stores nothing."""
        from rejudge.runner.outlook import of_questions

        loaded, request, options = _settled(suite, given)
        client = self._client(options)
        if loaded.task is not None:
            return of_questions(loaded, client, options["trials"] or 1)
        return self._outlook(self._experiment(loaded, request, client, _print), options)

    def _experiment(
        self, suite: Suite, request: "Request", client: Client, tell: Callable[["Notice"], None]
    ) -> "Experiment":
        from rejudge.runner.experiment import Experiment
        from rejudge.runner.plan import make_plan

        hidden = [self.path] if isinstance(self.path, Path) else []
        return Experiment(make_plan(suite, request, hidden), self._folder, client, tell)

    def _outlook(self, experiment: "Experiment", options: Mapping[str, Any]) -> "Outlook":
        """All that can go wrong before any money is spent does so here."""
        from rejudge.runner.outlook import of_experiment

        with Database(self._folder) as db:
            applied = apply_suite(db, experiment.plan.suite)
            if options["against"]:
                choose_rival(db, applied.experiment_ids, options["against"], "")
            return of_experiment(db, experiment, bool(options["no_llm"]))

    def _run_adaptively(self, experiment: "Experiment", client: Client, options: dict[str, Any]) -> None:
        from rejudge.runner.adaptive import next_wave

        quiet = copy(self)
        quiet._tell = lambda _: None
        while experiment.remaining and not experiment.halted:
            findings = None
            if id := experiment.history.experiment_id:
                with experiment.prepared("before_scoring"), Database(self._folder) as db:
                    findings = quiet._concluded(db, experiment.plan.suite, id, client, options).findings
            if not (wave := next_wave(findings, experiment.remaining, experiment.jobs)):
                return
            experiment.run(wave)

    def _concluded(
        self,
        db: Database,
        suite: Suite,
        id: str,
        client: Client,
        options: dict[str, Any],
        reporting: AbstractContextManager[None] | None = None,
    ) -> Report:
        applied = apply_suite(db, suite, [id])
        options = options | {"given_experiments": [id]}
        self._judge(db, applied, client, options)
        with reporting or nullcontext():
            return reported(db, applied, choose_experiment(db, [id], None, False), options)


def _settled(path: PathLike, given: Mapping[str, Any]) -> tuple[Suite, "Request", dict[str, Any]]:
    from rejudge.runner.request import Request
    from rejudge.runner.rubric import narrowed

    suite = load(path, given.get("judge_model"))
    suite = replace(suite, warnings=tuple(one for one in suite.warnings if not one.endswith(ONLY_IN_RUN)))
    own = {name: value for name, value in given.items() if name in Executing.__optional_keys__}
    options = settled(suite, {name: value for name, value in given.items() if name not in own}, Scoring)
    if options["engine"] == "ray":
        raise RejudgeError("`run` works on this machine. Only ingest, judge, score and rebuild take an engine.")
    request = options_as(Request, options | own)
    return suite if suite.task is None else narrowed(suite, request), request, options
