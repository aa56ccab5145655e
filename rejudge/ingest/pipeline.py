"""An ingest from end to end: find, survey, store what is new, place it, and commit."""

import os
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from msgspec import Struct, field

from rejudge.digests import id_of
from rejudge.errors import RejudgeError
from rejudge.ingest.archives import Unpacked
from rejudge.ingest.batches import projection_pool, reproject_outdated, store_new
from rejudge.ingest.families import Surveyed, bring_subagents, regrouped
from rejudge.ingest.forgotten import Forgotten
from rejudge.ingest.found import FoundExperiment, LeftOut
from rejudge.ingest.layouts import Finder, merged
from rejudge.ingest.matching import Member
from rejudge.ingest.members import found_members, readings_of, stored_experiments
from rejudge.ingest.outliving import recall_kin
from rejudge.ingest.placement import Placed, Placement
from rejudge.ingest.projection import Batch, Projected
from rejudge.ingest.survey import SurveyedRun, content_of, survey
from rejudge.ingest.unchanged import listing_of, stored_as_listed
from rejudge.progress import progress
from rejudge.schemas.tables import TABLES
from rejudge.store.database import Database
from rejudge.store.folder import is_url
from rejudge.wording import count, some
from rejudge.workers import Pool

Paths = Sequence[str | os.PathLike[str]]
GROUP_RUNS = 25_000
"""Experiments with so many runs between them are held in memory, and committed, together."""
WORKERS_FROM_RUNS = 300
"""With so many runs from new places, workers will be needed, and can start while the files are being checked."""


class IngestOptions(Struct, frozen=True):
    layout: str | None = None
    experiment: str | None = None
    commit: str | None = None
    branch: str | None = None
    made_for: str | None = None
    """The suite whose runs these just-made traces are. They are one whole experiment, whatever others hold them."""
    experiment_may_select: bool = False
    """Whether `experiment`, if it is the name of one of several found, picks that one rather than naming them all."""
    found: Sequence[FoundExperiment] = ()
    """Runs that their maker hands over, so that no folder is searched."""


class Ingested(Struct):
    experiments: list[Placed] = []
    warnings: list[str] = []

    @property
    def new_runs(self) -> int:
        return sum(one.new_runs for one in self.experiments)


def ingest(db: Database, paths: Paths, options: IngestOptions) -> Ingested:
    with Unpacked(str(db.folder.path)) as unpacked:
        stored = db.rows("SELECT DISTINCT location FROM raw.experiments") if db.has_rows("experiments") else []
        known_places = {location for (location,) in stored}
        store = str(db.folder.path)
        found = list(options.found) or Finder(store, known_places, options.layout).find(unpacked.paths(paths))
        unpacked.name_places(found)
        return _ingest_found(db, paths, found, known_places, options)


def _ingest_found(
    db: Database, paths: Paths, found: list[FoundExperiment], known_places: set[str], options: IngestOptions
) -> Ingested:
    bring_subagents(found, str(db.folder.path))
    if options.experiment:
        kept = [one for one in found if one.runs or not one.leftovers] or found
        selected = [one for one in kept if one.name == options.experiment and options.experiment_may_select]
        found = selected if selected and len(kept) > 1 else [merged(kept, options.experiment)]
    with projection_pool() as pool:
        if sum(len(one.runs) for one in found if one.location not in known_places) >= WORKERS_FROM_RUNS:
            pool.warm_up()
        intake = _Intake(db, pool, paths, known_places, options, Forgotten(db))
        while True:
            group = intake.changed(_next_group(found))
            intake.add(group, last_chance=not (found or any(one.runs for one in intake.result.experiments)))
            if not found:
                return intake.finish()


def _next_group(found: list[FoundExperiment]) -> list[FoundExperiment]:
    """Takes whole experiments off the list, so that they are freed once they are stored."""
    size = max(1, sum(total <= GROUP_RUNS for total in accumulate(len(one.runs) for one in found)))
    group, found[:size] = found[:size], []
    return group


