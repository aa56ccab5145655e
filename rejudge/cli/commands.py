"""The commands. Each parses, calls one method of the API, and prints. Imports wait until a command runs."""

import sys
from typing import Any

import click

import rejudge
from rejudge.cli import options


def _start_database() -> None:
    from rejudge.store.connection import start_early

    start_early()


@click.command()
@click.argument("suite")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@options.ingesting
@click.option("--trials", type=int, metavar="N", help="For a rubric suite: how often each case is put to the model.")
@options.judging
@options.comparing
@options.reporting
@options.engine
@options.store
def score(suite: str, paths: tuple[str, ...], store: str | None, format: str, output: str | None, **given: Any) -> None:
    """Ingest runs, judge them and gate the result.

    With no PATH, reads the suite's usual runs folder, eval/runs/NAME. Of several experiments it gates the newest.
    Exits with 0 for pass, 1 for fail, 2 for bad input and 3 for inconclusive.
    """
    _start_database()
    from rejudge.cli import console

    if given.pop("dry_run"):
        return console.print_forecast(console.narrated(store).forecast(suite, *paths, find_runs=True, **given), format)
    result = console.narrated(store).score(suite, *paths, **given)
    console.print_report(result, format, output)
    sys.exit(result.exit_status)


@click.command()
@click.argument("suite")
@click.option("--try", "try_out", is_flag=True, help="Show which verdicts would flip, and record nothing.")
@options.judging
@options.comparing
@options.formats("table", "json", "csv")
@options.engine
@options.store
def judge(suite: str, store: str | None, try_out: bool, dry_run: bool, format: str, **given: Any) -> None:
    """Give the suite's stored runs the verdicts that they lack."""
    _start_database()
    from rejudge.cli import console

    if dry_run:
        console.print_forecast(rejudge.open(store).forecast(suite, **given), format)
    else:
        console.print_judged(rejudge.open(store).judge(suite, try_out=try_out, **given), format)


@click.command()
@click.argument("suite", required=False)
@click.option("--experiment", metavar="NAME", help="Default: the suite's newest.")
@click.option("--as-of", metavar="TIME", help="The report as it stood then: 2027-01-04T09:30 (UTC), a date, or 3d.")
@options.comparing
@options.reporting
@options.store
def report(suite: str | None, store: str | None, format: str, output: str | None, **given: Any) -> None:
    """Report on stored verdicts, and gate them.

    With no SUITE, uses the one last applied. Exits as `score` does.
    """
    _start_database()
    from rejudge.cli import console

    result = rejudge.open(store).report(suite, **given)
    console.warn(result.findings.warnings)
    console.print_report(result, format, output)
    sys.exit(result.exit_status)


@click.command()
@click.argument("suite")
@click.option("--judge", metavar="NAME", help="Only this judge's last change.")
@click.option(
    "--experiments", nargs=2, metavar="A B", help="List the cases that moved from A, which may be a branch, to B."
)
@options.formats("table", "json", "csv")
@options.store
def diff(suite: str, judge: str | None, experiments: tuple[str, str] | None, format: str, store: str | None) -> None:
    """List the verdicts that flipped with the last change to a judge, a key or a reader."""
    from rejudge.cli import console

    if experiments is None:
        return console.print_flips(rejudge.open(store).diff(suite, judge=judge).table, format)
    if judge is not None:
        raise click.UsageError("Give --judge or --experiments, not both.")
    moves = rejudge.open(store).diff_experiments(suite, *experiments)
    return click.echo(moves.render(), nl=False) if format == "table" else console.print_rows(moves.table, format)


@click.command()
@click.argument("given", metavar="RUN JUDGE VALUE | FILE.csv", nargs=-1, required=True)
@click.option("--note", metavar="TEXT", help="Why.")
@options.store
def label(given: tuple[str, ...], note: str | None, store: str | None) -> None:
    """Record your own verdict on a run, for `calibrate`.

    VALUE is pass, fail, a number or a label. A CSV file has the columns run_id, judge, value and, if you like, note.
    """
    if len(given) not in (1, 3):
        raise click.UsageError("Give RUN JUDGE VALUE, or one CSV file.")
    opened = rejudge.open(store)
    new = opened.label_from(given[0]) if len(given) == 1 else opened.label(*given, note=note)
    click.echo(f"Recorded {new} new label{'s' * (new != 1)}.")


@click.command()
@click.argument("suite")
@options.formats("table", "json", "csv")
@options.store
def calibrate(suite: str, format: str, store: str | None) -> None:
    """Show how far each judge agrees with your labels, and which cannot tell runs apart."""
    from rejudge.cli import console

    console.print_calibration(rejudge.open(store).calibrate(suite), format)


@click.command()
@click.argument("query")
@options.formats("table", "json", "csv")
@options.store
def sql(query: str, format: str, store: str | None) -> None:
    """Run one SELECT over the store. Try "SHOW TABLES" or "DESCRIBE runs"."""
    from rejudge.cli import console

    opened = rejudge.open(store)
    if not opened.exists:
        console.warn([f"There is no store at {opened.path} yet, so every view is empty."])
    console.print_rows(opened.arrow(sys.stdin.read() if query == "-" else query), format)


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


COMMANDS = (score, judge, report, diff, label, calibrate, sql, show, builtins)
