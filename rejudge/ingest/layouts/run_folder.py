"""A folder that holds one run: its trace, subagents, output files and the runner's records."""

import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from rejudge.ingest.found import File, FoundExperiment, FoundRun, LeftOut
from rejudge.ingest.layouts.tree import Tree, storable
from rejudge.ingest.records import text_of
from rejudge.ingest.sources import PACKED_SUFFIXES
from rejudge.schemas.event import Count, Dollars

_PLAIN_NAMES = ("trace.jsonl", "stdout.log", "events.jsonl")
TRACE_NAMES = tuple(name + suffix for suffix in ("", *PACKED_SUFFIXES) for name in _PLAIN_NAMES)
RESULT_NAME = "run_result.json"
# agent-eval-harness copies its own logs into output/, where they would pass for the agent's work.
_RECORDS = {*TRACE_NAMES, RESULT_NAME, "stderr.log", "events.json", "hook_outputs.yaml"}
_RECORDS |= {"output/stdout.log", "output/stderr.log"}
_STEP_LOG = re.compile(r"steps/[^/]+/stdout\.log")
_TIMED_OUT = -1


class _TokenUsage(msgspec.Struct):
    input: Count | None = None
    output: Count | None = None
    cache_read: Count | None = None
    cache_create: Count | None = None


class _Result(msgspec.Struct):
    exit_code: Annotated[int, msgspec.Meta(ge=-(2**32), le=2**32)] | None = None
    duration_s: Annotated[float, msgspec.Meta(ge=0, le=1e12)] | None = None
    cost_usd: Dollars | None = None
    token_usage: _TokenUsage | None = None
    repo_modified: Any = None


def role_of(path: str) -> str:
    if path in _RECORDS:
        return "record"
    if path.startswith("subagents/"):
        return "subagent"
    if path.startswith("steps/"):
        return "step" if _STEP_LOG.fullmatch(path) else "record"
    return "input" if path == "input.yaml" else "output"


def trace_name(tree: Tree) -> str | None:
    return next((name for name in TRACE_NAMES if name in tree.files or name in tree.refused), None)


def lost_its_trace(tree: Tree) -> bool:
    """A runner that was killed, or whose agent printed nothing, leaves only its own records."""
    return RESULT_NAME in tree.files or "stderr.log" in tree.files


def run_in(
    tree: Tree, name: str | None, slot: str, case_id: str, experiment: FoundExperiment, result: Any = None
) -> FoundRun | None:
    """The run in `tree` whose trace is the file `name`. `result` is its entry in a manifest, if it has one."""
    for path, cause in tree.all_refused():
        # Without an output file a judge may fail wrongly, but a workspace's links to the project are no outputs.
        if path == name or role_of(path) != "output" or "link" not in cause:
            experiment.left_out.append(LeftOut(f"{slot}/{path}", cause))
        else:
            experiment.notes.append(f"{storable(tree.location)}/{path} {cause}, so it was not stored.")
    if name in tree.refused or "." in tree.refused:
        return None
    trace = File(name, tree.files[name], "trace") if name else None
    files = [File(path, location, role_of(path)) for path, location in tree.all_files() if path != name]
    source = storable(trace.location if trace else tree.location)
    run = FoundRun(slot, source, trace, case_id, files, expected=True)
    if result is None and RESULT_NAME in tree.files:
        result = read_result(tree.files[RESULT_NAME], f"{slot}/{RESULT_NAME}", experiment)
    if result is not None:
        state(run, result, experiment)
    return run


def read_result(location: str, path: str, experiment: FoundExperiment) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(text_of(Path(location).read_bytes()), type=dict[str, Any])
    except (OSError, ValueError, RecursionError) as error:
        experiment.left_out.append(LeftOut(path, f"cannot be read ({error})"))
        return None


def state(run: FoundRun, record: Any, experiment: FoundExperiment) -> None:
    """Note on `run` what the runner recorded of it."""
    try:
        result = msgspec.convert(record, _Result, strict=False)
    except msgspec.ValidationError as error:
        experiment.left_out.append(LeftOut(run.slot, f"has a bad entry in {RESULT_NAME} ({error})"))
        return
    # The harness reports a changed repository as exit 1, but that is what the agent did, not a failure to run it.
    crashed = result.exit_code and not (result.exit_code == 1 and result.repo_modified)
    usage = result.token_usage or _TokenUsage()
    run.one_run = run.may_be_text = True
    run.stated |= {
        "record": msgspec.json.encode(record, order="sorted").decode(),
        "exit_code": result.exit_code,
        "stated_failure": "timeout" if result.exit_code == _TIMED_OUT else "crashed" if crashed else None,
        "stated_duration_ms": None if result.duration_s is None else round(result.duration_s * 1000),
        "stated_cost_usd": result.cost_usd,
        "stated_input_tokens": usage.input,
        "stated_output_tokens": usage.output,
        "stated_cache_read_tokens": usage.cache_read,
        "stated_cache_write_tokens": usage.cache_create,
    }
