"""A result of `claude plugin eval`, with the `claude-eval-*` folders that `--keep-temp` left of its runs."""

import os
import re
import shlex
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC
from pathlib import Path
from typing import Any

import msgspec

from rejudge.digests import digest_of
from rejudge.ingest.found import File, FoundExperiment, FoundRun, LeftOut, Planned, RecordedVerdict
from rejudge.ingest.layouts.tree import Tree, scan, storable
from rejudge.suites.plugin_eval.definitions import Grader, case_ids
from rejudge.suites.plugin_eval.folders import case_folders
from rejudge.suites.plugin_eval.result import RESULT_NAME, RUNNER, Result, Run, Verdict, is_result, read_result
from rejudge.wording import count

_KEPT = re.compile(r"(?:^|[/\\])(claude-eval-[\w-]{1,64})[/\\]out[/\\]trace\.jsonl$", re.ASCII)
_OWN = ".claude-eval"
"""Where a run's logs go among its files, apart from those of its workspace."""
_FAILURES = {"timed out": "timeout", "API Error": "api_error", "mocks:": "mock_error"}
# These throws say that the agent did not make the file, or that its arm had no mock. That is a true fail.
_NOTHING_TO_GRADE = re.compile(r"focus file .* does not exist|stand-in|no mock")


def claim(tree: Tree, given: Sequence[Tree]) -> FoundExperiment | None:
    if RESULT_NAME not in tree.files:
        return None
    return _experiment(FoundExperiment(tree.name, storable(tree.location)), RESULT_NAME, tree.files[RESULT_NAME], given)


def claim_file(location: str, given: Sequence[Tree]) -> FoundExperiment | None:
    if not is_result(file := Path(location)):
        return None
    name, home = (file.parent.name, file.parent) if file.name == RESULT_NAME else (file.stem, file)
    return _experiment(FoundExperiment(storable(name), storable(str(home))), storable(file.name), location, given)


def _experiment(experiment: FoundExperiment, name: str, location: str, given: Sequence[Tree]) -> FoundExperiment:
    experiment.runner = RUNNER
    place = name if name == RESULT_NAME else "."
    try:
        result = read_result(Path(location))
    except ValueError as error:
        experiment.left_out.append(LeftOut(place, str(error)))
        return experiment
    experiment.files = [File(name, location, "record")]
    experiment.identity = digest_of(Path(location).read_bytes())
    experiment.threshold = result.suite.threshold
    if result.partial:
        experiment.left_out.append(LeftOut(place, f"is partial ({result.partial_reason}): part of the suite never ran"))
    results = Path(location).parent.parent
    if results.name == "results":  # A case's reference and history files are traces, but no runs.
        experiment.claimed += map(str, case_folders(results.parent))
    # Kept folders of other results are no runs of their own either.
    experiment.claimed += (tree.location for tree in _outermost_kept(given))
    _add_runs(experiment, result, _kept_folders(result, given))
    return experiment


def _add_runs(experiment: FoundExperiment, result: Result, kept: dict[str, Tree]) -> None:
    verdicts: list[RecordedVerdict] = []
    sealed, gone = [], 0
    arms = ("with", "without") if result.suite.ablation == "with-without" else ("with",)
    for case_id, case in zip(case_ids(result.cases), result.cases, strict=True):
        graders = {one.name: one.as_grader() for one in case.graders}
        trials = range(1, max(map(len, case.arms.values()), default=0) + 1)
        experiment.plan += [Planned(case_id, arm, trial) for arm in arms for trial in trials]
        for arm, trial, run in ((arm, *one) for arm, runs in case.arms.items() for one in enumerate(runs, 1)):
            found = FoundRun(f"{case_id}/{arm}/{trial}", experiment.location, None, case_id, [], arm, trial)
            found.labelled = found.expected = found.one_run = True
            own = [_recorded(found.slot, verdict, graders.get(verdict.name)) for verdict in run.graders]
            passed = {one.definition: bool(one.value) for one in own if one.definition and one.value is not None}
            record = msgspec.to_builtins(run) | {"prompt": case.prompt_markdown, "passed": passed}
            if folder := kept.get(_kept_name(run)):
                record["workspace"] = _add_files(found, folder, experiment)
                sealed += [folder.location] * (record["workspace"] == "sealed")
            gone += bool(run.trace_path) and found.trace is None
            found.stated = _stated(run, record) | {"stated_model": result.suite.model_override}
            experiment.runs.append(found)
            verdicts += own
    experiment.recorded_verdicts = lambda: verdicts
    if gone:
        experiment.notes.append(
            f"{experiment.name}: found no trace of {count(gone, 'run')}, so the recorded verdicts stand unless one is "
            "stored. Run with --keep-temp, and give the folder that holds claude-eval-* beside the result."
        )
    for parent in dict.fromkeys(shlex.quote(storable(os.path.dirname(one))) for one in sealed):
        experiment.notes.append(
            "Workspaces are sealed, so graders of files have no verdict. Open them and score again: "
            f"chmod 700 {parent}/claude-eval-*/ {parent}/claude-eval-*/sealed"
        )


