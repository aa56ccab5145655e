"""The methods of `Store` that take traces to a report."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Unpack

import pyarrow as pa
from msgspec.structs import replace

from rejudge.api.choosing import require_runs, stored_suite, usual_paths
from rejudge.api.options import (
    Ingesting,
    Judging,
    Reporting,
    Scoring,
    model_settings,
    moment,
    report_options,
    rivals,
    settled,
)
from rejudge.api.results import Calibration, Flips, Moves, Report, Run, frame
from rejudge.errors import RejudgeError
from rejudge.judges.applying import Applied, apply_suite, identified, recall_suite
from rejudge.judges.cases import cases_are_stored
from rejudge.judges.faults import faults_of
from rejudge.judges.judging import Judged, JudgeOptions, judge_suite
from rejudge.judges.labels import Label, read_labels, stage_labels
from rejudge.judges.model.asking import Forecast
from rejudge.judges.standing import Rivals, keep_standing, keeps_all
from rejudge.llm import Client
from rejudge.metrics.counting import Only
from rejudge.metrics.experiments import Chosen, choose_experiment, choose_rival
from rejudge.metrics.flips import flips, keep_earlier, last_flips
from rejudge.schemas.suite import MANY_CASES, Suite
from rejudge.store.database import Database
from rejudge.store.folder import Folder
from rejudge.suites import load_suite
from rejudge.workers import running_on

if TYPE_CHECKING:
    import polars as pl

    from rejudge.ingest.pipeline import Ingested
    from rejudge.ingest.placement import Placed

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
Listener = Callable[["Ingested | Judged"], None]


class Core:
    def __init__(self, path: PathLike | None = None, listener: Listener | None = None) -> None:
        """`listener` hears of each ingest and judging pass as it ends, including those inside `score`."""
        self._folder = Folder.locate(path)
        self._tell = listener or (lambda _: None)

    @property
    def path(self) -> Path | str:
        """A URL, for a store in a bucket."""
        return self._folder.path

    @property
    def exists(self) -> bool:
        return self._folder.exists

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def score(self, suite: PathLike, *paths: Paths, **given: Unpack[Scoring]) -> Report:
        """Ingest, judge and report. It gates what it was given: of several experiments, the newest."""
        loaded = load(suite, given.get("judge_model"))
        options = settled(loaded, given, Scoring)
        client = self._client(options)
        with running_on(options["engine"]), Database(self._folder) as db:
            only_runs = _given_runs(self._gather(db, loaded, paths, client, options))
            applied = require_runs(db, apply_suite(db, loaded, only_runs))
            options["given_experiments"] = list(only_runs)
            judged = self._judge(db, applied, client, options)
            name = None if only_runs else options["experiment"]
            chosen = choose_experiment(db, only_runs or applied.experiment_ids, name, loaded.runs is not None)
            return reported(db, applied, chosen, options, only_runs.get(chosen.experiment_id), judged)

    def ingest(self, *paths: Paths, suite: PathLike | None = None, **given: Unpack[Ingesting]) -> "Ingested":
        """Store the runs under `paths`. With `suite`, they become that suite's runs."""
        loaded = load(suite) if suite else None
        with running_on(given.get("engine")), Database(self._folder) as db:
            ingested = self._ingest(db, _flat(paths), settled(loaded, given, Ingesting))
            if loaded:
                apply_suite(db, loaded, {one.experiment_id for one in ingested.experiments})
                db.commit("link")
            return ingested

    def judge(self, suite: PathLike, *, try_out: bool = False, **given: Unpack[Judging]) -> Judged:
        """Give each of the suite's stored runs the verdicts that it lacks. `force` computes them all again.

        With `try_out`, nothing is recorded, and the result's `flips` are the verdicts that would change.
        """
        from rejudge.ingest.batches import reproject_outdated

        loaded = load(suite, given.get("judge_model"))
        options = settled(loaded, given, Judging)
        with running_on(options["engine"]), Database(self._folder) as db:
            db.rehearsing = try_out
            if try_out:
                keep_earlier(db, identified(db, loaded).id)
            else:
                reproject_outdated(db)
            applied = require_runs(db, apply_suite(db, loaded))
            judged = self._judge(db, applied, self._client(options), options)
            if try_out:
                keep_standing(db, applied, _rivals(db, applied, options))
                judged.flips = flips(db)
            return judged

    def forecast(self, suite: PathLike, *paths: Paths, find_runs: bool = False, **given: Unpack[Scoring]) -> Forecast:
        """The model calls that judging would make, and their cost. No verdict is stored.

        With `paths` or `find_runs`, it first stores the runs that `score` would.
        """
        loaded = load(suite, given.get("judge_model"))
        options = settled(loaded, given, Scoring)
        client = self._client(options)
        if loaded.task is not None and find_runs and not paths:
            from rejudge.runner.rubric import questions

            trials = questions(loaded, options["trials"] or 1)
            return Forecast(trials, trials).priced(client)
        with running_on(options["engine"]), Database(self._folder) as db:
            placed = self._gather(db, loaded, paths, client, options) if paths or find_runs else []
            options["given_experiments"] = [one.experiment_id for one in placed]
            db.rehearsing = True
            applied = require_runs(db, apply_suite(db, loaded, {one.experiment_id for one in placed}))
            asked = JudgeOptions(bool(options["force"]), bool(options["no_llm"]), True, _rivals(db, applied, options))
            forecast = judge_suite(db, applied, client, asked).forecast
            assert forecast is not None
            return forecast

    def report(
        self,
        suite: PathLike | None = None,
        *,
        experiment: str | None = None,
        as_of: str | datetime | None = None,
        **given: Unpack[Reporting],
    ) -> Report:
        """Report on stored verdicts, and change nothing. With no suite, or `as_of`, as the suite was last applied."""
        loaded = load(suite, given.get("judge_model")) if suite else None
        if given.get("judge_model") and (as_of or not loaded):
            raise RejudgeError("--judge-model needs a SUITE and no --as-of: otherwise the judges are those last used.")

        def of(db: Database, applied: Applied) -> Report:
            among = require_runs(db, applied).experiment_ids
            chosen = choose_experiment(db, among, experiment, applied.suite.runs is not None)
            return reported(db, applied, chosen, settled(applied.suite, given, Reporting))

        if loaded and not as_of and _has_many_plain_cases(loaded):
            # Their files are still being read, and have seldom changed since they were judged.
            with Database(self._folder) as db:
                hoped = of(db, apply_suite(db, loaded, stored_cases=True))
                if cases_are_stored(db, loaded):
                    return hoped
        with Database(self._folder, moment(as_of)) as db:
            if loaded and not as_of:
                return of(db, apply_suite(db, loaded))
            suite_id = identified(db, loaded).id if loaded else None
            return of(db, recall_suite(db, stored_suite(db, suite_id, experiment)))

    def diff(self, suite: PathLike, *, judge: str | None = None) -> Flips:
        """The verdicts that flipped with the last change to a judge (or to `judge`), a key or a reader."""
        loaded = load(suite)
        with Database(self._folder) as db:
            applied = require_runs(db, apply_suite(db, loaded))
            return Flips(last_flips(db, applied, Rivals(loaded.defaults.baseline), judge))

    def diff_experiments(self, suite: PathLike, before: str, after: str) -> Moves:
        """The cases that moved between two experiments, under the judges as they stand. `before` may be a branch."""
        from rejudge.metrics.report import moved_between

        loaded = load(suite)
        with Database(self._folder) as db:
            applied = require_runs(db, apply_suite(db, loaded))
            later = choose_experiment(db, applied.experiment_ids, after, picked=False)
            if (earlier := choose_rival(db, applied.experiment_ids, before, later.experiment_id)) is None:
                raise RejudgeError(f"The branch {before} has no other complete experiment to compare with.")
            options = report_options(settled(loaded, {}, Reporting), Only())
            return Moves(moved_between(db, applied, earlier, later, options), earlier.name, later.name)

    def label(self, run: str, judge: str, value: str | float | bool, *, note: str | None = None) -> int:
        """Record a person's verdict: pass, fail, a number or a label. Gives 0 if it was so recorded already."""
        return self._label([Label(run, judge, str(value), note)])

    def label_from(self, path: PathLike) -> int:
        """Record the labels of a CSV file with the columns run_id, judge, value and, if you like, note."""
        return self._label(read_labels(Path(path)))

    def calibrate(self, suite: PathLike) -> Calibration:
        """Each judge version's agreement with the labels, and the judges that cannot tell runs apart."""
        from rejudge.metrics.calibration import calibrate

        loaded = load(suite)
        with Database(self._folder) as db:
            applied = require_runs(db, apply_suite(db, loaded))
            keep_standing(db, applied, Rivals(loaded.defaults.baseline))
            return Calibration(calibrate(db, applied.suite.id))

    def sql(self, query: str, **arguments: object) -> "pl.DataFrame":
        """One SELECT over the views, with `$name` for each argument. The text is as stored, secrets and all."""
        return frame(self.arrow(query, **arguments))

    def arrow(self, query: str, **arguments: object) -> pa.Table:
        """As `sql`, but gives an Arrow table."""
        with Database(self._folder) as db:
            return db.query(query, arguments)

    def show(self, run: str) -> Run:
        """A run by its id or the start of it, by its case, or by `experiment/case`."""
        from rejudge.metrics.run_view import view_run

        with Database(self._folder) as db:
            return Run(view_run(db, run))

    def _client(self, options: Mapping[str, Any]) -> Client:
        return Client(self._folder, model_settings(options), notify=lambda line: print(line, file=sys.stderr))

    def _gather(
        self, db: Database, suite: Suite, paths: Iterable[Paths], client: Client, options: Mapping[str, Any]
    ) -> list["Placed"]:
        """Store the runs that `score` is about: those given, else those in the suite's usual folder."""
        if suite.task is not None and not _flat(paths):
            from rejudge.runner.rubric import make_runs

            with TemporaryDirectory(prefix="rejudge-") as scratch:
                made = make_runs(suite, client, options["trials"] or 1, Path(scratch), bool(options["no_llm"]))
                return self._ingest(db, [made], options, made_for=str(suite.path)).experiments
        given = _flat(paths) or usual_paths(suite)
        return self._ingest(db, given, options, experiment_may_select=True).experiments if given else []

    def _ingest(self, db: Database, paths: Sequence[PathLike], options: Mapping[str, Any], **how: Any) -> "Ingested":
        from rejudge.ingest.pipeline import IngestOptions, ingest

        given: dict[str, Any] = {name: options[name] for name in Ingesting.__optional_keys__ - {"engine"}} | how
        ingested = ingest(db, paths, IngestOptions(**given))
        self._tell(ingested)
        return ingested

    def _judge(self, db: Database, applied: Applied, client: Client, options: Mapping[str, Any]) -> Judged:
        asked = JudgeOptions(bool(options["force"]), bool(options["no_llm"]), rivals=_rivals(db, applied, options))
        judged = judge_suite(db, applied, client, asked)
        self._tell(judged)
        return judged

    def _label(self, labels: Sequence[Label]) -> int:
        with Database(self._folder) as db:
            new = stage_labels(db, labels, os.environ.get("USER"))
            db.commit("label")
            return new


