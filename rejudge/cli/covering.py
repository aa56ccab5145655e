"""`rejudge coverage`."""

from dataclasses import asdict
from typing import Any

import click

import rejudge
from rejudge.cli import options

_OF_CASES = ("missed", "cases", "triggers")
_LISTS = ("docs", "skills", *_OF_CASES, "case-docs", "paths", "sources")


@click.command()
@click.argument("folder", metavar="[DIR]", required=False)
@click.option("--suite", metavar="SUITE", help="Only its runs, held against what its cases expect.")
@click.option("--since", metavar="TIME", help="Only runs since then: 30d, 12h or 2027-01-04.")
@click.option("--experiment", metavar="NAME", help="Only this experiment's runs. Default: all.")
@click.option("--arm", metavar="NAME", help="Only this arm's runs.")
@click.option("--model", metavar="NAME", help="Only this model's runs.")
@click.option("--category", metavar="NAME", help="Only the suite's cases of this category.")
@click.option("--list", "listed", type=click.Choice(_LISTS), help="One table, whole. For json and csv: docs.")
@options.formats("table", "json", "csv")
@options.store
def coverage(folder: str | None, listed: str | None, format: str, store: str | None, **given: Any) -> None:
    """Show which docs and skills in DIR agents use, and which they never find."""
    if listed in _OF_CASES and not given["suite"]:
        raise click.UsageError(f"--list {listed} is about what a suite's cases expect. Give --suite SUITE.")
    import pyarrow as pa

    from rejudge.cli import console
    from rejudge.reports.coverage import render

    covered = rejudge.open(store).coverage(folder, **given).covered
    if format == "table" and listed is None:
        click.echo(render(covered), nl=False)
        return
    console.warn(covered.notes)
    rows = getattr(covered, (listed or "docs").replace("-", "_"))
    console.print_rows(pa.Table.from_pylist([asdict(rows)]) if listed == "sources" else rows, format)


COMMANDS = (coverage,)
