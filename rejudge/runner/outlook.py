"""What a `run` is about to do, for the user to see before it does."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from rejudge.errors import RejudgeError
from rejudge.judges.definition import make_ready
from rejudge.llm import Client
from rejudge.runner import likely_cost, preflight
from rejudge.runner.experiment import Experiment, Notice
from rejudge.runner.rubric import questions
from rejudge.schemas.suite import Suite
from rejudge.store.database import Database
from rejudge.wording import count, some


@dataclass(frozen=True, repr=False)
class Outlook:
    rows: list[dict[str, Any]]
    """For each case and arm: its trials, how many of them are still to run, and what those will likely cost."""
    notices: list[Notice]

    def __repr__(self) -> str:
        return "\n".join(notice.text for notice in self.notices)


def of_experiment(db: Database, experiment: Experiment, no_llm: bool = False) -> Outlook:
    plan = experiment.plan
    judges = () if no_llm else make_ready(plan.suite)
    errors, warnings = preflight.check(plan, judges)
    if errors:
        raise RejudgeError("\n".join(["Nothing was run, since no agent could pass this:", *errors]))
    costs = likely_cost.run_costs(db, plan)
    left = Counter(slot[:2] for slot in experiment.remaining)
    rows = [
        {"case_id": case, "arm": one.arm, "agent": setup.agent, "model": setup.model}
        | {"trials": one.trials, "to_run": left[case, one.arm]}
        | {"likely_usd": costs[case, one.arm].times(left[case, one.arm])}
        for one in plan.assignments
        for case in one.cases
        for setup in [one.task.steps[0].setup]
    ]
    trials = sorted({one.trials for one in plan.assignments})
    sizes = [count(len(plan.work.tasks), "case")]
    sizes += [f"{len(plan.work.arms)} arms ({some(plan.work.arms, 6)})"] * (len(plan.work.arms) > 1)
    sizes += [count(trials[0], "trial") if len(trials) == 1 else f"{trials[0]} to {trials[-1]} trials"]
    runs = count(len(experiment.remaining), "run")
    head = f"{plan.suite.name}: {' × '.join(sizes)}; {runs} to do, {experiment.jobs} at a time."
    lines = (head, *experiment.describe(), *likely_cost.stated(costs, experiment.remaining, judges))
    return Outlook(rows, [*(Notice(warning, is_warning=True) for warning in warnings), *map(Notice, lines)])


def of_questions(suite: Suite, client: Client, trials: int) -> Outlook:
    estimate = client.estimate(questions(suite, trials))
    cost = "" if estimate.cost_usd is None else f", about ${estimate.cost_usd:,.4f}"
    line = f"{suite.name}: {count(estimate.calls, 'model call')} to make{cost}; {estimate.stored:,} stored."
    return Outlook([], [Notice(line)])
