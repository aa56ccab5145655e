"""An iteration of a skill-creator workspace: its config folders are arms, and its gradings recorded verdicts."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec

from rejudge.ingest.found import File, FoundExperiment, LeftOut, Planned, RecordedVerdict
from rejudge.ingest.layouts.run_folder import run_in, trace_name
from rejudge.ingest.layouts.tree import Tree, storable
from rejudge.suites.skill_creator.workspace import CANDIDATES, GRADING, METADATA, TIMING, Run, is_iteration, runs_in

_TRANSCRIPT = "transcript.md"
_MILLISECONDS = {"duration_ms": 1, "elapsed_ms": 1, "total_duration_seconds": 1000, "elapsed_seconds": 1000}


def claim(tree: Tree, given: Sequence[Tree]) -> FoundExperiment | None:
    if not is_iteration(tree):
        return None
    runs = runs_in(tree)
    experiment = FoundExperiment(tree.name, storable(tree.location), runner="skill-creator")
    experiment.files = [File(name, place, "record") for name, place in tree.files.items() if name.endswith(".json")]
    # An eval that only the baseline ran must not drop out of the gate unseen.
    gated = {run.arm for run in runs}.intersection(CANDIDATES)
    covered = {run.case_id for run in runs if run.arm in gated}
    experiment.plan = [Planned(run.case_id, min(gated)) for run in runs if gated and run.case_id not in covered]
    experiment.recorded_verdicts = partial(_recorded_verdicts, runs)
    for run in runs:
        experiment.left_out += [LeftOut(f"{run.slot}/{name}", cause) for name, cause in run.faults.items()]
        trace = trace_name(run.folder) or (_TRANSCRIPT if _TRANSCRIPT in run.folder.files else None)
        if found := run_in(run.folder, trace, run.slot, run.case_id, experiment):
            for file in found.files:
                file.role = "record" if file.path in (GRADING, TIMING, METADATA) else file.role
            found.arm, found.trial = run.arm, run.trial
            found.labelled = found.one_run = found.may_be_text = True
            found.format = "text" if trace == _TRANSCRIPT else None
            found.stated = {"exit_code": 0} | found.stated | _stated(run)
            experiment.runs.append(found)
    return experiment


def _stated(run: Run[Tree]) -> dict[str, Any]:
    in_grading = run.grading.get("timing")
    timing = [run.timing, in_grading if isinstance(in_grading, dict) else {}]
    record = {"eval_name": run.eval_folder, "expectations": [one.digest for one in run.expectations]}
    return {
        "record": msgspec.json.encode(record).decode(),
        "stated_duration_ms": _whole(timing, _MILLISECONDS),
        "stated_cost_usd": _number(timing, {"total_cost_usd": 1, "cost_usd": 1}),
        "stated_total_tokens": _whole(timing, {"total_tokens": 1}),
        "stated_input_tokens": _whole(timing, {"input_tokens": 1}),
        "stated_output_tokens": _whole(timing, {"output_tokens": 1}),
    }


def _number(records: Sequence[dict[str, Any]], factors: Mapping[str, int]) -> float | None:
    values = ((record.get(key), factor) for record in records for key, factor in factors.items())
    return next((value * by for value, by in values if isinstance(value, int | float) and 0 <= value <= 1e12), None)


def _whole(records: Sequence[dict[str, Any]], factors: Mapping[str, int]) -> int | None:
    return None if (number := _number(records, factors)) is None else round(number)


def _recorded_verdicts(runs: Sequence[Run[Tree]]) -> Iterator[RecordedVerdict]:
    for run in runs:
        for one in run.graded:
            if isinstance(one.passed, bool):
                status, reason = "pass" if one.passed else "fail", str(one.evidence) if one.evidence else None
                yield RecordedVerdict(run.slot, one.name, status, float(one.passed), None, reason, one.digest)