class _Intake(Struct):
    db: Database
    pool: Pool[Batch, Projected]
    paths: Paths
    known_places: set[str]
    options: IngestOptions
    forgotten: Forgotten
    result: Ingested = field(default_factory=Ingested)
    unread: list[LeftOut] = []
    """A folder that gave no run is still part of what was asked for, so the others cannot pass without it."""
    remarks: list[str] = []

    def changed(self, found: list[FoundExperiment]) -> list[FoundExperiment]:
        """The others are noted as they are stored."""
        for one in () if self.options.made_for or self.options.found else found:
            one.listing = listing_of(one, (self.options.commit, self.options.branch)) if one.runs else None
        if not any(one.listing and one.location in self.known_places for one in found):
            return found
        stored = stored_as_listed(self.db, found)
        for one in found:
            if one.listing in stored:
                name, id, runs = stored[one.listing]
                self.result.experiments.append(Placed(name, id, one.location, runs))
                self.remarks += one.notes
        return [one for one in found if one.listing not in stored]

    def add(self, found: list[FoundExperiment], last_chance: bool) -> None:
        """With `last_chance`, it is an error if they hold no run."""
        reproject_outdated(self.db)
        if not last_chance and not any(one.runs or one.runner or one.left_out or one.notes for one in found):
            return
        with progress("Checking files", sum(len(one.runs) for one in found)) as advance:
            surveyed = [pair for experiment in found for pair in _surveyed(experiment, advance)]
        found = [experiment for experiment, _ in surveyed]
        if any(one.location in self.known_places for one in found):
            recall_kin(self.db, surveyed)
        _require_runs(self.paths, found, not last_chance or any(runs for _, runs in surveyed))
        for experiment, made in surveyed if self.options.made_for else ():
            experiment.identity = id_of(experiment.name, [(run.found.slot, run.trace.trace_id) for run in made])
            experiment.named, experiment.location = False, str(self.options.made_for)
        readings = _store(self.db, self.pool, surveyed, self.forgotten)
        if last_chance and not any(runs for _, runs in surveyed):
            # To `score`, no runs would mean the suite's earlier ones.
            if self.options.experiment_may_select or self.options.made_for:
                raise RejudgeError(f"Every run in {some(map(str, self.paths))} has been forgotten.")
            return
        members = [(experiment, list(found_members(experiment, runs, readings))) for experiment, runs in surveyed]
        _require_runs(self.paths, found, not last_chance or any(runs for _, runs in members))
        self.result.warnings += [f"{_named(one, left)}, so it was left out." for one in found for left in one.left_out]
        for experiment, runs in surveyed:
            self.remarks += (damage := _damage_warnings(runs, readings))
            if self.forgotten.runs or damage:
                experiment.listing = None
        self._place(found, members)
        self.remarks += (note for one in found for note in one.notes)

    def finish(self) -> Ingested:
        for placed in self.result.experiments:
            # It was stored before a folder of a later group turned out to be unreadable.
            if late := [one for one in self.unread if one not in placed.left_out]:
                placed.left_out += late
                stored = "FROM live.experiment_facts WHERE experiment_id = $id"
                [row] = self.db.arrow(stored, id=placed.experiment_id).to_pylist()
                row["left_out"] += [one._asdict() for one in late]
                self.db.stage("experiments", TABLES["experiments"].from_dicts([row]))
                self.db.commit("ingest")
        self.result.warnings += [*self.forgotten.warnings(), *dict.fromkeys(self.remarks)]
        return self.result

    def _place(self, found: list[FoundExperiment], members: list[tuple[FoundExperiment, list[Member]]]) -> None:
        placing = [(experiment, runs) for experiment, runs in members if runs or experiment.runner]
        for experiment, runs in members:
            if not (runs or experiment.runner or experiment.leftovers):
                self.unread += [LeftOut(f"{experiment.location}/{path}", why) for path, why in experiment.left_out]
        for experiment, _ in placing:
            experiment.left_out += self.unread
        placed: list[Placed] = []

        def decide() -> None:
            every = [run for _, runs in placing for run in runs]
            source = {"commit": self.options.commit, "branch": self.options.branch}
            placement = Placement(self.db, *stored_experiments(self.db, found, every), source)
            placed[:] = [placement.place(experiment, runs) for experiment, runs in placing]
            placement.stage()

        self.db.commit_decided("ingest", decide, depends_on=("experiments", "members"))
        self.result.experiments += placed


def _surveyed(experiment: FoundExperiment, advance: Callable[[int], None]) -> list[Surveyed]:
    runs = survey(experiment, advance)
    families = list(regrouped(experiment, runs))
    # A reader that is installed later may know a file that was passed over.
    if len(runs) < len(experiment.runs) or len(families) > 1:
        experiment.listing = None
    return families


def _store(
    db: Database, pool: Pool[Batch, Projected], surveyed: Sequence[Surveyed], forgotten: Forgotten
) -> dict[str, list[dict[str, Any]]]:
    """Stage the files of all but the forgotten runs, and give their readings."""
    forgotten.drop_same(surveyed)
    while True:
        runs = [run for _, runs in surveyed for run in runs]
        files = [file for run in runs for file in run.found.files] + [file for one, _ in surveyed for file in one.files]
        traces = [job for run in runs for job in (run.trace, *run.steps.values())]
        store_new(db, pool, traces, [*(run.trace.files[0] for run in runs), *map(content_of, files)])
        readings = readings_of(db, [run.trace.trace_id for run in runs])
        if not forgotten.drop_grown(surveyed, readings):
            return readings
        db.unstage_segments()


def _require_runs(paths: Paths, found: Sequence[FoundExperiment], any_run: bool) -> None:
    if any_run:
        return
    unread = [_named(one, left) for one in found for left in one.left_out]
    raise RejudgeError(
        f"No runs found in {some(str(path) if is_url(str(path)) else os.path.abspath(path) for path in paths)}.\n"
        + "".join(f"  {line}.\n" for line in unread[:10])
        + "rejudge looks for the traces of Claude Code, Codex, Gemini CLI, OpenCode, Harbor, Inspect and "
        "OpenTelemetry, for message lists and for its own events, in files named *.jsonl, *.ndjson, *.json, *.log, "
        "*.txt, *.eval or *.traj."
    )


def _named(experiment: FoundExperiment, left_out: LeftOut) -> str:
    is_file = os.path.isfile(place := experiment.location)
    server, between, rest = (place if is_file else os.path.join(place, left_out.path)).rpartition("://")
    return f"{server}{between}{os.path.normpath(rest)} {left_out.cause}"


def _damage_warnings(runs: Sequence[SurveyedRun], readings: Mapping[str, list[dict[str, Any]]]) -> list[str]:
    damaged = {run.found.source_path: first for run in runs if (first := readings[run.trace.trace_id][0])["damage"]}
    return [
        f"{path}: {reading['damage']} ({count(reading['bad_lines'], 'bad line')} in all). The good events were kept."
        for path, reading in damaged.items()
    ]
