"""A folder of traces in no known layout. Each trace's path is its case."""

import os
from pathlib import Path

from rejudge.ingest.found import File, FoundExperiment, FoundRun, LeftOut
from rejudge.ingest.layouts.run_folder import TRACE_NAMES, lost_its_trace, role_of, run_in, trace_name
from rejudge.ingest.layouts.tree import Tree, storable
from rejudge.ingest.readers import recognise

LINE_SUFFIXES = (".jsonl", ".ndjson")
_TRACE_SUFFIXES = (*LINE_SUFFIXES, ".json", ".log", ".txt", ".eval", ".traj")
_PACKED = (".gz", ".zst", ".bz2", ".xz", ".zip")
_HEAD_BYTES = 1 << 20


def may_be_trace(name: str) -> bool:
    return name.lower().endswith(_TRACE_SUFFIXES)


def holds_trace(location: str) -> bool:
    try:
        with Path(location).open("rb") as file:
            return recognise(file.read(_HEAD_BYTES)) is not None
    except OSError:
        return False


def is_run_folder(tree: Tree) -> bool:
    """Whether the files beside a trace are that run's outputs, rather than more runs."""
    if trace_name(tree) is None:
        return lost_its_trace(tree) and not any(may_be_trace(p) and holds_trace(at) for p, at in tree.all_files())
    for path, location in tree.all_files():
        if role_of(path) == "output" and not path.startswith(("output/", "_modified/")):
            name = os.path.basename(path)
            if (name in TRACE_NAMES or (name == path and name.lower().endswith(LINE_SUFFIXES))) and holds_trace(
                location
            ):
                return False
    return True


def add_run_folder(experiment: FoundExperiment, tree: Tree, slot: str) -> None:
    if run := run_in(tree, trace_name(tree), slot, slot, experiment):
        experiment.runs.append(run)


def add_loose_files(experiment: FoundExperiment, tree: Tree, prefix: str) -> None:
    for name, cause in tree.refused.items():
        if may_be_trace(name) or not os.path.splitext(name)[1] or os.path.isdir(f"{tree.location}/{name}"):
            experiment.left_out.append(LeftOut(os.path.normpath(prefix + name), cause))
    for name in tree.files:
        stem, suffix = os.path.splitext(name.lower())
        if suffix in _PACKED and stem.endswith(LINE_SUFFIXES):
            experiment.left_out.append(LeftOut(prefix + name, "is compressed: unpack it"))
    experiment.runs += [
        loose_run(prefix + name, location) for name, location in tree.files.items() if may_be_trace(name)
    ]


def loose_run(slot: str, location: str) -> FoundRun:
    folder, name = os.path.split(slot)
    named = name in TRACE_NAMES
    case_id = folder if named and folder else os.path.splitext(slot)[0]
    return FoundRun(slot, storable(location), File(name, location, "trace"), case_id, expected=named)
