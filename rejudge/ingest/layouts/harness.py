"""A run directory of agent-eval-harness, in case mode or batch mode."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from rejudge.errors import RejudgeError
from rejudge.ingest.found import File, FoundExperiment, FoundRun, LeftOut, Planned, RecordedVerdict
from rejudge.ingest.layouts.run_folder import RESULT_NAME, read_result, role_of, run_in, trace_name
from rejudge.ingest.layouts.tree import Tree, storable
from rejudge.yaml_file import parse_yaml

_CASE_ORDER = "case_order.yaml"
_SUMMARY = "summary.yaml"


class _Listed(msgspec.Struct):
    case_id: str | int


class _Recorded(msgspec.Struct):
    value: Any = None
    rationale: Any = None
    error: Any = None


class _Summary(msgspec.Struct):
    per_case: dict[str | int, dict[str, _Recorded]] = {}


def claim(tree: Tree, given: Sequence[Tree]) -> FoundExperiment | None:
    cases = tree.folders.get("cases") or Tree(f"{tree.location}/cases")
    has_manifest = RESULT_NAME in tree.files and ("cases" in tree.folders or _lists_cases(tree))
    has_logs = any("stdout.log" in case.files for case in cases.folders.values())
    if not (has_manifest or has_logs or _CASE_ORDER in tree.files):
        return None
    experiment = FoundExperiment(tree.name, storable(tree.location), runner="agent-eval-harness")
    top = replace(tree, folders={name: child for name, child in tree.folders.items() if name != "cases"})
    result = (read_result(tree.files[RESULT_NAME], RESULT_NAME, experiment) if RESULT_NAME in tree.files else {}) or {}
    experiment.files = [File(path, location, "record") for path, location in top.all_files()]
    experiment.left_out += replace(cases, folders={}).all_refused("cases/")
    is_batch = result.get("execution_mode") == "batch" or (trace_name(top) and not has_logs)
    (_add_batch if is_batch else _add_cases)(experiment, top, cases, result)
    for run in experiment.runs:
        run.labelled = run.one_run = run.may_be_text = True
        run.stated["stated_model"] = result["model"] if isinstance(result.get("model"), str) else None
        if run.trace is None:
            _fall_back_to_events(run)
    if _SUMMARY in tree.files:
        experiment.recorded_verdicts = partial(_recorded_verdicts, tree.files[_SUMMARY])
    return experiment


def _lists_cases(tree: Tree) -> bool:
    """A single case's folder has a run_result.json too, but one without `per_case`."""
    return "per_case" in (read_result(tree.files[RESULT_NAME], "", FoundExperiment("", "")) or {})


def _add_cases(experiment: FoundExperiment, top: Tree, cases: Tree, result: dict[str, Any]) -> None:
    per_case = result["per_case"] if isinstance(result.get("per_case"), dict) else {}
    experiment.plan = [Planned(case_id) for case_id in (*per_case, *_case_order(top, experiment))]
    for case_id, folder in cases.folders.items():
        if run := run_in(folder, trace_name(folder), f"cases/{case_id}", case_id, experiment, per_case.get(case_id)):
            experiment.runs.append(run)


def _add_batch(experiment: FoundExperiment, top: Tree, cases: Tree, result: dict[str, Any]) -> None:
    """One trace serves every case, including those that left no file and so have no folder."""
    case_ids = list(dict.fromkeys([*_case_order(top, experiment), *cases.folders]))
    experiment.plan = [Planned(case_id) for case_id in case_ids]
    whole = run_in(top, trace_name(top), ".", "", experiment, result or None)
    if whole is None:
        return
    shared = [file for file in whole.files if role_of(file.path) != "output"]
    for share, case_id in enumerate(case_ids):
        folder = cases.folders.get(case_id) or Tree(top.location)
        if own := run_in(folder, None, f"cases/{case_id}", case_id, experiment):
            files = list({file.path: file for file in (*shared, *own.files)}.values())
            stated = whole.stated | {"share": share, "shares": len(case_ids)}
            experiment.runs.append(replace(whole, slot=own.slot, case_id=case_id, files=files, stated=stated))


def _case_order(top: Tree, experiment: FoundExperiment) -> list[str]:
    if _CASE_ORDER not in top.files:
        return []
    try:
        listed = parse_yaml(Path(top.files[_CASE_ORDER]).read_bytes(), _CASE_ORDER)
        entries = msgspec.convert(listed, list[_Listed | str])
    except (OSError, RejudgeError, msgspec.ValidationError) as error:
        experiment.left_out.append(LeftOut(_CASE_ORDER, f"cannot be read ({error})"))
        return []
    return [entry if isinstance(entry, str) else str(entry.case_id) for entry in entries]


def _fall_back_to_events(run: FoundRun) -> None:
    events = next((file for file in run.files if file.path == "events.json"), None)
    if events and Path(events.location).stat().st_size > len("[]\r\n"):
        run.files = [file for file in run.files if file is not events]
        run.trace, run.format = replace(events, role="trace"), "harness-events"


def _recorded_verdicts(location: str) -> Iterator[RecordedVerdict]:
    try:
        summary = msgspec.convert(parse_yaml(Path(location).read_bytes(), location), _Summary)
    except msgspec.ValidationError as error:
        raise RejudgeError(f"{location}: {error}.") from None
    for case_id, verdicts in summary.per_case.items():
        for judge, verdict in verdicts.items():
            value, reason = verdict.value, str(verdict.error or verdict.rationale or "")
            if isinstance(value, bool):
                outcome: tuple[str, float | None, str | None] = ("pass" if value else "fail", float(value), None)
            elif isinstance(value, int | float):
                outcome = ("scored", float(value), None)
            elif value is not None:
                outcome = ("scored", None, json.dumps(value, default=str))
            else:
                outcome = ("skipped" if reason.startswith("Skipped") else "error", None, None)
            yield RecordedVerdict(f"cases/{case_id}", judge, *outcome, reason or None)
