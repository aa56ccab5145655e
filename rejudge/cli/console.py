"""What commands print. Results go to standard output; progress and warnings go to standard error."""

from collections import Counter
from pathlib import Path

import click

from rejudge.api import Store
from rejudge.api.results import Report
from rejudge.ingest.pipeline import Ingested
from rejudge.judges.judging import Judged
from rejudge.masking import masked
from rejudge.reports import terminal
from rejudge.reports.rows import to_json
from rejudge.reports.text import coloured, one_line, table
from rejudge.schemas.verdict import STATUSES
from rejudge.wording import count

MOST_WARNINGS = 20


def warn(warnings: list[str]) -> None:
    for warning in warnings[:MOST_WARNINGS]:
        click.echo(f"{coloured('warning:', 'error')} {one_line(masked(warning))}", err=True)
    if len(warnings) > MOST_WARNINGS:
        click.echo(f"... and {count(len(warnings) - MOST_WARNINGS, 'more warning')}", err=True)


def narrated(store: str | None) -> Store:
    """A store that says on standard error what each stage of `score` did."""

    def narrate(stage: Ingested | Judged) -> None:
        warn(stage.warnings)
        if isinstance(stage, Ingested):
            runs, experiments = sum(one.runs for one in stage.experiments), len(stage.experiments)
            found = f"Found {count(runs, 'run')} in {count(experiments, 'experiment')}"
            click.echo(f"{found}; {stage.new_runs:,} new.", err=True)
        else:
            click.echo(f"{_judged_line(stage)}\n", err=True)

    return Store(store, narrate)


def print_ingested(ingested: Ingested, store: Store) -> None:
    warn(ingested.warnings)
    for one in ingested.experiments:
        changes = [f"{one.new_runs:,} new" if one.new_runs or one.updated_runs else "nothing new"]
        changes += [f"{one.updated_runs:,} updated"] * bool(one.updated_runs)
        changes += [f"{count(len(one.left_out), 'file')} left out"] * bool(one.left_out)
        click.echo(f"{one_line(masked(one.experiment))}: {count(one.runs, 'run')} ({', '.join(changes)})")
    click.echo(f"Store: {one_line(str(store.path))}", err=True)


def print_judged(judged: Judged) -> None:
    warn([*judged.warnings, *(f"judge '{name}': {error}" for name, error in judged.errors.items())])
    click.echo(_judged_line(judged))
    totals = sum(map(Counter, judged.computed.values()), Counter[str]())
    columns = [status for status in STATUSES if totals[status]]
    rows = [
        [one_line(name), *(f"{counts.get(status, 0):,}" for status in columns)]
        for name, counts in judged.computed.items()
    ]
    if rows:
        click.echo("\n".join(table(["judge", *columns], rows, right=range(1, len(columns) + 1))))


def _judged_line(judged: Judged) -> str:
    computed = count(judged.new_verdicts, "verdict")
    return f"Judged {count(judged.runs, 'run')}: {computed} computed, {judged.reused:,} reused."


def print_report(report: Report, format: str, output: str | None) -> None:
    text = to_json(report.to_dict(), indent=2) + "\n" if format == "json" else terminal.render(report.findings)
    if output is None:
        click.echo(text, nl=False)
        return
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    Path(output).write_text(click.unstyle(text), "utf-8")
    click.echo(f"{report.gate.decision.upper()}: the report is in {output}", err=True)
