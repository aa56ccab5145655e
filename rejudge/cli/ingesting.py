"""`rejudge ingest`."""

from typing import Any

import click

import rejudge
from rejudge.cli import options


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@options.ingesting
@click.option("--suite", metavar="SUITE", help="Make these runs that suite's, for `judge` and `report`.")
@click.option("--watch", is_flag=True, help="Keep running, and store each run as its files come to rest.")
@options.engine
@options.store
def ingest(paths: tuple[str, ...], store: str | None, watch: bool, **given: Any) -> None:
    """Store the runs under each PATH. Running it again adds only what is new.

    PATH is a folder, a trace, a zip or tar archive, a URL of any of these, or - for standard input.
    Traces may be compressed.
    """
    from rejudge.cli import console

    opened = rejudge.open(store)
    if not watch:
        console.print_ingested(opened.ingest(*paths, **given), opened)
        return
    click.echo("Watching for runs. Ctrl-C stops it.", err=True)
    said: set[str] = set()
    for ingested in opened.watch(*paths, **given):
        ingested.warnings = [warning for warning in ingested.warnings if warning not in said]
        said.update(ingested.warnings)
        ingested.experiments = [one for one in ingested.experiments if one.new_runs or one.updated_runs]
        if ingested.experiments:
            console.print_ingested(ingested, opened)
        else:
            console.warn(ingested.warnings)


COMMANDS = (ingest,)
