"""Giving found runs their ids and their experiment, and staging the facts that result."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import count
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rejudge.digests import id_of
from rejudge.errors import RejudgeError
from rejudge.ingest.found import File, FoundExperiment, LeftOut, Planned
from rejudge.ingest.matching import Experiment, Known, Labels, Match, Member, base_name, best_match, holds_all_of
from rejudge.ingest.unchanged import NO_STAMP, stamp_columns
from rejudge.schemas.tables import TABLES
from rejudge.store.database import Database


class Placed(Struct):
    """What became of one folder."""

    experiment: str
    experiment_id: str
    location: str
    runs: int
    new_runs: int = 0
    updated_runs: int = 0
    """Runs that superseded their earlier selves."""
    left_out: list[LeftOut] = []
    only_runs: list[str] | None = None
    """The ids of the runs given, if they are only part of the experiment."""


class Placement:
    def __init__(self, db: Database, stored: list[Experiment], names: set[str], source: dict[str, str | None]) -> None:
        self._db = db
        self._known = Known(stored)
        self._names = names
        self._source = {key: value for key, value in source.items() if value}
        # Keyed, because a later folder of the same ingest may revise what an earlier one wrote.
        self._rows: dict[str, dict[Any, dict[str, Any]]] = defaultdict(dict)

    def place(self, found: FoundExperiment, runs: list[Member]) -> Placed:
        match = best_match(found, runs, self._known.like(found, runs)) or Match(self._create(found, runs), [], runs, 0)
        experiment = match.experiment
        self._known.add(experiment, runs)
        placed = Placed(experiment.row["name"], experiment.row["experiment_id"], found.location, len(runs))
        absent = _absent(experiment)
        given, arriving = [], [(run, run.labels) for run in match.new]
        for run, member in match.pairs:
            labels = _kept_labels(run, member, not found.partial and found.location == experiment.row["location"])
            unchanged = run.content_id == member.content_id or (
                run.digest == member.digest and holds_all_of(member, run)
            )
            thinned = found.identity is not None and _has_less(run, member)
            if (unchanged or thinned) and labels == member.labels:
                given.append(member.run_id)
            else:
                self._retire(experiment, member, grew=run.digest != member.digest)
                arriving.append((replace(run, labelled=run.labelled or member.labelled), labels))
        given += [self._admit(experiment, run, labels) for run, labels in _numbered(arriving, experiment)]
        placed.new_runs, placed.updated_runs = len(match.new), len(arriving) - len(match.new)
        elsewhere = found.partial or found.location != experiment.row["location"]
        # A manifest that still promises a run keeps it in the gate, and so does a name that gathers several folders.
        if (
            (elsewhere or not found.plan)
            and given
            and not (found.named and elsewhere)
            and len(given) + match.outgrown < len(experiment.members)
        ):
            placed.only_runs = given
        placed.left_out = found.left_out
        self._describe(experiment, found, absent, whole=not (found.partial or (elsewhere and placed.only_runs)))
        if added := self._add_files(experiment, found) or bool(arriving):
            self._add_recorded_verdicts(experiment, found)
        measured = bool(found.measurements) and self._add_measurements(experiment, found)
        # Whatever is written may outdate the stamp. An ingest of nothing new leaves the store as it is.
        if added or measured or placed.experiment_id in self._rows["experiments"]:
            self._stamp(experiment, found, runs, whole=not elsewhere and len(given) == len(runs))
        return placed

    def stage(self) -> None:
        self._db.load_keys("arriving", self._rows["runs"])
        stored = {run_id for (run_id,) in self._db.rows("SELECT run_id FROM raw.runs r JOIN arriving ON key = run_id")}
        self._drop_known_verdicts()
        for table, keyed in self._rows.items():
            owner = {"runs": "run_id", "files": "owner"}.get(table)
            rows = [row for row in keyed.values() if not owner or row[owner] not in stored]
            self._db.stage(table, TABLES[table].from_dicts(rows))

    def _drop_known_verdicts(self) -> None:
        if not (verdicts := self._rows["verdicts"]) or not self._db.has_rows("verdicts"):
            return
        self._db.load_keys("with_verdicts", {run_id for run_id, _ in verdicts})
        for known in self._db.dicts(
            """SELECT run_id, judge, judge_version, status, value, data, reason
            FROM live.recorded_verdicts v SEMI JOIN with_verdicts ON key = run_id"""
        ):
            if known.items() <= verdicts.get(key := (known["run_id"], known["judge"]), {}).items():
                del verdicts[key]

    def _create(self, found: FoundExperiment, runs: list[Member]) -> Experiment:
        names = (f"{found.name}@{number}" if number > 1 else found.name for number in count(1))
        name = next(name for name in names if name not in self._names)
        self._names.add(name)
        row = {
            "experiment_id": id_of(name, found.identity, sorted(run.content_id for run in runs)),
            "name": name,
            "location": found.location,
            "modified_at": _time(os.path.getmtime(found.location) if os.path.exists(found.location) else 0),
            "placed_at": self._db.snapshot.next_time(),
            "identity": found.identity,
            "plan": [],
            "left_out": [],
        }
        self._rows["experiments"][row["experiment_id"]] = row
        return Experiment(row, self._db.snapshot.next_time())

    def _admit(self, experiment: Experiment, run: Member, labels: Labels) -> str:
        assert run.found is not None
        run_id = id_of(run.content_id, *labels)
        experiment.members[run_id] = replace(run, run_id=run_id, labels=labels)
        self._rows["runs"][run_id] = {"run_id": run_id, **labels._asdict(), **run.facts}
        files = [run.found.trace, *run.found.files] if run.found.trace else run.found.files
        self._own_files(run_id, files)
        modified = _time(max((file.modified for file in files), default=0)) if files else experiment.row["modified_at"]
        place = {
            "slot": run.slot,
            "labelled": run.labelled,
            "source_path": run.found.source_path,
            "modified_at": modified,
        }
        self._set_member(experiment, run_id, active=True, **place)
        return run_id

    def _retire(self, experiment: Experiment, member: Member, grew: bool) -> None:
        del experiment.members[member.run_id]
        if grew:
            experiment.superseded.add((member.digest, member.part))
        self._set_member(experiment, member.run_id, active=False, slot=member.slot)

    def _set_member(self, experiment: Experiment, run_id: str, **columns: Any) -> None:
        key = {"experiment_id": experiment.row["experiment_id"], "run_id": run_id}
        self._rows["members"][*key.values()] = key | columns

    def _describe(self, experiment: Experiment, found: FoundExperiment, absent: set[Planned], whole: bool) -> None:
        plan = sorted({*absent, *found.plan, *(member.labels[:3] for member in experiment.members.values())})
        # What was left out stays so until its folder is read again, and has it whole or no longer at all.
        read_now = {run.slot for run in found.runs}
        earlier = [LeftOut(**one) for one in experiment.row["left_out"]]
        settled = whole and (not found.named or found.location == experiment.row["location"])
        left_out = {*found.left_out, *(one for one in earlier if not settled and one.path not in read_now)}
        row = experiment.row | self._source | ({} if found.threshold is None else {"threshold": found.threshold})
        row["plan"] = [{"case_id": case_id, "arm": arm, "trial": trial} for case_id, arm, trial in plan]
        if found.tested:
            row["tested"] = [{"path": path, "digest": digest} for path, digest in sorted(found.tested.items())]
        row["left_out"] = [one._asdict() for one in sorted(left_out)]
        # A folder that is back to what it once held has that experiment as its newest again.
        if row["location"] == found.location and not found.partial and self._has_successor(experiment):
            row["placed_at"] = self._db.snapshot.next_time()
        if row != experiment.row:
            experiment.row = self._rows["experiments"][row["experiment_id"]] = row

    def _stamp(self, experiment: Experiment, found: FoundExperiment, runs: list[Member], whole: bool) -> None:
        stamp = NO_STAMP
        if found.listing and whole and len(runs) == len(experiment.members):
            stamp = stamp_columns(found.listing, experiment.members, {run.format for run in runs})
        if stamp["stamp"] != experiment.row.get("stamp"):
            experiment.row = self._rows["experiments"][experiment.row["experiment_id"]] = experiment.row | stamp

    def _has_successor(self, experiment: Experiment) -> bool:
        own = experiment.row
        same_place = (other.row for other in self._known.at(own["location"]))
        return any(
            row["placed_at"] > own["placed_at"]
            for row in same_place
            if base_name(row["name"]) == base_name(own["name"])
        )

    def _add_files(self, experiment: Experiment, found: FoundExperiment) -> bool:
        new = [file for file in found.files if (file.path, file.digest) not in experiment.files]
        experiment.files |= {(file.path, file.digest) for file in new}
        self._own_files(experiment.row["experiment_id"], new)
        return bool(new)

    def _own_files(self, owner: str, files: Sequence[File]) -> None:
        for file in files:
            row = {"owner": owner, "path": file.path, "role": file.role, "digest": file.digest, "size": file.size}
            self._rows["files"][owner, file.path] = row

    def _add_recorded_verdicts(self, experiment: Experiment, found: FoundExperiment) -> None:
        run_ids = {member.slot: run_id for run_id, member in experiment.members.items()}
        try:
            for verdict in found.recorded_verdicts():
                if run_id := run_ids.get(verdict.slot):
                    version = f"recorded:{verdict.definition}" if verdict.definition else "recorded"
                    origin = {"run_id": run_id, "judge_version": version, "recorded_by": found.runner}
                    self._rows["verdicts"][run_id, verdict.judge] = verdict._asdict() | origin
        except RejudgeError as error:
            found.notes.append(f"{error} The verdicts that it recorded were not imported.")

    def _add_measurements(self, experiment: Experiment, found: FoundExperiment) -> bool:
        """Those that are new, or that differ from the last of their name. Gives whether there are any."""
        id, home = experiment.row["experiment_id"], experiment.row["location"]
        stored = "SELECT run_id, target, name, value, data, reason FROM raw.measurements WHERE experiment_id = $id"
        last = {row[:3]: row[3:] for row in self._db.rows(f"{stored} ORDER BY recorded_at", id=id)}
        run_ids = {None: None} | {member.slot: run_id for run_id, member in experiment.members.items()}
        new = {}
        for one in (one for one in found.measurements if one.slot in run_ids):
            # What the experiment's own folder says of it needs no place.
            place = {"run_id": run_ids[one.slot], "target": None if one.target == home else one.target}
            if last.get(key := (*place.values(), one.name)) != one[3:]:
                new[id, *key] = one._asdict() | place | {"experiment_id": id}
        self._rows["measurements"] |= new
        return bool(new)


def _time(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC).replace(tzinfo=None)


def _absent(experiment: Experiment) -> set[Planned]:
    present = {member.labels[:3] for member in experiment.members.values()}
    return {planned for one in experiment.row["plan"] if (planned := Planned(**one)) not in present}


def _has_less(run: Member, member: Member) -> bool:
    """A manifest outlives the temporary folders of its traces and workspaces."""
    if not run.size and (member.size or not run.files):
        return True
    return run.digest == member.digest and member.files is not None and (run.files or frozenset()) < member.files


def _kept_labels(run: Member, member: Member, same_folder: bool) -> Labels:
    """Labels that a layout states correct the stored ones. A guess corrects only a guess, for a renamed file."""
    renamed = same_folder and not member.labelled and run.slot != member.slot
    if not (run.labelled or renamed) or (run.labels.trial is None and run.labels[:2] == member.labels[:2]):
        return member.labels
    return run.labels


def _numbered(arriving: list[tuple[Member, Labels]], experiment: Experiment) -> Iterator[tuple[Member, Labels]]:
    """A run with no trial of its own takes the next of its case and arm."""
    last: dict[tuple[str, str], int] = defaultdict(int)
    for labels in (*(member.labels for member in experiment.members.values()), *(labels for _, labels in arriving)):
        last[labels[:2]] = max(last[labels[:2]], labels.trial or 0)
    for run, labels in arriving:
        if labels.trial is None:
            last[labels[:2]] += 1
        yield run, labels._replace(trial=labels.trial or last[labels[:2]])
