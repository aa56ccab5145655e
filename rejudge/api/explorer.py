"""A suite's runs and verdicts held in memory, so that a change of filter redoes only what depends on it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache, wraps
from itertools import dropwhile
from pathlib import Path
from threading import RLock
from typing import Any, Concatenate, ParamSpec, TypeVar

from rejudge.api.lab import Lab
from rejudge.api.options import Reporting, report_options, settled
from rejudge.errors import RejudgeError
from rejudge.judges.applying import Applied, recall_suite
from rejudge.judges.standing import Rivals, keep_standing
from rejudge.metrics import grids, run_list, run_view, trends
from rejudge.metrics.calibration import Agreement, calibrate
from rejudge.metrics.counting import Only, keep_as_counted
from rejudge.metrics.coverage import Among, Covered, Survey
from rejudge.metrics.evidence import Evidence, evidence_of
from rejudge.metrics.experiments import Chosen, newest_first
from rejudge.metrics.gate import Gate
from rejudge.metrics.report import Findings, find_standing
from rejudge.metrics.run_list import Filters, RunPage
from rejudge.metrics.run_view import RunView
from rejudge.metrics.search import keep_hits
from rejudge.metrics.targets import target_rows
from rejudge.store.blobs import BlobReader
from rejudge.store.database import Database
from rejudge.store.folder import Folder
from rejudge.store.log import Snapshot, read_snapshot
from rejudge.suites.project import Project

Given = ParamSpec("Given")
Result = TypeVar("Result")


def _in_turn(
    method: Callable[Concatenate["Explorer", Given], Result],
) -> Callable[Concatenate["Explorer", Given], Result]:
    """Pages are threads, and share one connection with its working tables."""

    @wraps(method)
    def locked(self: "Explorer", /, *arguments: Given.args, **named: Given.kwargs) -> Result:
        with self._lock:
            return method(self, *arguments, **named)

    return locked


@dataclass(frozen=True)
class Opened:
    """One run, with what its page shows beside the transcript."""

    view: RunView
    task: str | None
    file_texts: dict[str, str]
    graded: set[str]
    """The judges that give numbers or words."""


class Explorer:
    """It sees the store as it was when made, and writes nothing. With no suite, it has all runs and no verdicts."""

    def __init__(self, folder: Folder, suite: str | None) -> None:
        self._db = db = Database(folder)
        self._lock = RLock()
        self._applied = recall_suite(db, suite) if suite else None
        self.suite = self._applied.suite if self._applied else None
        self._rivals = Rivals(self.suite.defaults.baseline if self.suite else None)
        if self._applied:
            keep_standing(db, self._applied, self._rivals)
            keep_as_counted(db, self._rivals.baseline)
        run_list.keep_listed(db, suite is not None, "as_counted")
        self._blobs = BlobReader(folder, db.segments("blobs"))
        self._find = lru_cache(maxsize=6 * trends.MOST_EXPERIMENTS)(self._find_anew)
        self._searched = ""
        self._survey: Survey | None = None
        self._lab: Lab | None = None

    @_in_turn
    def catch_up(self) -> bool:
        """See the labels given since. False if anything else has changed, which takes a new explorer."""

        def but_labels(snapshot: Snapshot) -> object:
            return {table: segments for table, segments in snapshot.segments.items() if table != "labels"}

        latest = read_snapshot(self._db.folder)
        if but_labels(latest) != but_labels(self._db.snapshot):
            return False
        for db in (self._db, *([self._lab.db] if self._lab else [])):
            db.snapshot = latest
        return True

    @_in_turn
    def values(self, column: str) -> list[str]:
        """Its runs' values of a filter or of `case_id`, or each `judge` that failed one."""
        return run_list.values_of(self._db, column)

    @_in_turn
    def findings(self, filters: Filters) -> Findings:
        """Of the filters' experiment, or the newest that meets them. It has all arms: see `grids.of_arm`."""
        newest = next(iter(self._meeting(filters)), None)
        if newest is None or filters.experiment not in (None, newest):
            raise RejudgeError(f"No run of {filters.experiment or 'the suite'} meets these filters.")
        return self._find(newest, _only(filters), None)

    @_in_turn
    def grid(self, findings: Findings) -> grids.TrialGrid:
        return grids.trial_grid(self._db, findings)

    @_in_turn
    def evidence(self, problems: Sequence[dict[str, Any]]) -> Evidence:
        return evidence_of(self._db, problems, "listed")

    @_in_turn
    def history(self, filters: Filters) -> trends.History:
        """Up to the filters' experiment. One with no run that meets the other filters is passed over."""
        names = self._meeting(filters)
        found = [self._find(name, _only(filters), None) for name in reversed(names[: trends.MOST_EXPERIMENTS])]
        return trends.History([grids.of_arm(one, filters.arm) for one in found], len(names) - len(found), self._changes)

    @_in_turn
    def regated(self, filters: Filters, knob: trends.Knob, value: float) -> list[Gate]:
        """The gate of each experiment of the history, with this threshold moved."""
        history = self.history(filters).findings
        if knob.judge:
            return trends.regated(history, knob.judge, knob.key, value)
        return [self._find(one.experiment, _only(filters), value).gate for one in history]

    @_in_turn
    def targets(self) -> list[dict[str, Any]]:
        """The measurements of each docs target's newest build, if the suite judges any of those."""
        rows = target_rows(self._db)
        ours = rows and self._db.rows("FROM listed SEMI JOIN raw.measurements USING (run_id) LIMIT 1")
        return rows if ours else []

    @_in_turn
    def runs(
        self,
        filters: Filters,
        *,
        result: str | None = None,
        judge: str | None = None,
        case: str | None = None,
        text: str = "",
        page: int = 1,
    ) -> RunPage:
        """A page of the runs that have this result (a key of RESULTS), failed this judge, and hold this text."""
        if text and text != self._searched:
            keep_hits(self._db, text)
            self._searched = text
        run_list.keep_filtered(self._db, filters)
        return run_list.list_runs(self._db, result, judge, case, text, page)

    @_in_turn
    def open(self, run: str) -> Opened:
        db = self._db
        listed = db.rows("SELECT run_id, experiment FROM listed WHERE run_id = $id ORDER BY experiment_at DESC", id=run)
        view = run_view.view_of(db, *listed[0]) if listed else run_view.view_run(db, run)
        if listed and self.suite:
            caveats = run_list.caveats(db, view.run["run_id"])
            own = [one for one in view.verdicts if one["suite"] == self.suite.id]
            view = replace(view, verdicts=[one | {"caveat": caveats.get(one["judge"])} for one in own])
        task = run_view.task_of(db, view.run["run_id"]) if self.suite else None
        graded = run_list.graded_judges(db) if self.suite else set()
        return Opened(view, task, run_view.file_texts(db, self._blobs, view.run["run_id"]), graded)

    @_in_turn
    def alike(self, run_id: str) -> dict[str, str]:
        """The other runs of its case, each with a description."""
        return run_list.alike(self._db, run_id)

    def labels(self, run_id: str) -> dict[str, str]:
        """By judge, as they are now."""
        with Database(self._db.folder) as db:
            return run_view.labels_of(db, run_id)

    @_in_turn
    def agreements(self, filters: Filters) -> list[Agreement]:
        run_list.keep_filtered(self._db, filters)
        self._db.keep("shown", "FROM standing SEMI JOIN filtered USING (run_id)")
        return calibrate(self._db, self._of_suite.suite.id, "shown")

    @_in_turn
    def lab(self) -> Lab:
        if self._lab is None or self._lab.is_outdated:
            self._lab = Lab(self._db.folder, self._of_suite.suite)
        return self._lab

    @_in_turn
    def coverage(self, filters: Filters) -> tuple[Covered, grids.HeatMap]:
        if self._survey is None:
            home = Project.of(self.suite.path).workdir if self.suite and self.suite.path.exists() else Path.cwd()
            self._survey = Survey(self._db, home, self._applied)
        covered = self._survey.cover(Among(**asdict(filters)))
        return covered, grids.heat_map(self._db, covered.case_docs)

    def _meeting(self, filters: Filters) -> list[str]:
        """The experiments that have a run which meets the other filters, from the filters' own backwards."""
        run_list.keep_filtered(self._db, replace(filters, experiment=None))
        met = {name for (name,) in self._db.rows("SELECT DISTINCT experiment FROM filtered")}
        names = [one.name for one in self._experiments]
        return [name for name in dropwhile(lambda name: filters.experiment not in (None, name), names) if name in met]

    def _find_anew(self, experiment: str, only: Only, threshold: float | None) -> Findings:
        applied = self._of_suite
        options = report_options(settled(applied.suite, {"threshold": threshold}, Reporting), only)
        chosen = next(one for one in self._experiments if one.name == experiment)
        return find_standing(self._db, applied, chosen, options)

    @cached_property
    def _experiments(self) -> list[Chosen]:
        return newest_first(self._db, self._of_suite.experiment_ids, self._of_suite.suite.runs is not None)

    @cached_property
    def _changes(self) -> dict[str, list[str]]:
        return trends.judge_changes(self._db, self._of_suite.suite.id)

    @property
    def _of_suite(self) -> Applied:
        if self._applied is None:
            raise RejudgeError("This needs a suite. Judge the runs with: rejudge score SUITE PATH")
        return self._applied


def _only(filters: Filters) -> Only:
    return Only(None, (), *((value,) if value else () for value in (filters.model, filters.category)))


def explorer_of(folder: Folder, suite: str | None) -> Explorer:
    """Shared by all pages, for as long as the store stays the same."""
    if not _kept(folder, suite).catch_up():
        _kept.cache_clear()
    return _kept(folder, suite)


_kept = lru_cache(maxsize=3)(Explorer)
