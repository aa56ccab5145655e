"""What a report says, in order: the decision and its reasons first, then the figures, then the evidence."""

from collections.abc import Iterator

from rejudge.metrics.report import Findings
from rejudge.reports import comparison, dual, evidence, tables
from rejudge.reports.blocks import Block, Heading, Line, mark_of, safe
from rejudge.reports.text import coloured
from rejudge.wording import count


def sections(findings: Findings) -> list[Iterator[Block]]:
    return [*answer(findings), *detail(findings)]


def answer(findings: Findings) -> list[Iterator[Block]]:
    of_docs = (dual.by_task, dual.docs_use, dual.targets)
    parts = (decision, *of_docs, comparison.with_baseline, comparison.since_earlier, tables.arms)
    return [part(findings) for part in parts]


def detail(findings: Findings) -> list[Iterator[Block]]:
    return [*figures(findings), evidence.problems(findings), *closing(findings)]


def figures(findings: Findings) -> list[Iterator[Block]]:
    parts = (tables.cases, tables.judges, tables.groups, tables.flaky_cases, comparison.left_out)
    return [part(findings) for part in parts]


def closing(findings: Findings) -> list[Iterator[Block]]:
    return [evidence.unfinished(findings), _notes(findings)]


def decision(findings: Findings) -> Iterator[Block]:
    gate = findings.gate
    subject = f"{safe(findings.suite)} on {safe(findings.experiment)}"
    yield Heading(f"{coloured(dual.verdict_word(findings), gate.decision, bold=True)}  {subject}{_totals(findings)}")
    failed = sum(check.decision == "fail" for check in gate.checks)
    for index, reason in enumerate(gate.reasons):
        yield Line(safe(reason), mark_of("fail" if index < failed else "inconclusive"))
    yield from (Line(safe(step), "→") for step in gate.advice)
    if gate.decision == "pass" and gate.checks:
        held = safe(gate.checks[0].reason) if len(gate.checks) == 1 else f"{len(gate.checks)} thresholds held"
        whose = f"{safe(gate.checks[0].judge)}: " if len(gate.checks) == 1 and gate.checks[0].judge else ""
        yield Line(whose + held, mark_of("pass"))
    if findings.stopped_early:
        spared = f"Stopped early: --adaptive spared {count(len(findings.absent), 'planned run')}."
        yield Line(f"{spared} Scores, intervals and Δ below are of the runs made, and are biased by the stop.", "*")


def _totals(findings: Findings) -> str:
    arms = findings.arms.to_pylist()
    if not arms:
        return ""
    lone = f", arm {safe(arms[0]['arm'])}" if len(arms) == 1 and arms[0]["arm"] != "default" else ""
    done = f"{sum(arm['completed'] for arm in arms):,} of {count(sum(arm['runs'] for arm in arms), 'run')} completed"
    if not (costs := [arm["cost_usd"] for arm in arms if arm["cost_usd"] is not None]):
        return f"{lone}: {done}"
    least = "at least " * any(arm["runs_without_cost"] for arm in arms)
    return f"{lone}: {done}, {least}${sum(costs):,.2f}{' (estimated)' * any(arm['cost_estimated'] for arm in arms)}"


def _notes(findings: Findings) -> Iterator[Block]:
    notes = findings.notes
    if any(tally.unjudged for tally in findings.tallies):
        notes = ["Some runs have no verdict from the judges as they stand. Run: rejudge judge SUITE", *notes]
    if notes:
        yield Heading("Notes")
        yield from (Line(safe(note), "-") for note in notes)
