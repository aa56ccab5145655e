"""A folder of AgentDocs results: a file for each task, group and seed, and perhaps a manifest that plans them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from rejudge.errors import RejudgeError
from rejudge.ingest.found import File, FoundExperiment, FoundRun, LeftOut, Measured, Planned, RecordedVerdict
from rejudge.ingest.layouts.tree import Tree, storable
from rejudge.ingest.readers.agentdocs import READER, Result, Verification, parse
from rejudge.schemas.measures import FIXTURE_ISSUES, STATED_PLAN
from rejudge.suites.agentdocs import names
from rejudge.suites.rubric.files import read_json
from rejudge.wording import count, some

_BULKY = ("turnsBreakdown", "testOutput")


class _Planned(msgspec.Struct):
    task: str
    group: str
    seed: Annotated[int, msgspec.Meta(ge=0, le=10**15)] = 1


class _Validation(msgspec.Struct):
    task: str
    valid: bool = True
    issues: list[str] = []


class _Manifest(msgspec.Struct, rename="camel"):
    planned_runs: list[_Planned] = []
    validations: list[_Validation] = []


def is_own(name: str) -> bool:
    return names.is_result(name) or name == names.MANIFEST


def claim(tree: Tree, partial: bool = False) -> FoundExperiment | None:
    """Its own files only: the folders in it are other experiments."""
    if not any(map(names.is_result, (*tree.files, *tree.refused))):
        return None
    experiment = FoundExperiment(tree.name, storable(tree.location), runner=names.RUNNER, partial=partial)
    experiment.left_out = [LeftOut(name, cause) for name, cause in tree.refused.items() if is_own(name)]
    manifest = _manifest(tree, experiment)
    results = _without_superseded(list(_results(tree, experiment)), experiment)
    # Trials count from 1.
    seeds = (*(one.seed for one in manifest.planned_runs), *(run.trial for run, _ in results))
    shift = int(0 in seeds)
    for run, _ in results:
        run.trial = (run.trial or 0) + shift
    experiment.runs = [run for run, _ in results]
    experiment.plan = sorted({Planned(one.task, one.group, one.seed + shift) for one in manifest.planned_runs})
    experiment.recorded_verdicts = lambda: (one for run, result in results for one in _verdicts(run.slot, result))
    if names.MANIFEST in tree.files or not partial:
        issues = {one.task: one.issues or ["it is not valid"] for one in manifest.validations if not one.valid}
        experiment.measurements = [
            _stated(STATED_PLAN, [one._asdict() for one in experiment.plan], "no manifest lists the planned runs"),
            _stated(FIXTURE_ISSUES, issues, "no manifest lists an invalid fixture"),
        ]
    return experiment


def _stated(name: str, value: Any, otherwise: str) -> Measured:
    return Measured.of(None, None, name, value or None, None if value else otherwise)


def _manifest(tree: Tree, experiment: FoundExperiment) -> _Manifest:
    """With no plan, missing runs would go unseen, so one that cannot be read is refused."""
    if names.MANIFEST not in tree.files:
        return _Manifest()
    path = Path(tree.files[names.MANIFEST])
    experiment.files.append(File(names.MANIFEST, str(path), "record"))
    try:
        return msgspec.convert(read_json(path), _Manifest, strict=False)
    except (RejudgeError, msgspec.ValidationError) as error:
        cause = str(error) if isinstance(error, RejudgeError) else f"{path}: {error}."
        raise RejudgeError(f"{cause} It lists the runs that the gate needs: restore it, or remove it.") from None


def _results(tree: Tree, experiment: FoundExperiment) -> Iterator[tuple[FoundRun, Result]]:
    for name in filter(names.is_result, tree.files):
        location = tree.files[name]
        try:
            result, fields = parse(Path(location).read_bytes())
            named = names.result_named(name) or names.ResultName("", "", None)
            task, group = result.task or named.task, result.group or named.group
            if not (task and group):
                raise ValueError("neither it nor its name gives a task and a group")
        except (OSError, ValueError, RecursionError) as error:
            experiment.left_out.append(LeftOut(name, f"is not a readable AgentDocs result ({error})"))
            continue
        run = FoundRun(name, storable(location), File(name, location, "trace"), task, arm=group)
        run.trial = next(seed for seed in (result.seed, named.seed, 1) if seed is not None)
        run.labelled = run.expected = run.one_run = True
        run.format = READER.format
        record = {key: value for key, value in fields.items() if key not in _BULKY}
        run.stated = {
            "record": msgspec.json.encode(record).decode(),
            "stated_total_tokens": result.tokens.total if result.tokens else None,
        }
        yield run, result


def _without_superseded(
    results: list[tuple[FoundRun, Result]], experiment: FoundExperiment
) -> list[tuple[FoundRun, Result]]:
    """Files of the first schema are never overwritten by later ones, so they linger. They are kept, but as no runs."""
    seeded = {run.case_id for run, result in results if _is_seeded(run) and not result.is_dry}
    old = {run.slot: run.trace for run, _ in results if run.case_id in seeded and not _is_seeded(run) and run.trace}
    experiment.files += [File(name, trace.location, "record") for name, trace in old.items()]
    if old:
        experiment.notes.append(f"{count(len(old), 'file')} from before the seeded runs did not count: {some(old)}.")
    kept: dict[tuple[object, ...], tuple[FoundRun, Result]] = {}
    for run, result in (one for one in results if one[0].slot not in old):
        first, _ = kept.setdefault((run.case_id, run.arm, run.trial, result.is_dry), (run, result))
        if first is not run:
            experiment.left_out.append(LeftOut(run.slot, f"states the same task, group and seed as {first.slot}"))
    return list(kept.values())


def _is_seeded(run: FoundRun) -> bool:
    named = names.result_named(run.slot)
    return named is None or named.seed is not None


def _verdicts(slot: str, result: Result) -> Iterator[RecordedVerdict]:
    """Before the third schema there was no oracle, and `passed` was the visible test."""
    passed = result.outcome == "success" if result.passed is None else result.passed
    checked = result.verification or Verification(passed if result.schema_version < 3 else None)
    tests = {names.VISIBLE_TEST: checked.public_smoke_passed, names.ORACLE: checked.private_oracle_passed}
    failed = [f"the {judge.replace('_', ' ')} failed" for judge, flag in tests.items() if flag is False]
    flags = {names.TASK_PASSED: passed and not failed and result.outcome != "task_failure", **tests}
    unchecked = "a dry run" if result.is_dry else result.failure_code
    for judge, flag in flags.items():
        definition = names.definition_of(judge)
        if unchecked or flag is None:
            cause = f"the run was not checked ({unchecked})" if unchecked else "the result has no such verdict"
            yield RecordedVerdict(slot, judge, "missing" if unchecked else "skipped", None, None, cause, definition)
        else:
            said = " and ".join(failed) if judge == names.TASK_PASSED else (result.test_output or "")[-2000:]
            yield RecordedVerdict.of(slot, judge, flag, None if flag else said or None, definition)
