"""The API's results as marimo and Jupyter show them."""

from collections.abc import Sequence

import pyarrow as pa

from rejudge.metrics.calibration import Agreement
from rejudge.metrics.coverage import Covered
from rejudge.metrics.report import Findings
from rejudge.metrics.run_view import RunView
from rejudge.metrics.search import Found
from rejudge.metrics.trials import MOST_FLIPS
from rejudge.reports import comparison
from rejudge.reports.html import coverage as of_coverage
from rejudge.reports.html import lab, runs, transcript
from rejudge.reports.html.blocks import laid_out
from rejudge.reports.html.elements import no_links, note, standalone
from rejudge.store.folder import Folder
from rejudge.wording import some


def report(findings: Findings, folder: Folder) -> str:
    from rejudge.reports.html.report import body

    return standalone(body(findings, folder, most_cases=15, most_examples=3))


def run(view: RunView) -> str:
    return standalone(
        transcript.heading(view), transcript.verdicts(view), transcript.events(view), transcript.files(view, {})
    )


def flips(table: pa.Table) -> str:
    judges = note("Of ", some(dict.fromkeys(table["judge"].to_pylist())), ":") if table.num_rows else None
    return standalone(judges, lab.flips(table.slice(0, MOST_FLIPS), table.num_rows, no_links))


def moves(table: pa.Table, before: str, after: str) -> str:
    return standalone(laid_out(comparison.moves(table, before, after), heading="h3"))


def calibration(agreements: Sequence[Agreement]) -> str:
    return standalone(lab.agreement(agreements, no_links))


def coverage(covered: Covered) -> str:
    return standalone(of_coverage.overview(covered), of_coverage.tree(covered), of_coverage.missed(covered, no_links))


def hits(found: Found) -> str:
    return standalone(runs.found(found))
