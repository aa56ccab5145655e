"""A report as one HTML file, which has no script and fetches nothing."""

from rejudge.metrics.evidence import evidence_of
from rejudge.metrics.grids import trial_grid
from rejudge.metrics.report import Findings
from rejudge.reports import sections
from rejudge.reports.charts import scores
from rejudge.reports.charts.style import drawn
from rejudge.reports.html import experiment
from rejudge.reports.html.blocks import laid_out
from rejudge.reports.html.elements import Node, el, markup, no_links, section, standalone
from rejudge.store.database import Database
from rejudge.store.folder import Folder

MOST_CASES, MOST_EXAMPLES = 100, 15
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
{title}
<body style="max-width: 980px; margin: 24px auto 64px; padding: 0 16px">
{body}
</body>
</html>
"""


def render(findings: Findings, folder: Folder) -> str:
    title = el("title", f"{findings.gate.decision.upper()}: {findings.suite} on {findings.experiment}")
    return _PAGE.format(title=markup(title), body=standalone(body(findings, folder)))


def body(findings: Findings, folder: Folder, most_cases: int = MOST_CASES, most_examples: int = MOST_EXAMPLES) -> Node:
    examples = experiment.examples(findings, most_examples)
    with Database(folder) as db:
        trials = trial_grid(db, findings, most_cases)
        cited = evidence_of(db, [problem for group in examples.values() for problem in group])
    _, *answer = sections.answer(findings)
    return [
        experiment.gate(findings),
        laid_out(*answer),
        experiment.thresholds(findings),
        experiment.grid(trials, no_links),
        section("The arms compared", experiment.delta(findings), drawn(scores.quality_and_cost(findings)))
        if findings.baseline
        else None,
        experiment.failures(findings, examples, cited, no_links),
        section("Figures", laid_out(*sections.figures(findings), heading="h3")),
        laid_out(*sections.closing(findings)),
    ]