def _given_runs(placed: Iterable["Placed"]) -> dict[str, list[str] | None]:
    """By experiment, with None for all. Several paths may give runs of one, and all of those are gated."""
    given: dict[str, list[str] | None] = {}
    for one in placed:
        earlier = given.get(one.experiment_id, [])
        is_whole = earlier is None or one.only_runs is None
        given[one.experiment_id] = None if is_whole else sorted({*(earlier or ()), *(one.only_runs or ())})
    return given


def reported(
    db: Database,
    applied: Applied,
    chosen: Chosen,
    options: Mapping[str, Any],
    only_runs: list[str] | None = None,
    just_judged: Judged | None = None,
) -> Report:
    from rejudge.metrics.report import find, find_standing

    # A pass that had nothing to do may leave the table `standing` as the report needs it.
    is_idle = just_judged and not just_judged.computed
    finder = find_standing if is_idle and keeps_all(applied, options["force"]) and not options["against"] else find
    return Report(finder(db, applied, chosen, report_options(options, Only(only_runs))), db.folder)


def _has_many_plain_cases(suite: Suite) -> bool:
    return len(suite.cases) >= MANY_CASES and suite.runs is None and bool(next(iter(suite.cases.values())).fingerprint)


def _rivals(db: Database, applied: Applied, options: Mapping[str, Any]) -> Rivals:
    given = rivals(options)
    if given.against is None or not any(judge.engine == "pairwise" for judge in applied.judges):
        return given
    from rejudge.metrics.report import with_rival_named

    newest = choose_experiment(db, given.only or applied.experiment_ids, None, applied.suite.runs is not None)
    return with_rival_named(db, applied, given, newest)


def load(suite: PathLike, judge_model: str | None = None) -> Suite:
    loaded = load_suite(suite, faults_of)
    if not judge_model:
        return loaded
    return replace(loaded, judges=tuple(one.model_copy(update={"model": judge_model}) for one in loaded.judges))


def _flat(paths: Iterable[Paths]) -> list[PathLike]:
    return [one for path in paths for one in ([path] if isinstance(path, str | os.PathLike) else path)]
