"""A Harbor job: a folder for each trial, with the agent's logs and the verifier's rewards in result.json."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import msgspec

from rejudge.ingest.found import DEFAULT_ARM, File, FoundExperiment, FoundRun, LeftOut
from rejudge.ingest.layouts.run_folder import read_result
from rejudge.ingest.layouts.tree import Tree, storable
from rejudge.ingest.session import score_of, utc
from rejudge.schemas.event import Dollars

_RESULT = "result.json"
_BASELINE = re.compile(r"without|baseline|control|none|no[-_]", re.IGNORECASE)
# A trial holds its run in up to three forms. The first that is present is read; the others are kept as records.
_TRACES = (
    r"sessions/.*rollout-[^/]*\.jsonl",
    r"claude-code\.txt",
    r"trajectory\.json",
    r"sessions/projects/[^/]+/(?!agent-)[^/]+\.jsonl",
    r"(?!install|setup)[^/]+\.(?:txt|jsonl|traj|trajectory\.json)",
)


class _Agent(msgspec.Struct):
    name: str | None = None
    model_name: str | None = None


class _Config(msgspec.Struct):
    agent: _Agent = msgspec.field(default_factory=_Agent)


class _Part(msgspec.Struct):
    """Of any block that may be null."""

    rewards: dict[str, Any] | None = None
    cost_usd: Dollars | None = None
    exception_type: str | None = None
    started_at: Any = None
    finished_at: Any = None


class _Result(msgspec.Struct):
    task_name: str
    config: _Config = msgspec.field(default_factory=_Config)
    agent_result: _Part | None = None
    agent_execution: _Part | None = None
    verifier_result: _Part | None = None
    exception_info: _Part | None = None


def claim(tree: Tree, given: Sequence[Tree]) -> FoundExperiment | None:
    arms = tree.folders if any(map(_BASELINE.match, tree.folders)) else {}
    trials = [("", name, child) for name, child in tree.folders.items() if _is_trial(child)] or [
        (arm, f"{arm}/{name}", child)
        for arm, folder in arms.items()
        for name, child in folder.folders.items()
        if _is_trial(child)
    ]
    trials = [("", tree.name, tree)] if _is_trial(tree) else trials
    if not any(_RESULT in folder.files for *_, folder in trials):
        return None
    experiment = FoundExperiment(tree.name, storable(tree.location), runner="Harbor")
    experiment.files = [File(name, at, "record") for name, at in tree.files.items() if not _is_trial(tree)]
    runs = [(_run(experiment, slot, folder), arm) for arm, slot, folder in trials]
    varied = len({run.arm for run, _ in runs if run.arm}) > 1
    for run, arm in runs:
        run.arm = "/".join(filter(None, (arm, run.arm if varied else None))) or DEFAULT_ARM
        experiment.runs.append(run)
    return experiment


def _is_trial(tree: Tree) -> bool:
    """One that was killed has no result yet."""
    has_folders = "agent" in tree.folders or "verifier" in tree.folders
    has_records = _RESULT in tree.files or "config.json" in tree.files
    return has_folders and ("trial.log" in tree.files or (has_records and "__" in tree.name))


def _run(experiment: FoundExperiment, slot: str, tree: Tree) -> FoundRun:
    experiment.left_out += (one for one in tree.all_refused(f"{slot}/") if "link" not in one.cause)
    paths = dict(tree.all_files())
    traces = ([path for path in paths if re.fullmatch(f"agent/{pattern}", path)] for pattern in _TRACES)
    name, *siblings = next(filter(None, traces), [""])
    files = [File(path, at, _role(path, name, siblings)) for path, at in paths.items() if path != name]
    trace = File(name, paths[name], "trace") if name else None
    source = storable(trace.location if trace else tree.location)
    run = FoundRun(slot, source, trace, tree.name.rpartition("__")[0] or tree.name, files)
    run.labelled = run.expected = run.one_run = run.may_be_text = True
    if _RESULT not in tree.files:
        run.stated["stated_failure"] = "killed"
    elif (record := read_result(tree.files[_RESULT], f"{slot}/{_RESULT}", experiment)) is not None:
        try:
            _state(run, msgspec.convert(record, _Result, strict=False))
        except msgspec.ValidationError as error:
            experiment.left_out.append(LeftOut(f"{slot}/{_RESULT}", f"is not a trial's result ({error})"))
    return run


def _role(path: str, trace: str, siblings: list[str]) -> str:
    is_part = trace == "agent/trajectory.json" and re.fullmatch(r"agent/trajectory\..+\.json", path)
    if is_part or ("rollout-" in trace and path in siblings):
        return "subagent"
    if trace.endswith(("claude-code.txt", ".jsonl")) and re.search(r"/agent-[^/]+\.jsonl$", path):
        return "subagent"
    return "output" if path.startswith("artifacts/") else "record"


def _state(run: FoundRun, result: _Result) -> None:
    agent, absent = result.config.agent, _Part()
    execution, rewards = result.agent_execution or absent, (result.verifier_result or absent).rewards
    began, ended = utc(execution.started_at), utc(execution.finished_at)
    exception = (result.exception_info or absent).exception_type or ""
    run.case_id, run.arm = result.task_name, "/".join(filter(None, (agent.name, agent.model_name)))
    run.stated |= {
        "stated_model": agent.model_name,
        "stated_started_at": began,
        "stated_duration_ms": (ended - began) // timedelta(milliseconds=1) if began and ended else None,
        "stated_cost_usd": (result.agent_result or absent).cost_usd,
        "stated_scores": [score_of(name, value)._asdict() for name, value in (rewards or {}).items()] or None,
    }
    if exception and not exception.startswith(("Verifier", "Reward")):
        run.stated["stated_failure"] = "timeout" if "Timeout" in exception else "crashed"
    elif result.agent_execution:
        run.stated["exit_code"] = 0
