"""The commands that write and check suites."""

import sys
from typing import Any

import click

import rejudge
from rejudge.cli import options

_asking = options.together(
    click.option("--model", metavar="NAME", help="The model to ask. Default: the one that judges."),
    click.option("--no-llm", is_flag=True, help="Ask no model, even if a key is set."),
    options.max_cost,
    options.store,
)


@click.command()
@click.option("--skill", metavar="NAME", help="The skill to test, or its folder. Default: the only one.")
@click.option("--docs", is_flag=True, help="Test whether an agent can work from the docs.")
@click.option("--prompt", metavar="RECIPE", help="As --docs, with your own instructions to the model.")
@click.option("--show-recipe", is_flag=True, help="Print the usual recipe, to copy for --prompt.")
@click.option("--rubric", is_flag=True, help="For a skill that reviews or writes to rules: a rubric suite.")
@click.option("--config", metavar="PATH", help="The suite's file. Default: eval.yaml, then eval/NAME/eval.yaml.")
@click.option("--update", is_flag=True, help="Analyze again, and only add what the suite lacks.")
@click.option("--assess", is_flag=True, help="Say which skills are worth a suite, and write nothing.")
@options.formats("table", "json", "csv")
@_asking
def analyze(show_recipe: bool, assess: bool, format: str, store: str | None, **given: Any) -> None:
    """Write a suite for a skill or for the docs, from what is in this folder.

    It needs no key. With one, a model adds its judgement, and each path that it names is checked.
    """
    from rejudge.authoring.advisor import prompt
    from rejudge.cli import authored

    opened = rejudge.open(store)
    if show_recipe:
        click.echo(prompt("docs"), nl=False)
    elif assess:
        authored.print_assessment(opened.assess(**{key: given[key] for key in ("model", "no_llm", "max_cost")}), format)
    else:
        authored.print_analysis(opened.analyze(**given), format)


@click.command()
@click.argument("suite", required=False)
@click.option("--config", metavar="PATH", hidden=True)
@click.option("--count", type=int, metavar="N", help="Add this many cases. Default: those that the dataset lacks.")
@click.option("--fill-gaps", is_flag=True, help="Add cases for docs that no case expects, the most read first.")
@click.option("--from-run", metavar="RUN", help="Make a regression case of a stored run.")
@click.option("--list", "list_seeds", is_flag=True, help="List the builtin seeds.")
@click.option("--dry-run", is_flag=True, help="Only say what would be made, and what it would cost.")
@options.formats("table", "json", "csv")
@_asking
def generate(
    suite: str | None, config: str | None, list_seeds: bool, format: str, store: str | None, **given: Any
) -> None:
    """Add cases to a suite's dataset. Each is checked, and none is overwritten.

    With no SUITE it takes the one in this folder, and analyzes first if there is none.
    """
    from rejudge.cli import authored

    if list_seeds:
        return authored.print_seeds(format)
    opened, suite = rejudge.open(store), suite or config
    if not suite and not given["dry_run"] and not opened.suite_files():
        authored.narrate(opened.analyze(model=given["model"], no_llm=given["no_llm"], max_cost=given["max_cost"]))
    return authored.print_generated(opened.generate(suite, **given), given["dry_run"], format)


@click.command()
@click.argument("suite", required=False)
@click.option("--schema", is_flag=True, help="Print the JSON Schema of eval.yaml, for an editor.")
@options.formats("table", "json", "csv")
@options.store
def validate(suite: str | None, schema: bool, format: str, store: str | None) -> None:
    """List all that is wrong with a suite of any dialect, and try its judges on stored runs.

    Exits with 2 if there is an error. Warnings do not count.
    """
    from rejudge.cli import BAD_INPUT, authored

    if schema:
        from rejudge.authoring.suite_schema import schema_text

        click.echo(schema_text(), nl=False)
        return
    validation = rejudge.open(store).validate(suite)
    authored.print_validation(validation, format)
    sys.exit(BAD_INPUT if validation.errors else 0)


def suite_for_run(store: str | None, agreed: bool = False) -> str:
    """For `run` with no SUITE: the one that is here, else a new one, which is shown before any agent starts."""
    from rejudge.cli import authored

    opened = rejudge.open(store)
    if opened.suite_files():
        return str(opened.the_suite())
    click.echo("There is no suite here yet, so this folder is analyzed first.\n", err=True)
    analysis = opened.analyze()
    authored.narrate(analysis)
    authored.narrate(opened.generate(analysis.suite))
    if not agreed and not (sys.stdin.isatty() and click.confirm("Run these cases?", err=True)):
        raise rejudge.RejudgeError(
            f"No agent was started. Read the suite and its cases, then: rejudge run {analysis.suite}"
        )
    return str(analysis.suite)


COMMANDS = (analyze, generate, validate)
