"""Making a rubric suite's runs. A trial is one question to the model, and its trace holds the reply.

A trace has no clock or price in it: the same replies give the same bytes, which the store already has.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from rejudge.digests import id_of
from rejudge.errors import RejudgeError
from rejudge.llm import Client, Question, Reply, resolve_model
from rejudge.llm.routes import route_of
from rejudge.schemas import event
from rejudge.schemas.suite import Suite
from rejudge.suites.rubric import Task

if TYPE_CHECKING:
    from rejudge.runner.request import Request

_INSTRUCTION = "Apply the skill above to the user's input, and give your verdict on it."
_SAMPLES_PER_CASE = 1000
"""The most that --trials allows."""
_BAD_REPLY = re.compile(r"the (reply|model refused)")


class _Trial(NamedTuple):
    case_id: str
    number: int
    question: Question


def narrowed(suite: Suite, request: "Request") -> Suite:
    """To the cases and the model that `run` was asked for."""
    from rejudge.runner.arms import chosen_cases

    for name in ("arms", "ablation", "adaptive", "agent", "effort", "plugin_dirs", "allow_tools", "real_servers"):
        if getattr(request, name) not in (None, False, (), "none"):
            raise RejudgeError(f"A rubric suite asks a model and runs no agent, so it has no use for {name}.")
    task = _task_of(suite)
    tags = {id: suite.cases[id].load().annotations.get("tags") or () for id in task.inputs}
    chosen = chosen_cases(
        {id: [own] if isinstance(own, str) else list(map(str, own)) for id, own in tags.items()}, request
    )
    return replace(suite, task=replace(task, inputs={id: task.inputs[id] for id in chosen}, model=request.model))


def questions(suite: Suite, trials: int) -> list[Question]:
    task = _task_of(suite)
    _require_skill(task)
    return [trial.question for trial in _trials(task, trials)]


def make_runs(suite: Suite, client: Client, trials: int, folder: Path, no_llm: bool) -> Path:
    """With `no_llm`, only stored replies are used. A case with none gets one run without, for its other judges."""
    task = _task_of(suite)
    planned = list(_trials(task, trials))
    replies = [client.stored(trial.question) for trial in planned]
    if not no_llm and None in replies:
        _require_skill(task)
        asked = [trial.question for trial in planned]
        _require_access(asked[0].model, task.model)
        for index, answer in client.ask(asked):
            replies[index] = answer
    answered = {trial.case_id for trial, reply in zip(planned, replies, strict=True) if reply}
    made = folder / suite.name
    made.mkdir()
    for trial, reply in zip(planned, replies, strict=True):
        if reply or (trial.number == 1 and trial.case_id not in answered):
            readable = re.sub(r"[^A-Za-z0-9-]+", "_", trial.case_id)[:80]
            file = made / f"{readable}-{id_of(trial.case_id)[:8]}-r{trial.number}.jsonl"
            file.write_bytes(msgspec.json.Encoder().encode_lines(list(_events(trial, reply))))
    return made


def _task_of(suite: Suite) -> Task:
    assert isinstance(suite.task, Task)
    return suite.task


def _trials(task: Task, trials: int) -> Iterator[_Trial]:
    model = resolve_model(task.model or os.environ.get("EVAL_MODEL", "").strip() or None)
    system = f"{task.skill or ''}\n\n{_INSTRUCTION}"
    seen: Counter[str] = Counter()
    for case_id, input in task.inputs.items():
        text = "\n\n".join(f"## {key}\n\n{_as_text(value)}" for key, value in input.items())
        # Cases with equal input still get their own replies. Their ids would give the answer away, so are not sent.
        first = seen[text] * _SAMPLES_PER_CASE
        seen[text] += 1
        for index in range(trials):
            yield _Trial(case_id, index + 1, Question(model, system, (text,), task.schema, first + index))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def _require_skill(task: Task) -> None:
    if task.skill is None:
        raise RejudgeError(task.skill_absent)


def _require_access(model: str, chosen: str | None) -> None:
    route = route_of(model)
    named = chosen or any(os.environ.get(name, "").strip() for name in ("EVAL_MODEL", "EVAL_JUDGE_MODEL"))
    problem = route.problem
    if route.provider == "openai" and not named:
        problem = "set EVAL_MODEL to the name of a model that EVAL_BASE_URL serves"
    elif route.provider == "openai" and not route.api_key:
        problem = problem or f"no key for {model}: set EVAL_API_KEY, to any text if the server needs none"
    if problem:
        raise RejudgeError(f"The cases cannot be put to a model: {problem}. --no-llm runs the checks that need none.")


def _events(trial: _Trial, reply: Reply | None) -> Iterator[event.Event]:
    case_id, number, question = trial
    session = id_of(case_id, question.key if reply else question.content)
    model = question.model if reply else None
    yield event.RunStart(format="rejudge/1", session_id=session, case_id=case_id, trial=number, model=model)
    yield event.Message(role="user", text=str(question.content[0]))
    if reply is None:
        yield event.RunEnd()
    elif reply.error:
        code = "bad_reply" if _BAD_REPLY.match(reply.error) else "api_error"
        yield event.RunEnd(outcome="operational_failure", failure_code=code, final_text=reply.error)
    else:
        yield event.Message(role="assistant", text=json.dumps(reply.value, ensure_ascii=False))
        yield event.ModelCall(model=model)
        yield event.RunEnd()
