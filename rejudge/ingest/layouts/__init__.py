"""Finding experiments and their runs under the paths that a user gives."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace

from rejudge.errors import RejudgeError
from rejudge.ingest.found import File, FoundExperiment, LeftOut
from rejudge.ingest.layouts import harness, plain, plugin_results, skill_workspace
from rejudge.ingest.layouts.pattern import Pattern
from rejudge.ingest.layouts.run_folder import TRACE_NAMES
from rejudge.ingest.layouts.tree import Tree, scan, storable

_KNOWN_LAYOUTS = (harness.claim, plugin_results.claim, skill_workspace.claim)
"""Each gets a folder, and all the folders that the user gave, in which it may look for more of its files."""


class Finder:
    def __init__(self, store: str, stored_locations: Collection[str], layout: str | None) -> None:
        self._store = store
        self._stored_locations = stored_locations
        self._pattern = Pattern(layout) if layout else None
        self._siblings: dict[str, FoundExperiment] = {}
        self._files: dict[str, Tree] = {}
        self._given: list[Tree] = []
        self._found: list[FoundExperiment] = []

    def find(self, paths: Sequence[str | os.PathLike[str]]) -> list[FoundExperiment]:
        for path in paths:
            if not os.path.exists(path):
                raise RejudgeError(f"No runs found: {os.fspath(path)} does not exist.")
        locations = list(dict.fromkeys(map(os.path.realpath, paths)))
        self._given = [scan(location, self._store) for location in locations if os.path.isdir(location)]
        for tree in self._given:
            self._add_folder(tree)
        for location in locations:
            if not os.path.isdir(location):
                self._add_file(location)
        if claimed := tuple(f"{storable(location)}/" for one in self._found for location in one.claimed):
            for one in self._found:
                if one.runner is None:
                    one.runs = [run for run in one.runs if not run.source_path.startswith(claimed)]
                    one.left_out = [it for it in one.left_out if not f"{one.location}/{it.path}".startswith(claimed)]
        if self._pattern:
            self._found += [replace(one, partial=True) for t in self._files.values() for one in self._pattern.claim(t)]
        return self._found

    def _claim(self, tree: Tree) -> FoundExperiment | None:
        return next(filter(None, (claim(tree, self._given) for claim in _KNOWN_LAYOUTS)), None)

    def _add_folder(self, tree: Tree) -> None:
        if self._pattern:
            self._found += self._pattern.claim(tree)
        elif known := self._claim(tree):
            self._found.append(known)
        elif plain.is_run_folder(tree):
            plain.add_run_folder(self._among(os.path.dirname(tree.location), tree.name), tree, tree.name)
        else:
            self._add_plain(tree)

    def _add_plain(self, root: Tree) -> None:
        experiment = FoundExperiment(root.name, storable(root.location))
        others = len(self._found)
        pending = [("", root)]
        while pending:
            prefix, tree = pending.pop()
            plain.add_loose_files(experiment, tree, prefix)
            for name, child in reversed(tree.folders.items()):
                if known := self._claim(child):
                    self._found.insert(others, known)
                elif plain.is_run_folder(child):
                    plain.add_run_folder(experiment, child, prefix + name)
                elif storable(child.location) in self._stored_locations:
                    self._add_plain(child)
                else:
                    pending.append((f"{prefix}{name}/", child))
        experiment.runs.sort(key=lambda run: run.slot)
        experiment.leftovers = len(self._found) > others
        self._found.append(experiment)

    def _add_file(self, location: str) -> None:
        """A file brings its subagents, but not what lies beside it: that folder was not asked for."""
        folder, name = os.path.split(location)
        if known := plugin_results.claim_file(location, self._given):
            self._found.append(known)
            return
        if self._pattern:
            root = self._pattern.root_of(location)
            tree = self._files.setdefault(root, Tree(root))
            for part in os.path.relpath(location, root).split(os.sep)[:-1]:
                tree = tree.folders.setdefault(storable(part), Tree(os.path.join(tree.location, part)))
            tree.files[storable(name)] = location
            return
        root = os.path.dirname(folder) if name in TRACE_NAMES else folder
        run = plain.loose_run(storable(os.path.relpath(location, root)), location)
        run.asked_for = True
        experiment = self._among(root, run.case_id)
        if not os.path.isfile(location):
            experiment.left_out.append(LeftOut(run.slot, "is not a regular file"))
            return
        subagents = os.path.join(folder, "subagents")
        if name in TRACE_NAMES:
            run.slot = run.case_id
            if os.path.isdir(subagents) and not os.path.islink(subagents):
                listed = scan(subagents, self._store).all_files()
                run.files = [File(f"subagents/{path}", place, "subagent") for path, place in listed]
        experiment.runs.append(run)

    def _among(self, folder: str, own_name: str) -> FoundExperiment:
        """Runs given one by one from the same folder, as by a shell's wildcard, are one experiment."""
        if experiment := self._siblings.get(folder):
            experiment.name = storable(os.path.basename(folder))
        else:
            experiment = self._siblings[folder] = FoundExperiment(own_name, storable(folder), partial=True)
            self._found.append(experiment)
        return experiment


def merged(experiments: Sequence[FoundExperiment], name: str) -> FoundExperiment:
    """Everything found, as the one experiment that the user named."""
    if len(experiments) == 1:
        return replace(experiments[0], name=name, named=True)
    root = os.path.commonpath([one.location for one in experiments])
    whole = FoundExperiment(name, root, named=True, partial=any(one.partial for one in experiments))
    whole.runner = next((one.runner for one in experiments if one.runner), None)
    recorded: list[tuple[str, FoundExperiment]] = []
    whole.recorded_verdicts = lambda: (
        verdict._replace(slot=f"{prefix}/{verdict.slot}")
        for prefix, one in recorded
        for verdict in one.recorded_verdicts()
    )
    for one in experiments:
        prefix = os.path.relpath(one.location, root)
        whole.runs += [replace(run, slot=f"{prefix}/{run.slot}") for run in one.runs]
        whole.files += [replace(file, path=f"{prefix}/{file.path}") for file in one.files]
        whole.left_out += [LeftOut(f"{prefix}/{path}", cause) for path, cause in one.left_out]
        whole.plan += one.plan
        recorded.append((prefix, one))
        whole.notes += one.notes
    return whole
