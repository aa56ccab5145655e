"""Finding experiments and their runs under the paths that a user gives."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from rejudge.errors import RejudgeError
from rejudge.ingest.found import File, FoundExperiment, LeftOut, Measured
from rejudge.ingest.layouts import agentdocs, docs_builds, harbor, harness, plain, plugin_results, skill_workspace
from rejudge.ingest.layouts.pattern import Pattern
from rejudge.ingest.layouts.run_folder import TRACE_NAMES
from rejudge.ingest.layouts.tree import Tree, scan, storable
from rejudge.suites.agentdocs.builds import holds_builds

_KNOWN_LAYOUTS = (harness.claim, plugin_results.claim, skill_workspace.claim, harbor.claim)
"""Each gets a folder, and all the folders that the user gave, in which it may look for more of its files."""


class Finder:
    def __init__(self, store: str, stored_locations: Collection[str], layout: str | None) -> None:
        self._store = store
        self._stored_locations = stored_locations
        self._pattern = Pattern(layout) if layout else None
        self._singles: list[Tree | str] = []
        self._files: dict[str, Tree] = {}
        self._results: dict[str, Tree] = {}
        self._builds: list[str] = []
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
        if self._builds:
            self._add_builds()
        self._found += filter(None, (agentdocs.claim(tree, partial=True) for tree in self._results.values()))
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
        elif _is_run_folder(tree):
            self._singles.append(tree)
        else:
            self._add_plain(tree)

    def _add_plain(self, root: Tree) -> None:
        experiment = FoundExperiment(root.name, storable(root.location))
        others, builds = len(self._found), len(self._builds)
        pending = [("", root)]
        while pending:
            prefix, tree = pending.pop()
            plain.add_loose_files(experiment, self._without_agentdocs(tree), prefix)
            for name, child in reversed(tree.folders.items()):
                if known := self._claim(child):
                    self._found.insert(others, known)
                elif _is_run_folder(child):
                    plain.add_run_folder(experiment, child, prefix + name)
                elif storable(child.location) in self._stored_locations:
                    self._add_plain(child)
                else:
                    pending.append((f"{prefix}{name}/", child))
        experiment.runs.sort(key=lambda run: run.slot)
        experiment.leftovers = len(self._found) > others or len(self._builds) > builds
        self._found.append(experiment)

    def _without_agentdocs(self, tree: Tree) -> Tree:
        """AgentDocs' files share their folder with other experiments, so only they are claimed."""
        taken = {name for name, at in tree.files.items() if "summary" in name and holds_builds(Path(at))}
        self._builds += (tree.files[name] for name in taken)
        if results := agentdocs.claim(tree):
            self._found.append(results)
            taken.update(filter(agentdocs.is_own, (*tree.files, *tree.refused)))
        files, refused = ({key: one[key] for key in one if key not in taken} for one in (tree.files, tree.refused))
        return replace(tree, files=files, refused=refused)

    def _add_builds(self) -> None:
        """They are one experiment, so that every target is gated."""
        folders = [tree.location for tree in self._given]
        root = os.path.commonpath(
            [next((one for one in folders if at.startswith(f"{one}/")), os.path.dirname(at)) for at in self._builds]
        )
        name = storable(os.path.basename(root))
        name += "-builds" * any(one.runner and one.name == name for one in self._found)
        files = {storable(os.path.relpath(at, root)): at for at in self._builds}
        self._found.append(docs_builds.experiment_of(name, root, files))

    def _add_file(self, location: str) -> None:
        """A file brings its subagents, but not what lies beside it: that folder was not asked for."""
        name = os.path.basename(location)
        if known := plugin_results.claim_file(location, self._given):
            self._found.append(known)
            return
        if agentdocs.is_own(name):
            folder = os.path.dirname(location)
            self._results.setdefault(folder, Tree(folder)).files[storable(name)] = location
            return
        if holds_builds(Path(location), any_name=True):
            self._builds.append(location)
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


def _is_run_folder(tree: Tree) -> bool:
    """A stderr.log beside AgentDocs' results is its runner's."""
    return plain.is_run_folder(tree) and not any(map(agentdocs.is_own, tree.files))


def _place_of(file: str) -> str:
    folder, name = os.path.split(file)
    return folder if name in TRACE_NAMES else file


def merged(experiments: Sequence[FoundExperiment], name: str) -> FoundExperiment:
    """Everything found, as the one experiment that the user named."""
    if len(experiments) == 1:
        return replace(experiments[0], name=name, named=True, measurements=_measurements(experiments[0], ""))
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
        whole.measurements += _measurements(one, f"{prefix}/")
        recorded.append((prefix, one))
        whole.notes += one.notes
    return whole


def _measurements(part: FoundExperiment, prefix: str) -> list[Measured]:
    """A name may gather several folders, so what each says of itself is kept apart by its place."""
    return [
        one._replace(slot=prefix + one.slot) if one.slot else one._replace(target=part.location)
        for one in part.measurements
    ]
