"""`rejudge summary`."""

import click

import rejudge
from rejudge.cli import options

_ON_SCREEN = (
    *("experiment", "decision", "runs", "completed", "arm", "score", "delta", "delta_low", "delta_high", "cost_usd"),
    *("target", "pages", "readiness", "source_coverage_ratio", "routing_accuracy", "repeat_build_hash_match"),
    "agent_task_passed",
)


@click.command()
@click.argument("suite", required=False)
@click.option("--baseline", metavar="ARM", help="The arm that the others are compared with.")
@options.formats("table", "json", "csv")
@options.store
def summary(suite: str | None, baseline: str | None, format: str, store: str | None) -> None:
    """List a row for each experiment of a suite, or for each docs target.

    With no SUITE, lists the newest build of every docs target if the store has any, else the suite last applied.
    JSON and CSV have more columns than the table.
    """
    from rejudge.cli import console

    rows = rejudge.open(store).summary_table(suite, baseline=baseline)
    shown = [name for name in rows.column_names if name in _ON_SCREEN or format != "table"]
    console.print_rows(rows.select(shown), format)


COMMANDS = (summary,)
