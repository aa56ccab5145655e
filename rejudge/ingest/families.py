"""Files that are not one run each: parts of one run, copies of another's history, and whole experiments."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from rejudge.ingest.found import File, FoundExperiment, Planned
from rejudge.ingest.layouts.tree import scan, storable
from rejudge.ingest.readers import Kin, reader_named
from rejudge.ingest.survey import SurveyedRun, job_of, trace_in

Surveyed = tuple[FoundExperiment, list[SurveyedRun]]
_JSON = (".jsonl", ".json")


class _Relative(Struct, eq=False):
    run: SurveyedRun
    file: File
    kin: Kin
    parent: "_Relative | None" = None
    parts: list[File] = []
    copied_until: str | None = None

    @property
    def is_loose(self) -> bool:
        """What a layout takes for a run stays one, and whole."""
        return not self.run.found.expected

    @property
    def root(self) -> "_Relative":
        relative = self
        while relative.parent:
            relative = relative.parent
        return relative


def bring_subagents(found: Sequence[FoundExperiment], store: str) -> None:
    """Claude Code keeps those of `ID.jsonl` under `ID/subagents/`, whichever was asked for. So does an export."""
    taken = {file.location for one in found for run in one.runs for file in run.files}
    brought: set[str] = set()

    def is_part(location: str) -> bool:
        """A long output of a tool, kept under `ID/tool-results/`, may be some other trace that the agent printed."""
        session, kept_output, _ = location.partition("/tool-results/")
        return location in brought or bool(kept_output and os.path.isfile(f"{session}.jsonl"))

    for run in (run for one in found for run in one.runs if run.trace and run.trace.path.endswith(_JSON)):
        session = os.path.splitext(run.trace.location)[0] if run.trace else ""
        if os.path.isdir(folder := f"{session}/subagents") and os.path.realpath(folder) == folder:
            listed = [(path, at) for path, at in scan(folder, store).all_files() if at not in taken]
            run.files += [File(f"subagents/{path}", at, "subagent") for path, at in listed]
            brought.update(at for _, at in listed)
    for one in found:
        one.runs = [run for run in one.runs if not (run.trace and is_part(run.trace.location))]


def regrouped(experiment: FoundExperiment, runs: list[SurveyedRun]) -> Iterator[Surveyed]:
    """The experiment with its runs as they really are, after any experiments that were files in it."""
    plain, relatives = [], []
    for run in runs:
        reader, file = reader_named(run.trace.format), run.found.trace
        if reader is None or reader.kin is None or file is None or not file.size:
            plain.append(run)
        elif kin := reader.kin(trace_in(file), storable(file.location)):
            relatives.append(_Relative(run, file, kin))
        elif run.found.expected:
            plain.append(run)
    _find_parents(relatives)
    _find_copies([one for one in relatives if one.is_loose and one.kin.history])
    for one in relatives:
        if one.parent:
            one.root.parts += [one.file, *one.run.found.files]
    for one in relatives:
        if one.kin.plan is not None and one.is_loose and not experiment.named:
            experiment.leftovers = True
            yield _as_experiment(one)
        elif one.parent is None:
            plain.append(_with_parts(one))
            experiment.plan += [Planned(case, trial=trial) for case, trial in (one.is_loose and one.kin.plan) or ()]
    order = {id(run.found): index for index, run in enumerate(runs)}
    yield experiment, sorted(plain, key=lambda run: order[id(run.found)])


def _find_parents(relatives: list[_Relative]) -> None:
    named: dict[str, list[_Relative]] = defaultdict(list)
    claimed: dict[str, list[_Relative]] = defaultdict(list)
    for one in relatives:
        for index, names in ((named, one.kin.names), (claimed, one.kin.children)):
            for name in names:
                index[name].append(one)
    for child in (one for one in relatives if one.is_loose):
        candidates = [one for name in child.kin.parents for one in named[name]]
        candidates += (one for name in child.kin.names for one in claimed[name])
        child.parent = max(
            (one for one in candidates if one.root is not child),
            key=lambda one: (len(os.path.commonpath([one.file.location, child.file.location])), one.file.size),
            default=None,
        )


def _find_copies(relatives: list[_Relative]) -> None:
    """Of files that share records, the one that went on first is the original. Identical files both count."""
    seen: dict[tuple[str, str], str] = {}
    for one in sorted(relatives, key=lambda one: (one.kin.began, one.kin.history, one.file.size)):
        for record in one.kin.history:
            if seen.get(record, one.file.digest) == one.file.digest:
                break
            one.copied_until = record[1]
        for record in one.kin.history:
            seen.setdefault(record, one.file.digest)


def _with_parts(head: _Relative) -> SurveyedRun:
    if not (head.parts or head.copied_until):
        return head.run
    found, job = head.run.found, head.run.trace
    for part in head.parts:
        path = f"subagents/{os.path.basename(part.path)}"
        if any(file.path == path for file in found.files):
            path = f"subagents/{part.digest[:12]}/{os.path.basename(part.path)}"
        found.files.append(replace(part, path=path, role="subagent"))
    files = [head.file, *(file for file in found.files if file.role == "subagent")]
    return head.run._replace(trace=job_of(job.format, job.one_run, files, head.copied_until))


def _as_experiment(log: _Relative) -> Surveyed:
    found = log.run.found
    found.slot = os.path.basename(found.slot)
    experiment = FoundExperiment(os.path.splitext(found.slot)[0], found.source_path, [found], leftovers=True)
    experiment.plan = [Planned(case, trial=trial) for case, trial in log.kin.plan or ()]
    return experiment, [log.run]