def _kept_name(run: Run) -> str:
    return named[1] if (named := _KEPT.search(run.trace_path or "")) else ""


def _kept_folders(result: Result, given: Sequence[Tree]) -> dict[str, Tree]:
    """By name alone: a result is untrusted, so its tracePath is never opened."""
    uses = Counter(_kept_name(run) for case in result.cases for runs in case.arms.values() for run in runs)
    nearby = {tree.name: tree for tree in _outermost_kept(given)}
    kept = {}
    for name in (name for name, times in uses.items() if name and times == 1):
        temporary = os.path.join(os.path.realpath(tempfile.gettempdir()), name)
        if name in nearby:
            kept[name] = nearby[name]
        elif os.path.isdir(temporary) and not os.path.islink(temporary):
            kept[name] = scan(temporary, "")
    return kept


def _outermost_kept(given: Sequence[Tree]) -> Iterator[Tree]:
    pending = list(given)
    while pending:
        if "out" in (tree := pending.pop()).folders and tree.name.startswith("claude-eval-"):
            yield tree
        else:
            pending += tree.folders.values()


def _add_files(run: FoundRun, folder: Tree, experiment: FoundExperiment) -> str:
    """Gives the state of the workspace: kept, sealed or absent."""
    logs = folder.folders["out"].files if "out" in folder.folders else {}
    if "trace.jsonl" not in logs:
        return "absent"
    run.trace = File(f"{_OWN}/trace.jsonl", logs["trace.jsonl"], "trace")
    run.source_path = storable(run.trace.location)
    run.files = [File(f"{_OWN}/{name}", logs[name], "record") for name in logs if name == "mock-calls.jsonl"]
    tree = folder.folders.get("sealed", folder)
    for name in ("home", "cwd"):
        if "." in tree.refused:
            return "sealed"
        if name not in tree.folders:
            return "absent"
        tree = tree.folders[name]
    run.files += [File(path, location) for path, location in tree.all_files() if not path.startswith(f"{_OWN}/")]
    for path, cause in tree.all_refused():
        if "link" in cause:
            experiment.notes.append(f"{storable(tree.location)}/{path} {cause}, so it was not stored.")
        else:
            experiment.left_out.append(LeftOut(f"{run.slot}/{path}", cause))
    return "kept"


def _stated(run: Run, record: dict[str, Any]) -> dict[str, Any]:
    error = run.error or ""
    stop = "guard" if run.aborted else "max_turns" if "maximum number of turns" in error else None
    otherwise = "crashed" if run.trace_path else "not_started"
    failure = next((code for sign, code in _FAILURES.items() if sign in error), otherwise)
    return {
        "record": msgspec.json.encode(record, order="sorted").decode(),
        "exit_code": int(bool(error)),
        "stated_failure": failure if error and not stop else None,
        "stated_stop_reason": stop,
        "stated_started_at": run.started_at and run.started_at.astimezone(UTC).replace(tzinfo=None),
        "stated_duration_ms": None if run.duration_seconds is None else round(run.duration_seconds * 1000),
        "stated_turns": run.turns,
        "stated_cost_usd": run.agent_cost_usd,
    }


def _recorded(slot: str, verdict: Verdict, grader: Grader | None) -> RecordedVerdict:
    """The result calls it a fail when a grader broke or was skipped, but that says nothing of the run."""
    said, definition = verdict.explanation, grader.digest if grader else None
    unvoted = grader and grader.type in ("llm", "baseline") and not (verdict.judge_votes or "votes:" in said)
    if not verdict.passed and (unvoted or said.startswith("grader threw:")) and not _NOTHING_TO_GRADE.search(said):
        return RecordedVerdict(slot, verdict.name, "error", None, None, said, definition)
    status = "pass" if verdict.passed else "fail"
    return RecordedVerdict(slot, verdict.name, status, float(verdict.passed), None, said or None, definition)
