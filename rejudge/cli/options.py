"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def formats(*choices: str) -> Callable[[Command], Command]:
    return click.option("--format", type=click.Choice(choices), default=choices[0], show_default=True)


store = click.option(
    "--store", metavar="PATH", help="The store's folder. Default: $REJUDGE_STORE, else the nearest .rejudge/."
)
ingesting = _together(
    click.option("--layout", metavar="PATTERN", help="Where labels sit in paths: '{arm}/{case}-r{trial}.json'."),
    click.option("--experiment", metavar="NAME", help="The experiment's name. Default: its folder's."),
    click.option("--commit", metavar="SHA", help="The commit that these runs tested."),
    click.option("--branch", metavar="NAME", help="The branch that these runs tested."),
)
comparing = _together(
    click.option("--baseline", metavar="ARM", help="The arm that is only for comparison, and is not gated."),
    click.option("--against", metavar="NAME", help="The experiment that pairwise judges compare runs with."),
    click.option("--no-llm", is_flag=True, default=None, help="Ask no model, and gate on the verdicts there are."),
)
judging = _together(
    click.option("--force", is_flag=True, help="Compute every verdict again. Stored model replies are reused."),
    click.option("--dry-run", is_flag=True, help="Only count the model calls that are needed, and their cost."),
    click.option("--max-cost", type=float, metavar="USD", help="Start no model call that could spend more."),
    click.option("--batch", is_flag=True, default=None, help="Use Message Batches: half the price, but slower."),
    click.option("--concurrency", type=int, metavar="N", help="Model calls at once. Default: 8."),
)
reporting = _together(
    click.option("--threshold", type=float, metavar="X", help="The score, from 0 to 1, that every case needs."),
    click.option("--format", type=click.Choice(["table", "terminal", "json"]), default="table", metavar="[table|json]"),
    click.option("-o", "--output", metavar="FILE", help="Write the report to a file."),
)
