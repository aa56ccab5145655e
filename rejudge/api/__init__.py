"""The Python API. Each command of the command line is one method of `Store`."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from rejudge.api.results import Report, Run, frame
from rejudge.api.usual_runs import usual_paths
from rejudge.errors import RejudgeError
from rejudge.ingest.batches import reproject_outdated
from rejudge.ingest.pipeline import Ingested, IngestOptions, ingest
from rejudge.judges.applying import Applied, apply_suite, recall_suite
from rejudge.judges.definition import faults_of
from rejudge.judges.judging import Judged, judge_suite
from rejudge.metrics.experiments import choose_experiment
from rejudge.metrics.report import find
from rejudge.metrics.run_view import view_run
from rejudge.schemas.suite import Suite
from rejudge.store.database import Database
from rejudge.store.folder import Folder
from rejudge.suites import load_suite

if TYPE_CHECKING:
    import polars as pl

PathLike = str | os.PathLike[str]
Listener = Callable[[Ingested | Judged], None]


class Store:
    """A handle on a store's folder, which is made at the first write. Each call sees the latest commit."""

    def __init__(self, path: PathLike | None = None, listener: Listener | None = None) -> None:
        """`listener` hears of each ingest and judging pass as it ends, including those inside `score`."""
        self._folder = Folder.locate(path)
        self._tell = listener or (lambda _: None)

    @property
    def path(self) -> Path:
        return self._folder.path

    @property
    def exists(self) -> bool:
        return self._folder.exists

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def score(
        self,
        suite: PathLike,
        *paths: PathLike | Iterable[PathLike],
        layout: str | None = None,
        experiment: str | None = None,
        commit: str | None = None,
        branch: str | None = None,
        force: bool = False,
        baseline: str | None = None,
    ) -> Report:
        """Ingest, judge and report. It gates what it was given: of several experiments, the newest."""
        loaded = _load(suite)
        given = _flat(paths) or usual_paths(loaded)
        with Database(self._folder) as db:
            options = IngestOptions(layout or loaded.layout, experiment, commit, branch, experiment_may_select=True)
            placed = self._ingest(db, given, options).experiments if given else []
            only_runs = {one.experiment_id: one.only_runs for one in placed}
            applied = self._judge(db, loaded, only_runs, force)[0]
            chosen = choose_experiment(db, only_runs or applied.experiment_ids, None if placed else experiment)
            return Report(find(db, applied, chosen, baseline, only_runs.get(chosen.experiment_id)))

    def ingest(
        self,
        *paths: PathLike | Iterable[PathLike],
        layout: str | None = None,
        experiment: str | None = None,
        suite: PathLike | None = None,
        commit: str | None = None,
        branch: str | None = None,
    ) -> Ingested:
        """Store the runs under `paths`. With `suite`, they become that suite's runs."""
        loaded = _load(suite) if suite else None
        layout = layout or (loaded.layout if loaded else None)
        with Database(self._folder) as db:
            ingested = self._ingest(db, _flat(paths), IngestOptions(layout, experiment, commit, branch))
            if loaded:
                apply_suite(db, loaded, {one.experiment_id for one in ingested.experiments})
                db.commit("link")
            return ingested

    def judge(self, suite: PathLike, *, force: bool = False) -> Judged:
        """Give each of the suite's stored runs the verdicts that it lacks. `force` computes them all again."""
        loaded = _load(suite)
        with Database(self._folder) as db:
            reproject_outdated(db)
            return self._judge(db, loaded, (), force)[1]

    def report(
        self, suite: PathLike | None = None, *, experiment: str | None = None, baseline: str | None = None
    ) -> Report:
        """Report on stored verdicts, and change nothing. With no suite, the one last applied."""
        loaded = _load(suite) if suite else None
        with Database(self._folder) as db:
            applied = apply_suite(db, loaded) if loaded else recall_suite(db, self._last_suite(db, experiment))
            self._require_runs(applied)
            return Report(find(db, applied, choose_experiment(db, applied.experiment_ids, experiment), baseline))

    def sql(self, query: str, **arguments: object) -> "pl.DataFrame":
        """One SELECT over the views, with `$name` for each argument. The text is as stored, secrets and all."""
        return frame(self.arrow(query, **arguments))

    def arrow(self, query: str, **arguments: object) -> pa.Table:
        """As `sql`, but gives an Arrow table."""
        with Database(self._folder) as db:
            return db.query(query, arguments)

    def show(self, run: str) -> Run:
        """A run by its id or the start of it, by its case, or by `experiment/case`."""
        with Database(self._folder) as db:
            return Run(view_run(db, run))

    def _ingest(self, db: Database, paths: Sequence[PathLike], options: IngestOptions) -> Ingested:
        ingested = ingest(db, paths, options)
        self._tell(ingested)
        return ingested

    def _judge(self, db: Database, suite: Suite, link: Iterable[str], force: bool) -> tuple[Applied, Judged]:
        applied = apply_suite(db, suite, set(link))
        self._require_runs(applied)
        judged = judge_suite(db, applied, force)
        self._tell(judged)
        return applied, judged

    def _require_runs(self, applied: Applied) -> None:
        suite = applied.suite
        if applied.experiment_ids:
            return
        if suite.runs is not None:
            raise RejudgeError(f"No runs found: none in {self.path} meets the suite's `runs: {suite.runs}`.")
        raise RejudgeError(
            f"No runs found: {self.path} has none for {suite.id}. Add some with `rejudge score SUITE PATH`, "
            "or let the suite pick stored runs with a SQL condition, such as `runs: \"experiment = 'nightly'\"`."
        )

    def _last_suite(self, db: Database, experiment: str | None) -> str:
        """Of the suites that have runs of `experiment`, if one is named."""
        suites = db.rows(
            """SELECT suite FROM live.suite_facts s LEFT JOIN (
                SELECT suite, bool_or($name IN (experiment, experiment_id)) AS has_it, max(b.recorded_at) AS used_at
                FROM live.bindings b JOIN live.run_details USING (run_id) WHERE active GROUP BY suite) USING (suite)
            ORDER BY has_it DESC NULLS LAST, greatest(recorded_at, used_at) DESC""",
            name=experiment or "",
        )
        if not suites:
            raise RejudgeError(f"No suite has judged runs in {self.path}. Start with: rejudge score SUITE PATH")
        return str(suites[0][0])


def _load(suite: PathLike) -> Suite:
    return load_suite(suite, faults_of)


def _flat(paths: Iterable[PathLike | Iterable[PathLike]]) -> list[PathLike]:
    return [one for path in paths for one in ([path] if isinstance(path, str | os.PathLike) else path)]
