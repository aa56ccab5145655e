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
        self._singles: list[Tree | str] = []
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
        if self._singles:
            self._add_singles()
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
            self._singles.append(tree)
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
        name = os.path.basename(location)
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
        self._singles.append(location)

    def _add_singles(self) -> None:
        """Runs given one by one, as by a shell's wildcard, are one experiment, so that all of them are gated."""
        places = [one.location if isinstance(one, Tree) else _place_of(one) for one in self._singles]
        root = os.path.commonpath([os.path.dirname(place) for place in places])
        named_after = places[0] if len(places) == 1 and os.path.isdir(places[0]) else root
        experiment = FoundExperiment(storable(os.path.basename(named_after)) or "runs", storable(root), partial=True)
        for one, place in zip(self._singles, places, strict=True):
            slot = storable(os.path.relpath(place, root))
            if isinstance(one, Tree):
                plain.add_run_folder(experiment, one, slot)
            elif not os.path.isfile(one):
                experiment.left_out.append(LeftOut(slot, "is not a regular file"))
            else:
                run = plain.loose_run(storable(os.path.relpath(one, root)), one)
                run.slot, run.asked_for = slot, True
                if os.path.isdir(subagents := f"{place}/subagents") and not os.path.islink(subagents):
                    listed = scan(subagents, self._store).all_files()
                    run.files = [File(f"subagents/{path}", at, "subagent") for path, at in listed]
                experiment.runs.append(run)
        self._found.append(experiment)


def _place_of(file: str) -> str:
    folder, name = os.path.split(file)
    return folder if name in TRACE_NAMES else file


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
