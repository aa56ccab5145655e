"""What an agent did to its workspace, and which of the files there are stored with its run."""

import re
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rejudge.agents.copies import Stamps
from rejudge.agents.listing import Listing, content_of, without
from rejudge.ingest.layouts.tree import NEVER_RUNS
from rejudge.runner.arms import entries_of
from rejudge.schemas.work import Work
from rejudge.suites.repository import text_of

MODIFIED = "_modified/"
_NUMBERED = re.compile(r"[A-Za-z]+-\d+")


@dataclass(frozen=True)
class Changes:
    present: list[str]
    created: list[str]
    edited: list[str]
    deleted: list[str]


def changes(workspace: Path, before: Stamps, after: Stamps, original: Path, seeds: Listing) -> Changes:
    """A file that was only touched, or put back as it was, has not changed."""

    def is_as_given(path: str) -> bool:
        try:
            return content_of(seeds.get(path, f"{original}/{path}")) == (workspace / path).read_bytes()
        except OSError:
            return False

    present = _files(after)
    edited = [path for path in present if before.get(path, after[path]) != after[path] and not is_as_given(path)]
    gone = {path: stamp for path, stamp in before.items() if after.get(path, (0,))[0] != stamp[0]}
    deleted = sorted(set(_files(gone)).difference(present))
    return Changes(present, [path for path in present if path not in before], edited, deleted)


def kept(work: Work, changed: Changes, original: Path) -> dict[str, str]:
    """Paths in the workspace, by the path under which each is stored."""
    if work.keeps == "workspace":
        return {path: path for path in changed.present}
    # What a build leaves behind is no part of the work.
    made = without(dict.fromkeys(changed.created), text_of(original / ".gitignore").splitlines())
    made |= dict.fromkeys(changed.edited)
    folders = tuple(f"{folder}/" for folder in work.outputs)
    outputs = {path: path for path in changed.present if f"{path}/".startswith(folders)} if folders else {}
    prefix = "" if "." in work.outputs else MODIFIED
    return outputs | {prefix + path: path for path in made if path not in outputs}


def share_out(work: Work, stored: Iterable[str]) -> dict[str, list[str]]:
    """The files of a batch, by case. Those that are no one case's go to all."""
    owners = [case for case, task in work.tasks.items() for _ in entries_of(task)]
    shares: dict[str, list[str]] = {case: [] for case in work.tasks}
    owned: dict[str, str] = {}
    paths = sorted(stored)
    for folder, pattern in work.outputs.items():
        prefix = "" if folder == "." else f"{folder}/"
        names = {path: path.removeprefix(prefix).split("/")[0] for path in paths if path.startswith(prefix)}
        owned |= _by_position(names, owners) if pattern is None else _by_pattern(names, owners, pattern)
    for path in paths:
        for case in [owned[path]] if path in owned else shares:
            shares[case].append(path)
    return shares


def _by_pattern(names: Mapping[str, str], owners: list[str], pattern: str) -> dict[str, str]:
    starts = {pattern.format(n=number): case for number, case in enumerate(owners, 1) if pattern != "*"}
    return {
        path: case
        for path, name in names.items()
        for start, case in starts.items()
        if re.match(rf"{re.escape(start)}(?!(?<=\d)\d)", name)
    }


def _by_position(names: Mapping[str, str], owners: list[str]) -> dict[str, str]:
    """By the number in a name such as RFE-002-review.md, else by the order of the names."""
    numbers = {
        path: int(named[0].rpartition("-")[2]) for path, name in names.items() if (named := _NUMBERED.match(name))
    }
    if numbers and all(1 <= number <= len(owners) for number in numbers.values()):
        return {path: owners[number - 1] for path, number in numbers.items()}
    keys: Mapping[str, int | str] = numbers or names
    by_key = dict(zip(sorted(set(keys.values())), owners, strict=False))
    return {path: by_key[key] for path, key in keys.items() if key in by_key}


def _files(stamps: Stamps) -> list[str]:
    regular = (path for path, stamp in stamps.items() if stat.S_ISREG(stamp[0]))
    return sorted(path for path in regular if NEVER_RUNS.isdisjoint(path.split("/")))
