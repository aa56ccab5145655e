"""Times whole commands beside the yardstick, in one run, and prints the ratios. docs/speed.md has the method.

usage: python benchmarks/run.py TOOLS [--runs 2000] [--small 48] [--repeats 5] [--seed 1]

TOOLS is a folder with scale_corpus.py, which writes a project of N runs, and parse_baseline.py, the yardstick.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

REJUDGE = str(Path(sys.executable).with_name("rejudge"))
CHECKS = """\
name: bench
id: checks
dataset: {path: eval/cases}
outputs: [{tool: Read}]
judges:
  - {name: answered, check: 'return len(outputs["conversation"]) > 40'}
  - {name: exited, check: 'return outputs["exit_code"] == 0'}
  - {name: reads, check: 'return len(outputs["tool_calls"])'}
  - {name: keyed, check: 'return bool(annotations["expected_files"])'}
  - {name: clean, check: 'return not any(event.get("is_error") for event in outputs["events"])'}
"""


@dataclass
class Trial:
    name: str
    command: list[str]
    folder: Path
    before: Callable[[], object] = lambda: None

    def start(self) -> psutil.Popen:
        return psutil.Popen(self.command, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def seconds(self) -> float:
        self.before()
        began = time.perf_counter()
        status = subprocess.run(self.command, cwd=self.folder, capture_output=True, check=False)
        if status.returncode not in (0, 3):
            sys.exit(f"{self.name} ended with {status.returncode}:\n{status.stderr.decode()}")
        return time.perf_counter() - began

    def peak_megabytes(self) -> float:
        """Of all its processes together. Sampling slows them, so this run is not timed."""
        self.before()
        process, peak = self.start(), 0
        while process.poll() is None:
            try:
                peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
            except psutil.Error:
                continue
            time.sleep(0.01)
        return peak / 1e6


def trials_for(project: Path, runs: int) -> list[Trial]:
    def empty_store() -> None:
        shutil.rmtree(project / ".rejudge", ignore_errors=True)

    def cli(name: str, arguments: str, before: Callable[[], object] = lambda: None) -> Trial:
        return Trial(f"{name}, {runs:,} runs", [REJUDGE, *arguments.split()], project, before)

    def api(name: str, call: str, before: Callable[[], object] = lambda: None) -> Trial:
        command = [sys.executable, "-c", f"import rejudge; rejudge.open().{call}"]
        return Trial(f"{name} from Python, {runs:,} runs", command, project, before)

    (project / "checks.yaml").write_text(CHECKS)
    return [
        api("score into an empty store", "score('eval.yaml')", empty_store),
        cli("score into an empty store", "score eval.yaml", empty_store),
        cli("score with nothing new", "score eval.yaml"),
        cli("judge --force", "judge eval.yaml --force"),
        api("judge --force", "judge('eval.yaml', force=True)"),
        cli("report", "report eval.yaml"),
        cli("five check judges", "judge checks.yaml --force"),
    ]


def size_of(folder: Path, pattern: str) -> int:
    return sum(path.stat().st_size for path in folder.rglob(pattern) if path.is_file())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tools", type=Path)
    for name, default in (("runs", 2000), ("small", 48), ("repeats", 5), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        projects = {runs: Path(scratch, str(runs)) for runs in dict.fromkeys((2000, given.runs, given.small))}
        for runs, project in projects.items():
            grow = [sys.executable, given.tools / "scale_corpus.py", project, str(runs), str(given.seed)]
            subprocess.run(grow, check=True, stdout=subprocess.DEVNULL)
        large = projects[given.runs]
        baseline = [sys.executable, str(given.tools.resolve() / "parse_baseline.py"), "."]
        trials = [Trial("B: the yardstick, 2,000 runs", baseline, projects[2000])]
        trials += [*trials_for(large, given.runs), *trials_for(projects[given.small], given.small)[1:4]]
        trials.append(Trial("--help", [REJUDGE, "--help"], large))
        # In rounds, so that a slow spell of the machine falls on all alike.
        rounds = [[trial.seconds() for trial in trials] for _ in range(given.repeats)]
        medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
        for trial, seconds in zip(trials, medians, strict=True):
            print(f"{trial.name:<55}{seconds / medians[0]:>6.2f} B{seconds:>8.2f} s")
        print(f"{'peak memory of the first score':<55}{trials[2].peak_megabytes():>6.0f} MB")
        print(f"{'store / traces':<55}{size_of(large / '.rejudge', '*') / size_of(large / 'eval', 'stdout.log'):>6.2f}")


if __name__ == "__main__":
    main()
