"""Whether a folder is an experiment that the store already has, and which of its runs are which."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from msgspec import Struct

from rejudge.ingest.found import FoundExperiment, FoundRun
from rejudge.ingest.sources import extends, file_chunks


class Labels(NamedTuple):
    case_id: str
    arm: str
    trial: int | None
    attempt: int


class Member(Struct):
    """A run in an experiment: a stored one, or one just found (which has `found` and as yet no id)."""

    run_id: str
    slot: str
    labels: Labels
    content_id: str
    digest: str
    size: int
    part: int
    session_id: str | None
    distinctive: bool
    """Whether no other execution could have left the same trace. Many leave an empty one, or print `ok`."""
    record: str | None
    files: frozenset[tuple[str, str]] | None = None
    """Path and digest of its other files. For a stored run, loaded only where needed."""
    labelled: bool = False
    found: FoundRun | None = None
    format: str = ""
    rewritten: bool = False
    """Its agent writes the trace anew as it goes on."""
    facts: dict[str, Any] = {}


class Experiment(Struct):
    row: dict[str, Any]
    recorded_at: datetime
    members: dict[str, Member] = {}
    superseded: set[tuple[str, int]] = set()
    """Digest and part of traces that have since grown."""
    files: set[tuple[str, str]] = set()


class Match(Struct):
    experiment: Experiment
    pairs: list[tuple[Member, Member]]
    """Each found run with the stored run of the same execution."""
    new: list[Member]
    outgrown: int
    """Found runs that are earlier, shorter copies of stored ones."""


def base_name(name: str) -> str:
    stem, _, number = name.rpartition("@")
    return stem if stem and number.isdigit() else name


class Known:
    """Experiments, indexed so that a folder is compared only with those that it could be."""

    def __init__(self, experiments: Iterable[Experiment]) -> None:
        self._by_mark: dict[str | None, dict[str, Experiment]] = defaultdict(dict)
        self._order: dict[str, int] = {}
        for experiment in experiments:
            self.add(experiment, experiment.members.values())

    def add(self, experiment: Experiment, members: Iterable[Member]) -> None:
        """Again whenever it gains members."""
        row = experiment.row
        self._order.setdefault(row["experiment_id"], len(self._order))
        own = (row["location"], row["identity"], row["name"], base_name(row["name"]))
        for mark in filter(None, (*own, *marks_of(members), *(digest for digest, _ in experiment.superseded))):
            self._by_mark[mark][row["experiment_id"]] = experiment

    def like(self, found: FoundExperiment, runs: Iterable[Member]) -> list[Experiment]:
        marks = {found.location, found.identity, found.name if found.named else None, *marks_of(runs)}
        near = {id: one for mark in marks for id, one in self._by_mark.get(mark, {}).items()}
        return [near[id] for id in sorted(near, key=self._order.__getitem__)]

    def at(self, location: str) -> list[Experiment]:
        return [one for one in self._by_mark[location].values() if one.row["location"] == location]


def marks_of(runs: Iterable[Member]) -> set[str]:
    """Two runs of one execution share at least one."""
    return {mark for run in runs for mark in (run.digest, run.session_id) if mark}


def best_match(found: FoundExperiment, runs: Sequence[Member], stored: Iterable[Experiment]) -> Match | None:
    if found.identity is not None and not found.named:
        return next((_pair_by_place(runs, one) for one in stored if one.row["identity"] == found.identity), None)
    if found.named:
        stored = [one for one in stored if found.name in (one.row["name"], base_name(one.row["name"]))]
    matches = [match for one in stored if _is_same(found, match := _pair_up(runs, one))]

    def closeness(match: Match) -> tuple[int, bool, bool, datetime]:
        experiment = match.experiment
        whole = len(match.pairs) == len(experiment.members)
        return len(match.pairs), experiment.row["location"] == found.location, whole, experiment.recorded_at

    return max(matches, key=closeness, default=None)


def _pair_by_place(runs: Sequence[Member], experiment: Experiment) -> Match:
    by_slot = {member.slot: member for member in experiment.members.values()}
    pairs = [(run, by_slot[run.slot]) for run in runs if run.slot in by_slot]
    return Match(experiment, pairs, [run for run in runs if run.slot not in by_slot], 0)


def _pair_up(runs: Sequence[Member], experiment: Experiment) -> Match:
    free = dict(experiment.members)
    by_slot: dict[str, list[Member]] = {}
    by_content: dict[tuple[str, int] | str, list[Member]] = {}
    for member in free.values():
        by_slot.setdefault(member.slot, []).append(member)
        if member.distinctive:
            by_content.setdefault(member.session_id or (member.digest, member.part), []).append(member)
    pairs: list[tuple[Member, Member]] = []

    def take(run: Member, candidates: Iterable[Member]) -> bool:
        member = next((one for one in candidates if one.run_id in free and _same_execution(run, one)), None)
        if member:
            pairs.append((run, free.pop(member.run_id)))
        return member is not None

    # By place first, so that of two byte-identical trials each keeps its own number.
    moved = [run for run in runs if not take(run, by_slot.get(run.slot, ()))]
    rest = [run for run in moved if not take(run, by_content.get(run.session_id or (run.digest, run.part), ()))]
    new = [run for run in rest if (run.digest, run.part) not in experiment.superseded]
    return Match(experiment, pairs, new, len(rest) - len(new))


def _same_execution(run: Member, member: Member) -> bool:
    if run.digest != member.digest:
        return _grew(run, member)
    if run.part != member.part:
        return False
    # Where the trace says nothing, only the other files can tell one execution from the next.
    return run.distinctive or run.content_id == member.content_id or _extends(run, member) or _extends(member, run)


def _extends(larger: Member, smaller: Member) -> bool:
    return bool(smaller.files) and holds_all_of(larger, smaller) and larger.record == smaller.record


def holds_all_of(larger: Member, smaller: Member) -> bool:
    if larger.files is None or smaller.files is None:
        return False
    return smaller.files <= larger.files and smaller.record in (None, larger.record)


def _grew(run: Member, member: Member) -> bool:
    if not (run.found and run.found.trace and run.session_id and run.session_id == member.session_id):
        return False
    if run.rewritten:
        return run.slot == member.slot and run.size > member.size
    return member.size < run.size and extends(file_chunks(run.found.trace.location, True), member.size, member.digest)


def _is_same(found: FoundExperiment, match: Match) -> bool:
    same_place = match.experiment.row["location"] == found.location
    if _has_replaced_trace(match, same_place):
        return False
    if found.named:
        return True
    shares_a_run = match.outgrown > 0 or any(run.distinctive for run, _ in match.pairs)
    has_every_stored = len(match.pairs) + match.outgrown >= len(match.experiment.members)
    if same_place:
        return shares_a_run or has_every_stored
    # A subfolder of a plain folder is an experiment too, in which the cases lose its name from theirs.
    if not (found.partial or has_every_stored) and any(_guessed_otherwise(*pair) for pair in match.pairs):
        return False
    if not match.new:
        return shares_a_run or (has_every_stored and bool(match.pairs))
    # Elsewhere, and with runs of its own: a moved folder only if it still has all that it had, in the same places.
    return shares_a_run and has_every_stored and all(run.slot == member.slot for run, member in match.pairs)


def _guessed_otherwise(run: Member, member: Member) -> bool:
    return not member.labelled and member.labels.case_id.endswith(f"/{run.labels.case_id}")


def _has_replaced_trace(match: Match, same_place: bool) -> bool:
    paired = {member.run_id for _, member in match.pairs}
    gone = [member for member in match.experiment.members.values() if member.run_id not in paired]
    slots, labels = {member.slot: member for member in gone}, {member.labels for member in gone}
    for run in match.new:
        before = slots.get(run.slot)
        if run.labels in labels or (before and (same_place or not run.labelled or run.labels[:2] == before.labels[:2])):
            return True
    return False
