"""The command that runs agents."""

import re
import signal
import sys
from typing import Any

import click

from rejudge.cli import options

_LISTS = ("--tag", "--allow-tools", "--disallow-tools")
_RULE = re.compile(r"[^\s,(]+(?:\(.*?\)(?=[\s,]|$))?")


class _ListsAfterSuite(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """After the suite, `--allow-tools Write Edit` is two tools, as it is for `claude plugin eval`."""
        spelt: list[str] = []
        for word in args:
            if len(spelt) > 2 and spelt[0][:1] != "-" and spelt[-2] in _LISTS and word[:1] != "-":
                spelt.append(spelt[-2])
            spelt.append(word)
        return super().parse_args(ctx, spelt)


def _split(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [rule for text in given for rule in _RULE.findall(text)]


@click.command(cls=_ListsAfterSuite)
@click.argument("suite", required=False)
@click.option("--case", "cases", metavar="GLOB", multiple=True, help="Only these cases.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only cases with one of these tags.")
@click.option("--arm", "arms", metavar="NAME", multiple=True, help="Only these arms.")
@click.option("--trials", "--runs", type=int, metavar="N", help="Runs of each case in each arm.")
@click.option("--ablation", type=click.Choice(["none", "with-without"]), help="Run without the skill or docs too.")
@click.option("--adaptive", is_flag=True, help="Spend trials only where the gate is still open.")
@click.option("--fresh", is_flag=True, help="Run the baseline again, though it is unchanged.")
@click.option("--agent", metavar="NAME", help="claude-code, codex, builtin or cli. Default: the suite's.")
@click.option("--model", metavar="NAME", help="The agent's model.")
@click.option("--effort", metavar="LEVEL", help="The agent's reasoning effort.")
@click.option("--plugin-dir", "plugin_dirs", metavar="DIR", multiple=True, help="Test this plugin, not the suite's.")
@click.option("--allow-tools", metavar="RULE", multiple=True, callback=_split, help="Grant tools: Write 'Bash(ls *)'.")
@click.option("--disallow-tools", metavar="RULE", multiple=True, callback=_split, help="Withhold tools.")
@click.option("--real-server", "real_servers", metavar="NAME", multiple=True, help="Start this real MCP server.")
@click.option("-j", "--jobs", type=int, metavar="N", help="Runs at once. Default: the suite's, or 1.")
@click.option("--retries", type=int, metavar="N", help="More attempts after an operational failure. Default: 2.")
@click.option("--max-cost", "--max-cost-usd", type=float, metavar="USD", help="The most to spend on agents and judges.")
@click.option("--dry-run", is_flag=True, help="Check the suite, and show the planned runs and their likely cost.")
@click.option("--keep-temp", is_flag=True, help="Keep each run's workspace.")
@click.option("--experiment", metavar="NAME", help="The experiment's name. Default: the suite's.")
@click.option("--commit", metavar="SHA", help="The commit under test. Default: the project's.")
@click.option("--branch", metavar="NAME", help="The branch under test. Default: the project's.")
@click.option("--yes", "-y", is_flag=True, help="Run a suite that had to be written first, without asking.")
@options.comparing
@options.reporting
@options.store
def run(
    suite: str | None, store: str | None, format: str, output: str | None, dry_run: bool, yes: bool, **given: Any
) -> None:
    """Run a suite's agents, then judge and gate their runs.

    With no SUITE, runs the project's, which is written first if there is none.
    Each run is stored as it ends. After Ctrl-C or a crash the same command resumes. Exits as `score` does.
    """
    import pyarrow as pa

    from rejudge.cli import console
    from rejudge.cli.authoring import suite_for_run
    from rejudge.masking import masked
    from rejudge.reports.text import one_line
    from rejudge.runner.experiment import Notice

    def tell(notice: Notice) -> None:
        if notice.is_warning:
            console.warn([notice.text])
        else:
            click.echo(one_line(masked(notice.text)), err=True)

    suite = suite or suite_for_run(store, agreed=yes or dry_run)
    given["hide"] = [output] if output else []
    if dry_run:
        outlook = console.narrated(store).plan(suite, **given)
        for notice in outlook.notices:
            tell(notice)
        return console.print_rows(pa.Table.from_pylist(outlook.rows), format if format in ("json", "csv") else "table")
    # CI ends a job with SIGTERM, after which the suite's hooks should still clear up.
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        result = console.narrated(store).run(suite, tell=tell, **given)
    finally:
        signal.signal(signal.SIGTERM, usual)
    console.print_report(result, format, output)
    sys.exit(result.exit_status)


COMMANDS = (run,)
