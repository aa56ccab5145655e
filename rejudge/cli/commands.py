"""The commands. Each parses, calls one method of the API, and prints. Imports wait until a command runs."""

import sys
from typing import Any

import click

import rejudge
from rejudge.cli import options


@click.command()
@click.argument("suite")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@options.ingesting
@options.force
@options.reporting
@options.store
def score(suite: str, paths: tuple[str, ...], store: str | None, format: str, output: str | None, **given: Any) -> None:
    """Ingest runs, judge them and gate the result.

    With no PATH, reads the suite's usual runs folder, eval/runs/NAME. Of several experiments it gates the newest.
    Exits with 0 for pass, 1 for fail, 2 for bad input and 3 for inconclusive.
    """
    from rejudge.cli import console

    result = console.narrated(store).score(suite, *paths, **given)
    console.print_report(result, format, output)
    sys.exit(result.exit_status)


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


@click.command()
@click.argument("suite")
@options.force
@options.store
def judge(suite: str, store: str | None, **given: Any) -> None:
    """Give the suite's stored runs the verdicts that they lack."""
    from rejudge.cli import console

    console.print_judged(rejudge.open(store).judge(suite, **given))


@click.command()
@click.argument("suite", required=False)
@click.option("--experiment", metavar="NAME", help="Default: the suite's newest.")
@options.reporting
@options.store
def report(suite: str | None, store: str | None, format: str, output: str | None, **given: Any) -> None:
    """Report on stored verdicts, and gate them.

    With no SUITE, uses the one last applied. Exits as `score` does.
    """
    from rejudge.cli import console

    result = rejudge.open(store).report(suite, **given)
    console.warn(result.findings.warnings)
    console.print_report(result, format, output)
    sys.exit(result.exit_status)


@click.command()
@click.argument("query")
@options.formats("table", "json", "csv")
@options.store
def sql(query: str, format: str, store: str | None) -> None:
    """Run one SELECT over the store. Try "SHOW TABLES" or "DESCRIBE runs"."""
    from rejudge.cli import console
    from rejudge.reports.rows import write_rows

    opened = rejudge.open(store)
    if not opened.exists:
        console.warn([f"There is no store at {opened.path} yet, so every view is empty."])
    for piece in write_rows(opened.arrow(sys.stdin.read() if query == "-" else query), format):
        click.echo(piece, nl=False)


@click.command()
@click.argument("run")
@click.option("--full", is_flag=True, help="Show whole texts, and system events.")
@options.formats("table", "json")
@options.store
def show(run: str, full: bool, format: str, store: str | None) -> None:
    """Show a run's verdicts and events.

    RUN is a run's id or the start of it, a case, or EXPERIMENT/CASE.
    """
    from rejudge.reports import transcript
    from rejudge.reports.rows import to_json

    found = rejudge.open(store).show(run)
    click.echo(
        to_json(found.to_dict(), indent=2) + "\n" if format == "json" else transcript.render(found.view, full), nl=False
    )


@click.command()
@click.argument("name", required=False)
def builtins(name: str | None) -> None:
    """List the builtin judges, or print one's SQL to copy into a suite."""
    from rejudge.errors import suggest
    from rejudge.judges.builtins import builtin_named, builtin_names

    if name is None:
        for known in builtin_names():
            click.echo(f"{known}\n  {query.about if (query := builtin_named(known)) else ''}")
    elif query := builtin_named(name):
        click.echo(query.sql, nl=False)
    else:
        raise rejudge.RejudgeError(f"There is no SQL builtin '{name}'. {suggest(name, builtin_names())}")
