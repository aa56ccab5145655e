"""The command line."""

import gc
import io
import os
import signal
import sys
from contextlib import suppress
from itertools import pairwise
from typing import Any, NoReturn

import click

import rejudge
from rejudge.cli import authoring, commands, covering, demo, exploring, ingesting, mocking, running, summarising, upkeep
from rejudge.errors import OUR_FAULT

BAD_INPUT, INTERRUPTED = 2, 130
GC_THRESHOLDS = (200_000, 20, 50)
"""A command makes many long-lived objects and few cycles, so the usual frequent collections only cost time."""
_SECTIONS = {
    "Start": ("demo", "score", "run"),
    "Step by step": ("ingest", "judge", "report"),
    "Explore": ("ui", "coverage", "summary", "show", "search", "sql"),
    "Improve judges": ("diff", "label", "calibrate", "builtins"),
    "Write suites": ("analyze", "generate", "validate", "mocks"),
    "Upkeep": ("store",),
}


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:{width}}", self.commands[name].get_short_help_str(200)) for name in names])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The level after --confidence may be left out, and then a path that follows is not one."""
        for index, (given, following) in enumerate(pairwise(args)):
            if given == "--confidence" and not following.replace(".", "", 1).isdigit():
                args[index] = "--confidence=0.95"
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """Status 1 means a failed gate, so nothing else may end with it, as click's own errors and crashes would."""
        try:
            return super().invoke(ctx)
        except (click.UsageError, click.exceptions.Exit):
            raise
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(128 + signal.SIGPIPE)
        except KeyboardInterrupt:
            click.echo("Interrupted. The store is whole; run the command again to finish.", err=True)
            sys.exit(INTERRUPTED)
        except rejudge.RejudgeError as error:
            _fail(str(error))
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except Exception:
            import traceback

            _fail(f"{traceback.format_exc()}{OUR_FAULT}")


def _fail(message: str) -> NoReturn:
    from rejudge.masking import inert, masked

    click.echo(f"{click.style('error:', fg='red')} {inert(masked(message))}", err=True)
    sys.exit(BAD_INPUT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(rejudge.__version__, prog_name="rejudge")
def cli() -> None:
    """Keep every agent run, judge it, and judge it again when a judge changes.

    Start with `rejudge demo`, then `rejudge score SUITE PATH`.
    """


for module in (commands, ingesting, running, mocking, authoring, covering, summarising, exploring, upkeep, demo):
    for command in module.COMMANDS:
        cli.add_command(command)


def main() -> None:
    gc.set_threshold(*GC_THRESHOLDS)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="rejudge")
    except SystemExit as ending:
        # Everything is closed and on the disk by now, and taking the interpreter apart would only add time.
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(int(ending.code or 0))
