"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
_REPORTS = ("table", "json", "csv", "markdown", "html", "junit")


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def formats(*choices: str) -> Callable[[Command], Command]:
    return click.option("--format", type=click.Choice(choices), default=choices[0], show_default=True)


store = click.option(
    "--store", metavar="PATH|URL", help="A folder, or s3://bucket/prefix. Default: $REJUDGE_STORE, else .rejudge/."
)
engine = click.option(
    "--engine", type=click.Choice(["local", "ray"]), help="Where workers run. ray: at $RAY_ADDRESS, else here."
)
max_cost = click.option("--max-cost", type=float, metavar="USD", help="Start no model call that could spend more.")
ingesting = together(
    click.option("--layout", metavar="PATTERN", help="Where labels sit in paths: '{arm}/{case}-r{trial}.json'."),
    click.option("--experiment", metavar="NAME", help="The experiment's name. Default: its folder's."),
    click.option("--commit", metavar="SHA", help="The commit that these runs tested."),
    click.option("--branch", metavar="NAME", help="The branch that these runs tested."),
)
comparing = together(
    click.option("--baseline", metavar="ARM", help="The arm that is only for comparison, and is not gated."),
    click.option(
        "--against",
        metavar="NAME|BRANCH",
        help="Fail on a regression from this experiment, or a branch's newest complete one.",
    ),
    click.option("--judge-model", metavar="NAME", help="The model of every judge, in place of the suite's."),
    click.option("--no-llm", is_flag=True, default=None, help="Ask no model, and gate on the verdicts there are."),
)
judging = together(
    click.option("--force", is_flag=True, help="Compute every verdict again. Stored model replies are reused."),
    click.option("--dry-run", is_flag=True, help="Only count the model calls that are needed, and their cost."),
    max_cost,
    click.option("--batch", is_flag=True, default=None, help="Use Message Batches: half the price, but slower."),
    click.option("--concurrency", type=int, metavar="N", help="Model calls at once. Default: 8."),
)
reporting = together(
    click.option("--threshold", type=float, metavar="X", help="The score, from 0 to 1, that every case needs."),
    click.option("--min-delta", type=float, metavar="X", help="The least Δ over the baseline that each arm needs."),
    click.option(
        "--confidence",
        type=float,
        is_flag=False,
        flag_value=0.95,
        metavar="[LEVEL]",
        help="Gate on the ends of intervals, at 0.95 or LEVEL, and not on means.",
    ),
    click.option(
        "--format", type=click.Choice([*_REPORTS, "terminal", "md"]), default="table", metavar=f"[{'|'.join(_REPORTS)}]"
    ),
    click.option("-o", "--output", metavar="FILE", help="Write the report to a file."),
)
