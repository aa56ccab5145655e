"""What a layout finds on the disk, before anything is stored."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self

from msgspec import Struct

DEFAULT_ARM = "default"


class File(Struct):
    path: str
    """From the folder of its run or experiment."""
    location: str
    role: str = "output"
    """trace, subagent, step, input, record (the runner's own files) or output (what the agent made)."""
    size: int = 0
    digest: str = ""
    modified: float = 0.0


class FoundRun(Struct):
    slot: str
    """Its place within the experiment's folder."""
    source_path: str
    trace: File | None
    case_id: str
    files: list[File] = []
    arm: str | None = None
    trial: int | None = None
    attempt: int = 1
    labelled: bool = False
    """Whether a layout gave the labels. Otherwise they are a guess from the path."""
    expected: bool = False
    """Whether its place says that it is a run. If so, an empty trace is a failed run rather than no run."""
    asked_for: bool = False
    """Whether the user named this very file."""
    one_run: bool = False
    may_be_text: bool = False
    format: str | None = None
    stated: dict[str, Any] = {}
    """Columns of the `runs` table that the runner's own records fill."""


class Planned(NamedTuple):
    case_id: str
    arm: str = DEFAULT_ARM
    trial: int = 1


class LeftOut(NamedTuple):
    path: str
    cause: str


class RecordedVerdict(NamedTuple):
    slot: str
    """Of its run."""
    judge: str
    status: str
    value: float | None
    data: str | None
    reason: str | None
    definition: str | None = None
    """The hash of the judge's definition, if the result has it. It is matched with a judge's `recorded_as`."""

    @classmethod
    def of(cls, slot: str, judge: str, passed: bool, reason: str | None, definition: str | None) -> Self:
        return cls(slot, judge, "pass" if passed else "fail", float(passed), None, reason, definition)


class Measured(NamedTuple):
    slot: str | None
    """Of its run, unless it is about the whole experiment."""
    target: str | None
    name: str
    value: float | None
    data: str | None
    reason: str | None
    """Why it has neither `value` nor `data`."""

    @classmethod
    def of(cls, slot: str | None, target: str | None, name: str, found: Any, reason: str | None) -> Self:
        if found is None or isinstance(found, int | float):
            return cls(slot, target, name, None if found is None else float(found), None, reason)
        return cls(slot, target, name, None, json.dumps(found), reason)


class FoundExperiment(Struct):
    name: str
    location: str
    runs: list[FoundRun] = []
    files: list[File] = []
    plan: list[Planned] = []
    """The runs that its manifest promises."""
    left_out: list[LeftOut] = []
    """What may have been a run, or part of one, and could not be read. It keeps the gate from passing."""
    notes: list[str] = []
    partial: bool = False
    """Only some files of its folder were asked for."""
    leftovers: bool = False
    """It is what remained of a folder that holds other experiments."""
    named: bool = False
    runner: str | None = None
    """The tool whose folder this is, if its layout was recognised."""
    claimed: list[str] = []
    """Folders elsewhere that hold its files, and so are no runs of their own."""
    identity: str | None = None
    """What its manifest says of it that no other experiment's would. With one, its traces may come and go."""
    threshold: float | None = None
    """The score that the runner required of each case."""
    tested: Mapping[str, str] = {}
    """The hash of each skill, plugin and doc that the runs tested, by its path."""
    recorded_verdicts: Callable[[], Iterable[RecordedVerdict]] = tuple
    """Called only when a run or a file of the experiment is new."""
    measurements: list[Measured] = []
    listing: str | None = None
    """A hash of the state of its files, for as long as it is known to give the same runs and no warning."""
