"""Any tree, described by a pattern such as `{arm}/{case}-r{trial}.json`."""

import os
import re
from typing import Any

from rejudge.errors import RejudgeError, nearest
from rejudge.ingest.found import FoundExperiment, FoundRun, LeftOut
from rejudge.ingest.layouts.plain import holds_trace, loose_run, may_be_trace
from rejudge.ingest.layouts.run_folder import lost_its_trace, run_in
from rejudge.ingest.layouts.tree import Tree, storable
from rejudge.wording import count, some

_LABELS = {"experiment": "[^/]+", "case": "[^/]+", "arm": "[^/]+", "trial": "[0-9]{1,9}", "attempt": "[0-9]{1,9}"}
_WILDCARDS = {"**/": "(?:[^/]+/)*", "*": "[^/]*", "?": "[^/]"}
_TOKEN = re.compile(r"(\{[^{}/]*\}|\*\*/|\*|\?)")


class Pattern:
    def __init__(self, text: str) -> None:
        self.text = text.removeprefix("./")
        self._names: list[str] = []
        self._regex = re.compile("".join(map(self._translate, _TOKEN.split(self.text))))
        if "case" not in self._names:
            raise RejudgeError(f"--layout '{text}' has no {{case}}. Example: '{{arm}}/{{case}}-r{{trial}}.json'.")
        # A file name with no label in it means that the folder is the run's, with its output files.
        self._folder_per_run = "{" not in os.path.basename(self.text) and "*" not in os.path.basename(self.text)

    def _translate(self, token: str) -> str:
        if not token.startswith("{") or not token.endswith("}"):
            return _WILDCARDS.get(token) or re.escape(token)
        name = token[1:-1]
        if name not in _LABELS:
            if meant := nearest(name, [*_LABELS], cutoff=0.7):
                raise RejudgeError(f"--layout has {token}. Did you mean {{{meant}}}? Write * for a part to ignore.")
            return "[^/]+?"
        if name in self._names:
            return f"(?P={name})"
        self._names.append(name)
        return f"(?P<{name}>{_LABELS[name]})"

    def root_of(self, location: str) -> str:
        """The folder from which a single file's path would match."""
        for _ in self.text.split("/"):
            location = os.path.dirname(location)
        return location

    def claim(self, tree: Tree) -> list[FoundExperiment]:
        experiments: dict[str, FoundExperiment] = {}
        matched: list[tuple[FoundRun, dict[str, Any]]] = []
        unmatched: dict[str, str] = {}
        for prefix, folder in tree.walk():
            lost = [os.path.basename(self.text)] if self._folder_per_run and lost_its_trace(folder) else []
            for name in dict.fromkeys((*folder.files, *folder.refused, *lost)):
                if not (match := self._regex.fullmatch(prefix + name)):
                    if name in folder.files and may_be_trace(name):
                        unmatched[prefix + name] = folder.files[name]
                    continue
                experiment = self._experiment(experiments, tree, match)
                if run := self._run(experiment, folder, prefix, name):
                    experiment.runs.append(run)
                    matched.append((run, match.groupdict()))
        _label(matched)
        taken = {file.location for run, _ in matched for file in run.files}
        passed_over = [path for path, location in unmatched.items() if location not in taken and holds_trace(location)]
        if not experiments:
            seen = f"Paths there look like {some(passed_over or unmatched)}." if unmatched else "It holds no traces."
            raise RejudgeError(f"No runs found: nothing under {tree.location} matches '{self.text}'. {seen}")
        if passed_over:
            note = f"Passed over {count(len(passed_over), 'trace')} that --layout does not match: {some(passed_over)}."
            next(iter(experiments.values())).notes.append(note)
        unlisted = [one for one in tree.all_refused() if "listed" in one.cause]
        for experiment in experiments.values():
            experiment.left_out += unlisted
        return list(experiments.values())

    def _experiment(self, experiments: dict[str, FoundExperiment], tree: Tree, match: re.Match[str]) -> FoundExperiment:
        name, location = tree.name, storable(tree.location)
        if "experiment" in self._names:
            name, location = match["experiment"], f"{location}/{match.string[: match.end('experiment')]}"
        if name not in experiments:
            experiments[name] = FoundExperiment(name, location, named="experiment" in self._names)
        return experiments[name]

    def _run(self, experiment: FoundExperiment, folder: Tree, prefix: str, name: str) -> FoundRun | None:
        if self._folder_per_run:
            return run_in(
                folder, name if name in (*folder.files, *folder.refused) else None, prefix.rstrip("/"), "", experiment
            )
        if name in folder.refused:
            experiment.left_out.append(LeftOut(prefix + name, folder.refused[name]))
            return None
        return loose_run(prefix + name, folder.files[name])


def _label(matched: list[tuple[FoundRun, dict[str, Any]]]) -> None:
    """Trials and attempts count from 1, so paths that count from 0 are all moved up by one."""
    shift = {name: any(int(labels.get(name, 1)) == 0 for _, labels in matched) for name in ("trial", "attempt")}
    for run, labels in matched:
        run.case_id, run.arm = labels["case"], labels.get("arm")
        run.labelled = run.expected = True
        if "trial" in labels or "attempt" in labels:
            run.trial, run.one_run = int(labels.get("trial", 1)) + shift["trial"], True
        run.attempt = int(labels.get("attempt", 1)) + shift["attempt"]
