"""An attempt, as the runs that it adds to the store: one, or one for each case of a batch."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from rejudge.ingest.layouts.run_folder import role_of
from rejudge.ingest.session import total, total_tokens
from rejudge.runner.attempt import SETUP_FAILED, Attempt
from rejudge.runner.collecting import MODIFIED, share_out
from rejudge.runner.guarding import reached_outside
from rejudge.runner.outcome import TOKEN_KEYS, Outcome
from rejudge.schemas.tables import TOKEN_COLUMNS
from rejudge.wording import some
from rejudge.yaml_file import as_json

StoredFile = tuple[str, str, str]
"""Its stored path, its place in the attempt's folder, and its role."""


class Finished(msgspec.Struct):
    case_id: str
    arm: str
    trial: int
    attempt: int
    format: str
    started_at: str
    seconds: float
    failure: str | None
    detail: str | None
    likely_usd: float | None
    stated: dict[str, Any]
    files: dict[str, list[StoredFile]]
    """By case. The trace comes first."""
    warnings: list[str]
    kept: str | None


def carry_out(attempt: Attempt) -> Finished:
    """All that is to be stored ends up in `attempt.logs`."""
    with attempt.carried_out():
        outcomes = [outcome for _, outcome in attempt.steps]
        logs = _logs(attempt, outcomes)
        files = _with_outputs(attempt, logs)
    one, plan = attempt.assignment, attempt.stage.plan
    last = outcomes[-1] if outcomes else None
    failure = SETUP_FAILED if attempt.setup_error else last.failure if last else None
    detail = attempt.setup_error or (last.detail if last else None)
    record: dict[str, Any] = attempt.record | _metrics(outcomes) | {"fingerprint": one.fingerprint, "error": detail}
    record |= {"agent": (agent := one.task.steps[0].setup.agent), "agent_version": plan.versions[agent]}
    record["started_at"] = started_at = attempt.started_at.isoformat()
    if any(step.id for step, _ in attempt.steps):
        record["steps"] = {step.id: _metrics([outcome]) for step, outcome in attempt.steps}
    places = (attempt.workspace, plan.materials.hidden, attempt.scratch)
    if outside := [path for outcome in outcomes for path in reached_outside(outcome.session, *places)]:
        record["reached_outside"] = outside[:100]
        attempt.warnings.append(
            f"{one.case_id} ({one.arm}, trial {attempt.trial}) reached outside its workspace, for {some(outside)}."
        )
    stated = {
        "record": as_json(record, sort_keys=True),
        "exit_code": record["exit_code"],
        "stated_failure": failure,
        "stated_stop_reason": last.stop_reason if last and not failure else None,
        "stated_model": one.task.steps[0].setup.model,
        "stated_duration_ms": round(record["duration_s"] * 1000),
        "stated_turns": record["num_turns"],
        "stated_cost_usd": record["cost_usd"],
    }
    tokens = total_tokens([outcome.tokens for outcome in outcomes])
    stated |= {f"stated_{name}": count for name, count in zip(TOKEN_COLUMNS, tokens, strict=True)}
    labels = (one.case_id, one.arm, attempt.trial, attempt.number, last.format if last else "text")
    cost = total(outcome.likely_usd for outcome in outcomes)
    kept = str(attempt.workspace) if plan.request.keep_temp else None
    return Finished(
        *labels, started_at, record["duration_s"], failure, detail, cost, stated, files, attempt.warnings, kept
    )


def _metrics(outcomes: list[Outcome]) -> dict[str, Any]:
    """As agent-eval-harness names them."""
    tokens = total_tokens([one.tokens for one in outcomes])
    costs = [one.cost_usd for one in outcomes]
    return {
        "exit_code": outcomes[-1].exit_code if outcomes else 1,
        "duration_s": round(sum(one.seconds for one in outcomes), 3),
        "cost_usd": None if None in costs else total(costs),
        "num_turns": total(one.turns for one in outcomes),
        "token_usage": dict(zip(TOKEN_KEYS, tokens, strict=True)) if total(tokens) is not None else None,
    }


def _logs(attempt: Attempt, outcomes: list[Outcome]) -> list[StoredFile]:
    """A trace is stored as stdout.log, where the checks of agent-eval-harness look, unless the agent printed too."""
    folder = attempt.logs
    if not outcomes or outcomes[0].trace.parent != folder:
        # The run's own trace is that of all its steps, so that no judge of the whole misses a part.
        alike = [one.trace.read_bytes() for one in outcomes if one.format == outcomes[-1].format]
        (folder / "trace.jsonl").write_bytes(b"".join(part.removesuffix(b"\n") + b"\n" for part in alike if part))
    names = {file: file.relative_to(folder).as_posix() for file in sorted(folder.rglob("*")) if file.is_file()}
    trace = outcomes[0].trace if outcomes and outcomes[0].trace.parent == folder else folder / "trace.jsonl"
    stored = dict(names)
    for own in {trace, *(one.trace for one in outcomes)}:
        printed = own.with_name("stdout.log")
        if own != printed and not (own == trace and printed in names and printed.stat().st_size):
            stored[own] = printed.relative_to(folder).as_posix()
            if printed in names:
                stored[printed] = stored[printed].replace("stdout.log", "printed.log")
    roles = {file: "step" if role_of(path) == "step" else "record" for file, path in stored.items()}
    kept = [file for file in stored if file != trace and (file.stat().st_size or not file.name.endswith(".log"))]
    return [(stored[trace], names[trace], "trace"), *((stored[file], names[file], roles[file]) for file in kept)]


def _with_outputs(attempt: Attempt, logs: list[StoredFile]) -> dict[str, list[StoredFile]]:
    work, folder = attempt.stage.plan.work, attempt.logs / "files"
    folder.mkdir()
    taken = {path for path, _, _ in logs} | {"input.yaml", "hook_outputs.yaml"}
    outputs = {}
    for index, (path, file) in enumerate(attempt.outputs.items()):
        try:
            shutil.copyfile(file, folder / str(index))
        except OSError as error:
            attempt.warnings.append(f"{attempt.assignment.case_id}: {path} was not stored ({error.strerror}).")
        else:
            outputs[path] = (MODIFIED * (path in taken) + path, f"files/{index}", "output")
    shares = share_out(work, outputs) if work.batch else {attempt.assignment.case_id: list(outputs)}
    return {
        case: [*logs, *_input(work.tasks[case].folder, folder, index), *(outputs[path] for path in paths)]
        for index, (case, paths) in enumerate(shares.items())
    }


def _input(case: Path, folder: Path, index: int) -> Iterator[StoredFile]:
    if (case / "input.yaml").is_file():
        shutil.copyfile(case / "input.yaml", folder / f"input-{index}")
        yield "input.yaml", f"files/input-{index}", "input"
