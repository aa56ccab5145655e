"""The parts of a page about one experiment: its gate, judges, grid of trials, Δ and evidence."""

from collections.abc import Iterator
from typing import Any

from rejudge.metrics.evidence import MOST_CITED, Evidence
from rejudge.metrics.grids import MOST_TRIALS, TrialGrid
from rejudge.metrics.report import Findings
from rejudge.reports import comparison, evidence, sections, tables
from rejudge.reports.charts import scores
from rejudge.reports.charts.style import drawn
from rejudge.reports.html.blocks import laid_out
from rejudge.reports.html.elements import (
    Clipped,
    Element,
    Linker,
    Name,
    Node,
    badge,
    dim,
    el,
    link,
    note,
    section,
    table,
    with_code,
)
from rejudge.reports.html.runs import run_link
from rejudge.wording import count

MOST_GROUPS = 12
_EVENT_CHARACTERS = 1200

Problem = dict[str, Any]


def gate(findings: Findings, whole: Findings | None = None) -> Element:
    """`whole` is the experiment, where `findings` has only some of its runs."""
    caveat = None
    if whole:
        caveat = el("p.dim", "Of the filtered runs only. The whole experiment: ", badge(whole.gate.decision))
    return el(f"div.banner.{findings.gate.decision}", laid_out(sections.decision(findings), heading="h1"), caveat)


def thresholds(findings: Findings) -> Element:
    charts = [drawn(chart) for chart in (scores.cases(findings), *scores.judges(findings)) if chart]
    return section("Thresholds", charts or note("No judge gave a pass, a fail or a number."))


def grid(trials: TrialGrid, linker: Linker) -> Element:
    def cell(runs: list[dict[str, Any]] | None) -> Node:
        return [_trial(run, linker) for run in runs] if runs else dim("not run")

    rows = [
        [link(linker("runs", case=case), Name(case, 90)), *(cell(own.get(arm)) for arm in trials.arms)]
        for case, own in trials.cases.items()
    ]
    header = ["Case", *(["Trials"] if trials.arms == ["default"] else (Name(arm, 40) for arm in trials.arms))]
    about = "Each trial's score: the weighted share of its judges that passed. The lowest cases come first."
    runs = [run for own in trials.cases.values() for arm in own.values() for run in arm]
    about += " With ?, a verdict is missing or an error." * any(run["success"] and run["unsure"] for run in runs)
    about += f" {len(rows):,} of {count(trials.all_cases, 'case')} are shown." * (trials.all_cases > len(rows))
    about += f" Trials after the first {MOST_TRIALS} are left out." * (trials.most_trials > MOST_TRIALS)
    return section("Cases and trials", el("div.grid-of-trials", table(header, rows)), about=about)


def _trial(run: dict[str, Any], linker: Linker) -> Element:
    if run["score"] is None:
        tone, text = "missing", "no score" if run["outcome"] == "completed" else run["failure_code"] or run["outcome"]
    elif run["success"] and run["unsure"]:
        tone, text = "missing", "? 100%"
    else:
        tone, text = ("pass", "✓") if run["success"] else ("fail", f"✗ {min(run['score'], 0.99):.0%}")
    address = run["run_id"] and linker("runs", run=run["run_id"])
    about = f"Trial {run['trial']}" + f", run {(run['run_id'] or '')[:8]}" * bool(run["run_id"])
    return el(f"{'a' if address else 'span'}.trial.{tone}", Clipped(text, 20), href=address, title=about)


def delta(findings: Findings) -> Element:
    return el("div", map(drawn, scores.forests(findings)))


def compared(findings: Findings) -> Element:
    if findings.baseline is None:
        one_arm = "These runs have one arm. Run the cases with and without your skill or docs to compare them."
        unnamed = "No arm is named as a baseline is, such as `without`. Set `defaults: {baseline: ARM}` in the suite."
        return el(
            "div.banner.plain", el("b", "No Δ"), el("p", with_code(unnamed) if findings.arms.num_rows > 1 else one_arm)
        )
    return el("div.banner.plain", laid_out(comparison.with_baseline(findings), heading="h3"))


def cost(findings: Findings) -> Element:
    chart = drawn(scores.quality_and_cost(findings)) or note("No arm has both a score and a recorded cost or tokens.")
    return section("Cost", chart, laid_out(tables.arms(findings), heading="h3"))


def examples(findings: Findings, most: int) -> dict[str, list[Problem]]:
    """The first failed verdicts under each title, with those that decided the gate first."""
    groups = list(evidence.problem_groups(findings).items())[:MOST_GROUPS]
    return {evidence.problem_title(findings, *key): group[:most] for key, group in groups}


def failures(findings: Findings, shown: dict[str, list[Problem]], cited: Evidence, linker: Linker) -> Element | None:
    if not shown:
        return None
    groups, most = evidence.problem_groups(findings), max(map(len, shown.values()))
    about = "Open a run for the events that its verdict cites, and its final answer."
    about += f" Runs after the first {most} of a judge are left out." * any(len(one) > most for one in groups.values())
    about += f" Also left out: {count(len(groups) - len(shown), 'more such list')}." * (len(groups) > len(shown))
    lists: list[Node] = [
        [el("h3", title), [_failure(one, cited, linker) for one in group]] for title, group in shown.items()
    ]
    return section("Evidence", lists, about=about)


def _failure(problem: Problem, cited: Evidence, linker: Linker) -> Element:
    why = [badge(problem["status"]), run_link(problem, linker), " — ", Clipped(problem["reason"] or "no reason", 600)]
    return el("details.problem", el("summary", why), _cited(problem, cited))


def _cited(problem: Problem, cited: Evidence) -> Iterator[Node]:
    def quote(seq: str, who: str, text: str | None) -> Element:
        body = el("pre", Clipped(text, _EVENT_CHARACTERS, as_line=False)) if text else dim("none recorded")
        return el("div.step", el("span.seq", seq), el("div", el("b", who), body))

    run_id = problem["run_id"]
    for seq in problem["evidence"][:MOST_CITED]:
        event = cited.events.get((run_id, seq))
        if event and event["kind"] != "result" and event["text"] != cited.answers.get(run_id):
            yield quote(
                str(seq), " ".join(filter(None, (event["tool"], event["kind"].removeprefix("tool_")))), event["text"]
            )
    yield quote("", "Final answer", cited.answers.get(run_id))
    yield note("The whole run: ", el("code", f"rejudge show {run_id[:8]}"))
