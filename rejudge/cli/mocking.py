"""`rejudge mocks`."""

import os

import click

import rejudge
from rejudge.cli import options
from rejudge.wording import count, some


@click.group()
def mocks() -> None:
    """Write the files of a suite's MCP mocks."""


@mocks.command()
@click.argument("suite")
@click.argument("server")
@options.store
def capture(suite: str, server: str, store: str | None) -> None:
    """Start the real SERVER, and save its tools' descriptions as its mock's _tools.json. No tool is called."""
    from rejudge.reports.text import one_line

    file, tools = rejudge.open(store).capture_tools(suite, server)
    click.echo(one_line(f"Wrote {os.path.relpath(file)}, with {count(len(tools), 'tool')}: {some(tools, 12)}."))


@mocks.command()
@click.argument("suite")
@click.option("--experiment", metavar="NAME", help="Default: the suite's newest.")
@options.store
def adopt(suite: str, experiment: str | None, store: str | None) -> None:
    """Save agent mocks' answers beside the mocks, so that the same calls need no model."""
    from rejudge.reports.text import one_line

    adopted = rejudge.open(store).adopt_mocks(suite, experiment=experiment)
    for file in adopted.written:
        click.echo(one_line(os.path.relpath(file)))
    left_out = {
        f"{count(adopted.present, 'answer')} had a recording already": adopted.present,
        f"{count(adopted.outdated, 'answer')} came from a mock that has since changed": adopted.outdated,
        f"{count(adopted.unclean_runs, 'run')} failed, broke a guard or met an invented page": adopted.unclean_runs,
    }
    notes = "".join(f"; {note}" for note, number in left_out.items() if number)
    click.echo(f"Adopted {count(len(adopted.written), 'answer')}{notes}.", err=True)


COMMANDS = (mocks,)
