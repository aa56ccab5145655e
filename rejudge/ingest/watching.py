"""Telling when the files under some paths are worth ingesting again."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from rejudge.ingest.layouts.tree import scan

POLL_SECONDS = 1.0
BYTES_A_SECOND = 100_000
LONGEST_WAIT_SECONDS = 300.0
"""Each state of a growing trace is stored whole, so the larger it is, the longer it must rest before the next."""

_States = dict[str, tuple[int, int]]


def changes(paths: Sequence[str], store: str) -> Iterator[None]:
    """Yields at once, and then whenever a file has changed and come to rest."""
    while True:
        ingested = seen = _states(paths, store)
        yield
        due: dict[str, float] = {}
        while not due or time.monotonic() < min(due.values()):
            time.sleep(POLL_SECONDS)
            now = _states(paths, store)
            for path, state in now.items() - seen.items():
                rest = min(state[0] / BYTES_A_SECOND, LONGEST_WAIT_SECONDS) * (path in ingested)
                due[path] = time.monotonic() + POLL_SECONDS + rest
            seen = now


def _states(paths: Sequence[str], store: str) -> _States:
    states = {}
    for path in map(os.path.realpath, paths):
        for _, location in scan(path, store).all_files() if os.path.isdir(path) else [("", path)]:
            with suppress(OSError):
                status = os.stat(location)
                states[location] = status.st_size, status.st_mtime_ns
    return states
