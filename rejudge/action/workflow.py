"""Speaking to the Actions runner."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from rejudge.masking import inert, masked


def set_outputs(**outputs: object) -> None:
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        for name, value in outputs.items():
            end = secrets.token_hex()
            text = str(value).lower() if isinstance(value, bool) else value
            file.write(f"{name.replace('_', '-')}<<{end}\n{text}\n{end}\n")


def annotate(level: str, message: str) -> None:
    escaped = inert(masked(message)).replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::{level} title=rejudge::{escaped}", flush=True)


@contextmanager
def commands_stopped() -> Iterator[None]:
    """The runner obeys lines of the log that start with `::`, and an agent may have written one."""
    resume = secrets.token_hex()
    print(f"::stop-commands::{resume}", flush=True)
    try:
        yield
    finally:
        print(f"\n::{resume}::", flush=True)


def cut(markdown: str, most_bytes: int) -> str:
    """At the end of a line, so that no escape or code span is left open."""
    data = markdown.encode(errors="replace")
    if len(data) <= most_bytes:
        return data.decode()
    more = b"\n\nThe rest is too long to show here.\n"
    return (data[: most_bytes - len(more)].rpartition(b"\n")[0] + more).decode()
