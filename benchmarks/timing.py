"""Timing whole processes, and measuring their memory."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import psutil

REJUDGE = str(Path(sys.executable).with_name("rejudge"))
# As in an installed copy, bytecode is cached.
_ENVIRONMENT = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "REJUDGE_WORKERS") if name in os.environ}


@dataclass
class Trial:
    name: str
    command: Sequence[str | Path]
    folder: Path
    before: Callable[[], object] = lambda: None
    beside: "Trial | None" = None
    """Another trial that this one is a multiple of."""

    def run(self, watch: Callable[[subprocess.Popen], object] = lambda _: None) -> float:
        self.before()
        with TemporaryFile() as said:
            began = time.perf_counter()
            environment = _ENVIRONMENT | {"HOME": str(self.folder)}
            process = subprocess.Popen(self.command, cwd=self.folder, env=environment, stdout=said, stderr=said)
            watch(process)
            status = process.wait()
            seconds = time.perf_counter() - began
            if status not in (0, 3):
                said.seek(0)
                sys.exit(f"{self.name} ended with {status}:\n{said.read()[-2000:].decode(errors='replace')}")
        return seconds

    def with_memory(self) -> tuple[float, float]:
        """Seconds, and the peak megabytes of all its processes together. Sampling slows a short run."""
        peak = 0

        def sample(process: subprocess.Popen) -> None:
            nonlocal peak
            while process.poll() is None:
                with suppress(psutil.Error):
                    parent = psutil.Process(process.pid)
                    peak = max(peak, sum(one.memory_info().rss for one in (parent, *parent.children(True))))
                time.sleep(0.02)

        return self.run(sample), peak / 1e6


def medians(trials: Sequence[Trial], repeats: int) -> dict[str, float]:
    """In rounds, so that a slow spell of the machine falls on all alike."""
    rounds = [[trial.run() for trial in trials] for _ in range(repeats)]
    return {trial.name: statistics.median(times) for trial, *times in zip(trials, *rounds, strict=True)}


def emptying(folder: Path) -> Callable[[], None]:
    return lambda: shutil.rmtree(folder, ignore_errors=True)


def megabytes_in(folder: Path, pattern: str = "*") -> float:
    return sum(path.stat().st_size for path in folder.rglob(pattern) if path.is_file()) / 1e6
