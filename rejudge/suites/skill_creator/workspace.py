"""One iteration of a workspace: [runs/]<eval>/<config>/[run-K/]. The suite's loader and ingest read it alike."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

from msgspec import Struct

from rejudge.errors import RejudgeError
from rejudge.suites.rubric.files import read_json
from rejudge.suites.skill_creator.expectations import Expectation, expectations_in

GRADING, TIMING, METADATA = "grading.json", "timing.json", "eval_metadata.json"
CANDIDATES = ("with_skill", "new_skill")
ITERATION = re.compile(r"iteration[-_]?\d+")
_CONFIGS = (*CANDIDATES, "without_skill", "old_skill")
_RUN = re.compile(r"run[-_]?(\d{1,6})")


class Folder(Protocol):
    @property
    def files(self) -> Mapping[str, str]: ...
    @property
    def folders(self) -> Mapping[str, Self]: ...


Listed = TypeVar("Listed", bound=Folder)


class Listing(Struct, dict=True):
    """A folder that is listed only when looked into. Like ingest, it follows no link out of `root`."""

    path: Path
    root: Path

    @cached_property
    def _entries(self) -> list[Path]:
        return sorted(self.path.iterdir()) if os.access(self.path, os.R_OK | os.X_OK) else []

    @cached_property
    def files(self) -> dict[str, str]:
        files = (one for one in self._entries if one.is_file())
        return {one.name: str(one) for one in files if not one.is_symlink() or one.resolve().is_relative_to(self.root)}

    @cached_property
    def folders(self) -> dict[str, "Listing"]:
        return {one.name: Listing(one, self.root) for one in self._entries if one.is_dir() and not one.is_symlink()}


class Run(Struct, Generic[Listed]):
    slot: str
    folder: Listed
    eval_folder: str
    arm: str
    trial: int
    metadata_files: list[str]
    case_id: str = ""
    metadata: dict[str, Any] = {}
    grading: dict[str, Any] = {}
    timing: dict[str, Any] = {}
    graded: list[Expectation] = []
    expectations: list[Expectation] = []
    """Those of its grading. Without one, those of its metadata, else of another run of its eval."""
    faults: dict[str, str] = {}
    """Why a file of it cannot be used, by name."""


def is_iteration(folder: Folder) -> bool:
    return any(GRADING in run.folder.files or (run.arm in _CONFIGS and _was_run(run.folder)) for run in _places(folder))


def runs_in(iteration: Listed) -> list[Run[Listed]]:
    places = list(_places(iteration))
    arms = {*_CONFIGS, *(run.arm for run in places if GRADING in run.folder.files)}
    runs = [run for run in places if run.arm in arms and _was_run(run.folder)]
    ids: dict[str, str] = {}
    for run in runs:
        _read(run)
        if (stated := run.metadata.get("eval_id", run.grading.get("eval_id"))) is not None:
            ids.setdefault(run.eval_folder, case_id_of(stated))
    for run in runs:
        numbered = re.match(r"eval[-_](\d+)(?![^-_])", run.eval_folder)
        ids.setdefault(run.eval_folder, case_id_of(numbered[1]) if numbered else run.eval_folder)
    uses = Counter(ids.values())
    graded = {run.eval_folder: run.graded for run in reversed(runs) if run.graded}
    for run in runs:
        run.case_id = ids[run.eval_folder] if uses[ids[run.eval_folder]] == 1 else run.eval_folder
        run.expectations = run.graded or run.expectations or graded.get(run.eval_folder, [])
    return runs


def case_id_of(eval_id: object) -> str:
    """By id, since that is all that evals.json and a workspace are sure to share."""
    return f"eval-{int(text)}" if (text := str(eval_id)).isdecimal() and len(text) < 19 else text


def _was_run(folder: Folder) -> bool:
    return "outputs" in folder.folders or GRADING in folder.files or TIMING in folder.files


def _places(iteration: Listed) -> Iterator[Run[Listed]]:
    evals = {name: one for name, one in iteration.folders.items() if name != "runs" and not ITERATION.fullmatch(name)}
    if "runs" in iteration.folders:
        evals |= {f"runs/{name}": one for name, one in iteration.folders["runs"].folders.items()}
    for path, eval in evals.items():
        for arm, config in eval.folders.items():
            if _RUN.fullmatch(arm):
                continue
            numbers = {name: int(match[1]) for name in config.folders if (match := _RUN.fullmatch(name))}
            names = sorted(numbers, key=numbers.__getitem__)
            own = [(f"/{name}", config.folders[name]) for name in names] or [("", config)]
            as_numbered = 0 < len(names) == len(set(numbers.values()) - {0})
            for index, (suffix, folder) in enumerate(own):
                metadata = [one.files[METADATA] for one in (folder, config, eval) if METADATA in one.files]
                trial = numbers[names[index]] if as_numbered else index + 1
                yield Run(f"{path}/{arm}{suffix}", folder, path.removeprefix("runs/"), arm, trial, metadata)


def _read(run: Run[Any]) -> None:
    def read(name: str, location: str | None) -> tuple[dict[str, Any], list[Expectation]]:
        try:
            written = read_json(Path(location)) if location else {}
            return written, expectations_in(written)
        except (RejudgeError, ValueError) as error:
            run.faults[name] = f"cannot be used ({str(error).removeprefix(f'{location}:').strip(' .')})"
            return {}, []

    run.metadata, run.expectations = read(METADATA, next(iter(run.metadata_files), None))
    run.grading, run.graded = read(GRADING, run.folder.files.get(GRADING))
    run.timing, _ = read(TIMING, run.folder.files.get(TIMING))
    if GRADING in run.folder.files and not run.graded:
        run.faults.setdefault(GRADING, "lists no `expectations`")
