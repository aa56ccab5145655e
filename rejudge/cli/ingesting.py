"""`rejudge ingest`."""

from typing import Any

import click

import rejudge
from rejudge.cli import options


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@options.ingesting
@click.option("--suite", metavar="SUITE", help="Make these runs that suite's, for `judge` and `report`.")
@options.store
def ingest(paths: tuple[str, ...], store: str | None, **given: Any) -> None:
    """Store the runs under each PATH. Running it again adds only what is new."""
    from rejudge.cli import console

    opened = rejudge.open(store)
    console.print_ingested(opened.ingest(*paths, **given), opened)


COMMANDS = (ingest,)
