"""The runner's own cost for each run, with an agent that returns at once.

    python benchmarks/runner.py

It times `rejudge run` on a `repo` suite with few and with many runs. The slope is the cost of one more run: its
workspace, its process, and storing and judging it. The yardstick is `cp -a` and `rm -rf` of the same files.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FEW, MANY, REPEATS = 1, 41, 3
SUITE = """
dataset: {path: cases}
runner: {type: cli, workspace_mode: repo, command: [sh, -c, "echo done; echo x >> src/0/0.py; touch new"]}
judges: [{name: answered, sql: "SELECT run_id, final_text LIKE 'done%' AS value FROM runs"}]
"""


def make_project(root: Path, files: int) -> None:
    texts = {f"src/{n // 50}/{n}.py": os.urandom(2048).hex() for n in range(files)}
    for name, text in (texts | {"eval/eval.yaml": SUITE, "eval/cases/a/input.yaml": "prompt: go"}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)


def timed(command: list[str], cwd: Path) -> tuple[float, float]:
    """The least wall and processor seconds of a few tries."""
    tries = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as store:
            before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
            subprocess.run(command, cwd=cwd, env=os.environ | {"REJUDGE_STORE": store}, capture_output=True, check=True)
            tries.append((time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before))
    return min(wall for wall, _ in tries), min(cpu for _, cpu in tries)


def main() -> None:
    print("| Files | A command of one run (CPU) | Each further run (CPU) | CPU of `cp -a`, `rm -rf` | Ratio |")
    print("|---|---|---|---|---|")
    for files in (20, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            make_project(root := Path(folder, "project"), files)
            run = [sys.executable, "-m", "rejudge", "run", "eval/eval.yaml", "--trials"]
            few, many = (timed([*run, str(trials)], root) for trials in (FEW, MANY))
            wall, cpu = ((more - less) / (MANY - FEW) * 1000 for more, less in zip(many, few, strict=True))
            copying = timed(["sh", "-c", "cp -a src ../copy && rm -rf ../copy"], root)[1] * 1000
            first = f"{files:,} | {few[0]:.1f} s ({few[1]:.1f} s)"
            print(f"| {first} | {wall:.0f} ms ({cpu:.0f} ms) | {copying:.0f} ms | {cpu / copying:.2f} |")


if __name__ == "__main__":
    main()
