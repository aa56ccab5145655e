"""A folder of traces in no known layout. Each trace's path is its case."""

import os

from rejudge.ingest.found import File, FoundExperiment, FoundRun, LeftOut
from rejudge.ingest.layouts.run_folder import TRACE_NAMES, lost_its_trace, role_of, run_in, trace_name
from rejudge.ingest.layouts.tree import Tree, storable
from rejudge.ingest.readers import recognise
from rejudge.ingest.sources import ARCHIVE, UnreadableError, file_chunks, unpacked_name

LINE_SUFFIXES = (".jsonl", ".ndjson")
_TRACE_SUFFIXES = (*LINE_SUFFIXES, ".json", ".log", ".txt", ".eval", ".traj")


def may_be_trace(name: str) -> bool:
    return unpacked_name(name.lower()).endswith(_TRACE_SUFFIXES)


def holds_trace(location: str) -> bool:
    try:
        reader = recognise(next(file_chunks(location, True), b""))
    except (OSError, UnreadableError):
        return False
    # A list of messages may as well be a dataset that the agent wrote.
    return reader is not None and reader.format != "messages"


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
    for name, location in tree.files.items():
        if (unpacked := unpacked_name(name)) != name and unpacked in tree.files:
            experiment.notes.append(f"Passed over {storable(location)}, since {unpacked} lies beside it.")
        elif may_be_trace(name):
            experiment.runs.append(loose_run(prefix + name, location))
        elif archive := ARCHIVE.search(name):
            # Beside traces it may be a backup of them, and its runs would then count twice.
            cause = "is an archive: give it as a path of its own"
            if name.lower()[: archive.start()].endswith(LINE_SUFFIXES):
                experiment.left_out.append(LeftOut(prefix + name, cause))
            else:
                experiment.notes.append(f"{storable(location)} {cause}, if it holds runs.")


def loose_run(slot: str, location: str) -> FoundRun:
    folder, name = os.path.split(slot)
    named = name in TRACE_NAMES
    case_id = folder if named and folder else os.path.splitext(unpacked_name(slot))[0]
    return FoundRun(slot, storable(location), File(name, location, "trace"), case_id, expected=named)
