"""What commands print. Results go to standard output; progress and warnings go to standard error."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click
import pyarrow as pa

from rejudge.api import Store
from rejudge.api.results import Calibration, Report
from rejudge.judges.judging import Judged
from rejudge.judges.model.asking import Forecast
from rejudge.masking import masked
from rejudge.reports.rows import write_rows
from rejudge.reports.text import coloured, one_line
from rejudge.schemas.verdict import STATUSES
from rejudge.wording import count, some

if TYPE_CHECKING:
    from rejudge.ingest.pipeline import Ingested

MOST_WARNINGS = 20


def warn(warnings: list[str]) -> None:
    for warning in warnings[:MOST_WARNINGS]:
        click.echo(f"{coloured('warning:', 'error')} {one_line(masked(warning))}", err=True)
    if len(warnings) > MOST_WARNINGS:
        click.echo(f"... and {count(len(warnings) - MOST_WARNINGS, 'more warning')}", err=True)


def narrated(store: str | None) -> Store:
    """A store that says on standard error what each stage of `score` did."""

    def narrate(stage: "Ingested | Judged") -> None:
        warn(_warnings(stage) if isinstance(stage, Judged) else stage.warnings)
        if not isinstance(stage, Judged):
            runs, experiments = sum(one.runs for one in stage.experiments), len(stage.experiments)
            found = f"Found {count(runs, 'run')} in {count(experiments, 'experiment')}"
            click.echo(f"{found}; {stage.new_runs:,} new.", err=True)
        else:
            click.echo(f"{_judged_line(stage)}\n", err=True)

    return Store(store, narrate)


def print_ingested(ingested: "Ingested", store: Store) -> None:
    warn(ingested.warnings)
    for one in ingested.experiments:
        changes = [f"{one.new_runs:,} new" if one.new_runs or one.updated_runs else "nothing new"]
        changes += [f"{one.updated_runs:,} updated"] * bool(one.updated_runs)
        changes += [f"{count(len(one.left_out), 'file')} left out"] * bool(one.left_out)
        click.echo(f"{one_line(masked(one.experiment))}: {count(one.runs, 'run')} ({', '.join(changes)})")
    click.echo(f"Store: {one_line(str(store.path))}", err=True)


def print_rows(rows: pa.Table, format: str) -> None:
    for piece in write_rows(rows, format):
        click.echo(piece, nl=False)


def print_judged(judged: Judged, format: str) -> None:
    warn(_warnings(judged))
    if judged.flips is not None:
        click.echo(f"{_judged_line(judged)} Nothing was recorded.", err=True)
        print_flips(judged.flips, format)
        return
    click.echo(_judged_line(judged), err=format != "table")
    rows = [{"judge": name} | {one: counts.get(one, 0) for one in STATUSES} for name, counts in judged.computed.items()]
    if rows or format != "table":
        print_rows(pa.Table.from_pylist(rows), format)


def _warnings(judged: Judged) -> list[str]:
    """Judges that broke for one reason, such as a missing key, share a line."""
    broken: dict[str, list[str]] = {}
    for name, error in judged.errors.items():
        broken.setdefault(error, []).append(name)
    return [*judged.warnings, *(f"{some(names)} gave errors: {error}" for error, names in broken.items())]


def _judged_line(judged: Judged) -> str:
    computed = count(judged.new_verdicts, "verdict")
    calls = f" {judged.cost_said}." if judged.model_calls else ""
    return f"Judged {count(judged.runs, 'run')}: {computed} computed, {judged.reused:,} reused.{calls}"


def print_forecast(forecast: Forecast, format: str) -> None:
    least, most = forecast.least, forecast.most
    if format in ("json", "csv"):
        print_rows(
            pa.Table.from_pylist([asdict(least) | {"most_calls": most.calls, "most_usd": most.most_usd}]), format
        )
        return
    calls = count(least.calls, "model call") + f" (up to {most.calls:,} if votes split)" * (most.calls > least.calls)
    click.echo(f"Judging would make {calls}; {count(least.stored, 'reply', 'replies')} already stored would be reused.")
    if least.calls and least.cost_usd is not None:
        click.echo(
            f"About {least.input_tokens:,} input tokens and ${least.cost_usd:,.4f}; at most ${most.most_usd:,.4f}."
        )
    elif least.calls:
        click.echo(f"About {least.input_tokens:,} input tokens. The cost is unknown: {one_line(least.reason or '')}")


def print_flips(flips: pa.Table, format: str) -> None:
    from rejudge.reports import history

    if format == "table":
        click.echo(history.render_flips(flips), nl=False)
    else:
        print_rows(flips, format)


def print_calibration(calibration: Calibration, format: str) -> None:
    from rejudge.reports import history

    if format == "table":
        click.echo(history.render_calibration(calibration.judges), nl=False)
    else:
        print_rows(pa.Table.from_pylist(calibration.to_dicts()), format)


def print_report(report: Report, format: str, output: str | None) -> None:
    text = report.render(format)
    if output is None:
        click.echo(text, nl=False)
        return
    from rejudge.reports.dual import verdict_word

    Path(output).parent.mkdir(parents=True, exist_ok=True)
    Path(output).write_text(click.unstyle(text), "utf-8")
    click.echo(f"{verdict_word(report.findings)}: the report is in {output}", err=True)
