"""`rejudge search` and `rejudge ui`."""

import click

import rejudge
from rejudge.cli import options


@click.command()
@click.argument("text")
@click.option("--experiment", metavar="NAME", help="Only this experiment's runs.")
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, metavar="N", help="Events to list.")
@options.formats("table", "json", "csv")
@options.store
def search(text: str, experiment: str | None, limit: int, format: str, store: str | None) -> None:
    """Find TEXT in all transcripts: messages, tool calls and their results.

    TEXT is taken literally, in any letter case. The newest runs come first.
    """
    from rejudge.cli import console
    from rejudge.reports import hits

    opened = rejudge.open(store)
    if not opened.exists:
        console.warn([f"There is no store at {opened.path} yet."])
    found = opened.search(text, experiment=experiment, limit=limit).found
    if format == "table":
        click.echo(hits.render(found), nl=False)
    else:
        console.print_rows(found.hits, format)
    click.echo(hits.totals(found), err=True)


COMMANDS = (search,)
