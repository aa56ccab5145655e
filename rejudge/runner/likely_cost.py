"""What the runs still to do are likely to cost, going by the stored runs most like them."""

from collections.abc import Iterable
from dataclasses import dataclass

from rejudge.agents import builtin
from rejudge.ingest.found import Planned
from rejudge.judges.definition import ReadyJudge
from rejudge.judges.model.exploring import Exploration
from rejudge.llm import Question, costs
from rejudge.llm.calls import Usage
from rejudge.llm.routes import ALIASES, route_of
from rejudge.runner.plan import Assignment, Plan
from rejudge.store.database import Database
from rejudge.wording import count, dollars

_USUAL_RUN = Usage(100_000, 2_000, cache_read_tokens=80_000, cache_write_tokens=20_000)
"""A guess: five turns of an agent whose prompt and tools take 20,000 tokens."""
_USUAL_EVIDENCE = "x" * 8_000


@dataclass(frozen=True)
class RunCost:
    usd: float | None
    is_guess: bool

    def times(self, runs: int) -> float | None:
        return None if self.usd is None else round(self.usd * runs, 6)


def run_costs(db: Database, plan: Plan) -> dict[tuple[str, str], RunCost]:
    """Of one run, by case and arm. It needs the table `suite_members`."""
    rows = db.rows(
        """SELECT case_id, arm, model, avg(cost_usd) FROM suite_members
        WHERE outcome = 'completed' AND cost_usd IS NOT NULL GROUP BY ALL"""
    )
    past = {(case_id, arm, model or ""): usd for case_id, arm, model, usd in rows}
    by_model: dict[str | None, dict[tuple[str, str], float]] = {}
    found = {}
    for one in plan.assignments:
        setup = one.task.steps[0].setup
        # An alias, such as `sonnet`, is part of the name that a trace records.
        if setup.model not in by_model:
            by_model[setup.model] = {
                stored[:2]: usd for stored, usd in past.items() if (setup.model or "") in stored[2]
            }
        alike = by_model[setup.model]
        for case_id in one.cases:
            if alike:
                usd = alike.get((case_id, one.arm))
                found[case_id, one.arm] = RunCost(sum(alike.values()) / len(alike) if usd is None else usd, False)
            else:
                found[case_id, one.arm] = RunCost(_guess(one), True)
    return found


def _guess(one: Assignment) -> float | None:
    total = 0.0
    for setup in (step.setup for step in one.task.steps):
        known = setup.agent in ("claude-code", "builtin") or (setup.agent == "codex" and setup.model)
        model = (
            builtin.model_of(setup) if setup.agent == "builtin" else ALIASES.get(setup.model or "sonnet", setup.model)
        )
        if not known or (usd := costs.price(route_of(model or ""), _USUAL_RUN)) is None:
            return None
        total += min(usd, setup.max_cost or usd)
    return total / len(one.cases)


def stated(each: dict[tuple[str, str], RunCost], slots: list[Planned], judges: Iterable[ReadyJudge]) -> list[str]:
    """A line, unless nothing is left to run."""
    own = [each[slot[:2]] for slot in slots]
    priced = [one for one in own if one.usd is not None]
    basis = "a guess from list prices" if any(one.is_guess for one in priced) else "going by stored runs"
    parts = [f"{dollars(sum(one.usd or 0 for one in priced))} for agents ({basis})"] * bool(priced)
    parts += [f"{count(len(own) - len(priced), 'run')} of unknown cost"] * (len(priced) < len(own))
    calls = [call for judge in judges for call in _calls(judge, slots)]
    known = [usd for usd in calls if usd is not None]
    parts += [f"{dollars(sum(known))} for {count(len(known), 'judge call')}"] * bool(known)
    parts += [f"{count(len(calls) - len(known), 'judge call')} of unknown cost"] * (len(known) < len(calls))
    return [f"Likely cost: {', '.join(parts)}."] * bool(parts)


def _calls(judge: ReadyJudge, slots: list[Planned]) -> list[float | None]:
    """Votes stop at a majority."""
    if not (rubric := judge.rubric) or rubric.fault:
        return []
    spec = judge.spec
    runs = sum(spec.cases is None or slot.case_id in spec.cases for slot in slots)
    inquiry = Exploration(judge.explorer, {"": _USUAL_EVIDENCE}) if judge.explorer else None
    question = Question(rubric.model, rubric.system, (rubric.template, _USUAL_EVIDENCE), rubric.schema, inquiry=inquiry)
    votes = spec.samples // 2 + 1 if rubric.answer == "flag" else spec.samples
    return [costs.price(route_of(rubric.model), costs.likely_usage(question))] * (runs * votes)
