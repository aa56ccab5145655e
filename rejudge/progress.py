"""A progress bar on standard error, shown only on a terminal and only once work has proved long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

QUIET_SECONDS = 0.7


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each amount of work done."""
    show_at = time.monotonic() + QUIET_SECONDS if sys.stderr.isatty() else float("inf")
    done = 0
    update: Callable[[int], None] | None = None

    def advance(amount: int) -> None:
        nonlocal done, update
        done += amount
        if update is None and time.monotonic() >= show_at:
            update = bar.enter_context(_bar(label, total))
        if update is not None:
            update(done)

    with ExitStack() as bar:
        yield advance


@contextmanager
def _bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)
