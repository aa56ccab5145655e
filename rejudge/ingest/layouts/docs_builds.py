"""AgentDocs' summaries of docs builds. Each build is a run with no trace, so that it can be gated and labelled."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from rejudge.ingest.found import File, FoundExperiment, FoundRun, LeftOut, Measured, RecordedVerdict
from rejudge.ingest.layouts.tree import storable
from rejudge.schemas.measures import BUILD_COLUMNS, JUDGMENTS
from rejudge.suites.agentdocs import names
from rejudge.suites.agentdocs.builds import Build, read_builds


def experiment_of(name: str, location: str, files: Mapping[str, str]) -> FoundExperiment:
    """`files` are by their paths from `location`. A table's row counts only for a target that has no summary.json."""
    experiment = FoundExperiment(name, storable(location), runner=names.RUNNER)
    verdicts: list[RecordedVerdict] = []
    experiment.recorded_verdicts = lambda: verdicts
    seen: set[str] = set()
    for path in sorted(files, key=lambda path: (path.endswith(".csv"), -path.count("/"), path)):
        is_table, file = path.endswith(".csv"), File(path, files[path], "record")
        try:
            builds = {build.target: build for build in read_builds(Path(file.location))}
        except ValueError as error:
            experiment.left_out.append(LeftOut(path, str(error)))
            continue
        experiment.files += [file] * is_table
        for build in (one for one in builds.values() if not (is_table and one.target in seen)):
            slot = f"{path}:{build.target}" if is_table else path
            run = FoundRun(slot, storable(file.location), None, build.target, [] if is_table else [file])
            run.labelled = run.expected = run.one_run = True
            run.stated = {"exit_code": 0, "record": msgspec.json.encode(build).decode()}
            experiment.runs.append(run)
            experiment.measurements += [
                Measured.of(slot, build.target, one, build.values.get(one), build.reason(one))
                for one in dict.fromkeys((*BUILD_COLUMNS, *build.values))
            ]
            verdicts += _verdicts(slot, build)
        seen |= builds.keys()
    return experiment


def _verdicts(slot: str, build: Build) -> Iterator[RecordedVerdict]:
    for judge, passed, reason in build.verdicts():
        if passed is None:
            yield RecordedVerdict(slot, judge, "skipped", None, None, reason, names.definition_of(judge))
        else:
            yield RecordedVerdict.of(slot, judge, passed, reason, names.definition_of(judge))
    # `label` takes only the names that a run has a verdict of.
    for judgment in JUDGMENTS:
        yield RecordedVerdict(slot, judgment, "missing", None, None, "only a person can say")
