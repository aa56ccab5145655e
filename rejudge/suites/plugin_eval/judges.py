"""Each grader as a judge."""

from typing import Any

from rejudge.schemas.suite import Judge
from rejudge.suites.plugin_eval.definitions import EvalCase, Grader

REVISION = 1
"""Part of each grader's version. Raise it when `patterns` or `judges.graders.evidence` would change a verdict."""
_GRADERS = "rejudge.judges.graders"
_PROMPTS = {
    "llm": "Decide whether the agent's work meets these criteria. PASS means that it passes, and FAIL that it does not."
    "\n\n## Criteria\n\n{{ arguments.criteria }}\n\n## {{ arguments.heading }}\n\n{{ shown }}",
    "baseline": "The agent's work passes if it meets these criteria no worse than the reference run does."
    "\n\n## Criteria\n\n{{ arguments.criteria }}\n\n## The reference run's trace\n\n{{ arguments.reference }}"
    "\n\n## The agent's trace\n\n{{ shown }}",
}
_HEADINGS = {
    "last_message": "The agent's last message",
    "trace": "The agent's trace",
    "files": "The files that the agent created",
    "mock_calls": "The agent's calls to mocked tools",
}


def judges_of(cases: dict[str, EvalCase]) -> tuple[Judge, ...]:
    """Cases that define a grader alike share one judge."""
    alike: dict[str, tuple[Judge, list[str]]] = {}
    for case_id, case in cases.items():
        for grader in case.graders:
            judge = _judge(grader, case)
            alike.setdefault(repr(judge), (judge, []))[1].append(case_id)
    return tuple(judge.model_copy(update={"cases": tuple(case_ids)}) for judge, case_ids in alike.values())


def _judge(grader: Grader, case: EvalCase) -> Judge:
    arguments = grader.config | {"revision": REVISION}
    if grader.reads == "files" and case.may_be_seeded:
        arguments |= {"seeded": True, "recorded_as": grader.digest}
    if grader.type == "baseline":
        arguments["reference"] = case.references.get(grader.baseline_file)
    elif grader.type == "llm":
        focus = grader.focus
        arguments["heading"] = f"The file {focus['path']}" if isinstance(focus, dict) else _HEADINGS[focus]
    body: dict[str, Any] = {"module": f"{_GRADERS}.checks", "function": grader.type}
    is_indicator = grader.name in case.with_only and len(case.with_only) < len(case.graders)
    if prompt := _PROMPTS.get(grader.type):
        body = {"prompt": prompt, "feedback_type": "bool", "samples": 3, "prepare": f"{_GRADERS}.shown:{grader.type}"}
    if is_indicator:
        # No call is paid for on a run where the verdict would not count.
        body |= {"arm": "with-only", "condition": "outputs['arm'] != 'without'"}
    elif grader.arm == "both":
        body["arm"] = "both"
    return Judge(name=grader.name, weight=grader.weight, arguments=arguments, recorded_as=grader.digest, **body)
