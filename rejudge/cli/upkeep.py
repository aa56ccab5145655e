"""`rejudge store` and its commands."""

from typing import TYPE_CHECKING, Any

import click

import rejudge
from rejudge.cli import options
from rejudge.wording import count, some

if TYPE_CHECKING:
    from rejudge.upkeep.verify import Problem

_MOST_RUNS = 10
_experiments = click.option("--experiment", metavar="NAME", multiple=True, help="All the runs of this experiment.")


@click.group("store")
def upkeep() -> None:
    """Check, tidy, merge or export the store, or forget runs."""


@upkeep.command()
@click.option("--drop-damaged", is_flag=True, help="Take damaged files out, so that their facts can be stored again.")
@options.formats("table", "json")
@options.store
def verify(store: str | None, drop_damaged: bool, format: str) -> None:
    """Check every file, and name the runs that damage touches.

    Exits with 0 if the store is whole, else with 2.
    """
    from rejudge.masking import masked
    from rejudge.reports.rows import to_json

    found = rejudge.open(store).verify(drop_damaged=drop_damaged)
    checked = f"{count(found.runs, 'run')} in {count(found.files, 'file')}, {_size(found.bytes)}"
    if format == "json":
        problems = [vars(one) | {"runs": [run._asdict() for run in one.runs]} for one in found.problems]
        click.echo(to_json(masked(vars(found) | {"ok": found.ok, "problems": problems}), indent=2))
    else:
        _say(*(line for problem in found.problems for line in _problem_lines(problem)))
    if not found.ok:
        raise rejudge.RejudgeError(f"The store has {count(len(found.problems), 'problem')}.")
    click.echo(f"The store is whole: {checked}.", err=format == "json")


@upkeep.command()
@options.store
def compact(store: str | None) -> None:
    """Merge small files, and delete those that nothing needs."""
    done = rejudge.open(store).compact()
    _say(f"{count(done.files_before, 'file')}, {_size(done.bytes_before)} -> {done.files:,}, {_size(done.bytes)}.")
    if done.waiting_files:
        _say(f"Another command may have the store open, so {count(done.waiting_files, 'replaced file')} will go later.")


@upkeep.command()
@options.engine
@options.store
def rebuild(store: str | None, engine: str | None) -> None:
    """Make the events, tool calls and totals again from the stored traces."""
    done = rejudge.open(store).rebuild(engine=engine)
    mended = f", and replaced {count(done.damaged_files, 'damaged file')}" * bool(done.damaged_files)
    _say(f"Read {count(done.traces, 'trace')} again{mended}.")


@upkeep.command()
@click.argument("others", metavar="STORE...", nargs=-1, required=True)
@click.option("--experiment", metavar="NAME", help="Also make one experiment of the runs that they bring.")
@options.store
def merge(others: tuple[str, ...], experiment: str | None, store: str | None) -> None:
    """Add the runs, verdicts and model replies of other stores to this one."""
    done = rejudge.open(store).merge(*others, experiment=experiment)
    added = (
        count(done.runs, "run"),
        count(done.verdicts, "verdict"),
        count(done.replies, "model reply", "model replies"),
    )
    _say("Added {}, {} and {}.".format(*added))
    _say(*(f"Renamed an experiment {old} to {new}, as names are numbered by age." for old, new in done.renamed))
    if done.forgotten:
        _say(f"Forgot {count(done.forgotten, 'run')}, as another store had.")


@upkeep.command()
@click.argument("to", metavar="FOLDER")
@options.formats("original", "parquet", "jsonl", "atif")
@click.option("--run", metavar="RUN", multiple=True, help="Only this run.")
@_experiments
@click.option("--exact", is_flag=True, help="Do not mask secrets.")
@options.store
def export(to: str, store: str | None, **given: Any) -> None:
    """Write runs to a new FOLDER: their files, the tables, or ATIF trajectories."""
    from rejudge.cli import console

    done = rejudge.open(store).export(to, **given)
    if done.left_out:
        files = count(len(done.left_out), "binary file")
        console.warn([f"Left out {files}, which cannot be masked: {some(done.left_out)}. --exact writes them all."])
    how = "unmasked" if given["exact"] else "with secrets masked"
    _say(f"Wrote {count(done.runs, 'run')} to {count(done.files, 'file')} in {done.path}, {how}.")


@upkeep.command()
@click.argument("runs", metavar="[RUN_ID]...", nargs=-1)
@_experiments
@click.option("--with-shared", is_flag=True, help="Also forget the other runs that hold the same trace.")
@options.store
def forget(runs: tuple[str, ...], store: str | None, **given: Any) -> None:
    """Take runs off the disk for good, with their outputs, verdicts and model replies.

    No later ingest or merge brings them back. This cannot be undone.
    """
    done = rejudge.open(store).forget(*runs, **given)
    replies = count(done.replies, "model reply", "model replies")
    _say(f"Forgot {count(len(done.runs), 'run')} and {replies}." if done.runs else "That was forgotten already.")
    _say(*_run_lines(done.runs))
    if done.files_kept:
        _say(f"Kept {count(done.files_kept, 'file')} that other runs have too.")


def _problem_lines(problem: "Problem") -> list[str]:
    touches = f", which touches {count(len(problem.runs), 'run')}:" if problem.runs else "."
    return [problem.what + touches, *_run_lines(problem.runs), f"  {problem.remedy}"]


def _run_lines(runs: list[Any]) -> list[str]:
    more = [f"  and {len(runs) - _MOST_RUNS:,} more"] * (len(runs) > _MOST_RUNS)
    return [*(f"  {run}" for run in runs[:_MOST_RUNS]), *more]


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 100_000 else f"{size / 1e3:.0f} kB"


def _say(*lines: str) -> None:
    from rejudge.masking import inert, masked

    for line in lines:
        click.echo(inert(masked(line)))


COMMANDS = (upkeep,)
