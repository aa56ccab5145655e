"""Times whole commands beside the yardstick, in one run, and prints the ratios. docs/speed.md has the method.

TOOLS is a folder with scale_corpus.py, which writes a project of N runs, and parse_baseline.py, the yardstick.
"""

import argparse
import os
import random
import shutil
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import projects
from projects import CHECKS, RUNS, synthetic, write_night, write_suite
from timing import REJUDGE, Trial, emptying, medians, megabytes_in

import rejudge

QUICK = ("small", "main")
FULL = (*QUICK, "large", "tiny", "huge", "judges", "outputs", "commits")
FIRST, AGAIN, FORCE, REPORT = "score into an empty store", "score with nothing new", "judge --force", "report"
_COMMANDS = {
    FIRST: ("score eval.yaml", "score('eval.yaml')"),
    AGAIN: ("score eval.yaml", "score('eval.yaml')"),
    FORCE: ("judge eval.yaml --force", "judge('eval.yaml', force=True)"),
    REPORT: ("report eval.yaml", "report('eval.yaml')"),
}
_FLOOR = """\
import os, click, duckdb, msgspec, pyarrow.parquet, yaml
from pydantic import BaseModel, Field
duckdb.connect()
os._exit(0)
"""


def command(name: str, project: Path, arguments: str, **more: object) -> Trial:
    return Trial(name, [REJUDGE, *arguments.split()], project, **more)


def each_command(project: Path, suffix: str = "", from_python: bool = False) -> list[Trial]:
    trials = []
    for name, (arguments, call) in _COMMANDS.items():
        before = {"before": emptying(project / ".rejudge")} if name == FIRST else {}
        trials.append(command(name + suffix, project, arguments, **before))
        if from_python:
            script = [sys.executable, "-c", f"import rejudge; rejudge.open().{call}"]
            trials.append(replace(trials[-1], name=f"{name}, from Python", command=script))
    return trials


@dataclass
class Shapes:
    """Each public method sets up one shape, and prints its figures."""

    tools: Path
    scratch: Path
    seed: int
    repeats: int
    scout_command: Path | None

    def __post_init__(self) -> None:
        self._rng = random.Random(self.seed)
        self._yardstick = Trial("B", [sys.executable, self.tools / "parse_baseline.py", "."], self._grown(2000))

    def small(self) -> None:
        project = self._grown(48)
        floor = Trial("importing the libraries, and no more", [sys.executable, "-c", _FLOOR], project)
        self._time("48 runs", [*each_command(project, from_python=True), command("--help", project, "--help"), floor])

    def main(self) -> None:
        project = self._grown(2000)
        trials = each_command(project, from_python=True)
        write_suite(project / "checks.yaml", CHECKS, outputs=[{"tool": "Read"}])
        self._time("2,000 runs", [*trials, command("five check judges", project, "judge checks.yaml --force")])
        self._weigh(trials[0])

    def large(self) -> None:
        project, smaller, few = self._grown(20_000), each_command(self._grown(2000), ", 2,000 runs"), self._grown(200)
        trials = each_command(project, from_python=True)
        self._time("20,000 runs", [replace(trials[0], beside=smaller[0]), *trials[1:]], min(3, self.repeats))
        self._weigh(trials[0])
        each_command(few)[0].run()
        reports = []
        for format in ("table", "json"):
            report = f"report eval.yaml --format {format}"
            reports.append(command(f"report as {format}", project, report))
            reports[-1].beside = command(f"report as {format}, 200 runs", few, report)
        self._time("20,000 runs beside fewer", reports)
        for cases, folder in (("20,000", project), ("50", self.scratch / "night")):
            adding = self._adding(project, folder / "eval.yaml")
            self._time(f"Adding to 20,000 runs, the suite with {cases} cases", [adding])

    def tiny(self) -> None:
        project = synthetic(self.scratch / "tiny", 20_000)
        write_night(project / RUNS, 20_000, self._rng)
        self._time_and_weigh("20,000 tiny runs", each_command(project))

    def huge(self) -> None:
        project = synthetic(self.scratch / "huge", 4)
        write_night(project / RUNS, 4, self._rng, reads=10_000, words=450)
        self._time_and_weigh("4 runs of 10,000 tool calls each", each_command(project))

    def judges(self) -> None:
        project = self._grown(2000)
        each_command(project)[0].run()
        query = "SELECT run_id, count(*) > {} AS value FROM tool_calls GROUP BY run_id"
        write_suite(project / "many.yaml", [{"name": f"j{n}", "sql": query.format(n)} for n in range(50)])
        trials = [command(name, project, _COMMANDS[name][0].replace("eval", "many")) for name in (FORCE, REPORT)]
        self._time("2,000 runs, 50 SQL judges", trials)

    def outputs(self) -> None:
        project = projects.grown(self.tools, self.scratch / "outputs", 200, self.seed)
        projects.write_outputs(project, 100, self._rng)
        judge = {"name": "notes", "check": 'return sum(map(len, outputs["files"].values())) > 100_000'}
        write_suite(project / "eval.yaml", [judge], outputs=[{"path": "artifacts"}])
        self._time_and_weigh("200 runs with 100 output files each, all read by a check judge", each_command(project))

    def commits(self) -> None:
        project, compacted = synthetic(self.scratch / "commits", 2), self.scratch / "compacted"
        store = rejudge.open(project / ".rejudge")
        for night in range(500):
            store.ingest(write_night(project / RUNS / f"night-{night}", 2, self._rng))
            store.judge(project / "eval.yaml")
        shutil.copytree(project / ".rejudge", compacted)
        command("compact", project, f"store compact --store {compacted}").run()
        trials = []
        for name in (AGAIN, REPORT, FORCE):
            arguments = _COMMANDS[name][0] + f" {RUNS}/night-499" * (name == AGAIN)
            beside = command(f"{name}, compacted", project, f"{arguments} --store {compacted}")
            trials.append(command(name, project, arguments, beside=beside))
        self._time("After 1,000 small commits", trials)

    def million(self) -> None:
        project = synthetic(self.scratch / "million", 1000)
        nights = [f"{RUNS}/night-{night}" for night in range(1000)]
        for night in nights:
            write_night(project / night, 1000, self._rng)
        print("\nA million tiny runs in 1,000 experiments, once")
        for arguments in (f"ingest {' '.join(nights)}", "judge eval.yaml", "report eval.yaml"):
            name, before = arguments.split()[0], sum(os.times()[2:4])
            seconds, peak = command(name, project, arguments).with_memory()
            busy = sum(os.times()[2:4]) - before
            print(f"  {name:<12}{seconds:>8.1f} s{busy:>8.1f} s of CPU{peak:>8,.0f} MB", flush=True)
        self._size(project)

    def scout(self) -> None:
        for runs in (48, 2000):
            projects.copy_for_scout(self._grown(runs), folder := self.scratch / f"scout-{runs}")
            scout = self.scout_command
            trials = [
                Trial("import", [scout, "import", "claude_code", "-P", "path=traces", "-T", "db"], folder),
                Trial("scan with one judge", [scout, "scan", "scanner.py", "-T", "db", "--display", "none"], folder),
            ]
            self._time(f"Inspect Scout, {runs:,} runs, once", trials, repeats=1)

    def _grown(self, runs: int) -> Path:
        return projects.grown(self.tools, self.scratch / str(runs), runs, self.seed)

    def _adding(self, project: Path, suite: Path) -> Trial:
        night = self.scratch / "night"

        def write_new_runs() -> None:
            emptying(night)()
            projects.grown(self.tools, night, 50, self._rng.getrandbits(32))

        arguments = f"score {suite} {night / RUNS} --store"
        empty = command("empty store", project, f"{arguments} {night / 'store'}", before=write_new_runs)
        return command("score 50 new runs", project, f"{arguments} .rejudge", before=write_new_runs, beside=empty)

    def _time(self, title: str, trials: list[Trial], repeats: int | None = None) -> None:
        every = [self._yardstick, *(one for trial in trials for one in (trial.beside, trial) if one)]
        seconds = medians(every, repeats or self.repeats)
        print(f"\n{title} (B is {seconds['B']:.2f} s)")
        for trial in trials:
            own, other = seconds[trial.name], trial.beside and trial.beside.name
            times = f"{own / seconds[other]:>7.2f}× {other}" if other else ""
            print(f"  {trial.name:<42}{own / seconds['B']:>6.2f} B{own:>8.2f} s{times}", flush=True)

    def _time_and_weigh(self, title: str, trials: list[Trial]) -> None:
        self._time(title, trials, min(3, self.repeats))
        self._weigh(trials[0])

    def _weigh(self, first: Trial) -> None:
        print(f"  peak memory of the first score: {first.with_memory()[1]:,.0f} MB")
        self._size(first.folder)

    def _size(self, project: Path) -> None:
        store, given = megabytes_in(project / ".rejudge"), megabytes_in(project / RUNS)
        print(f"  store: {store:,.1f} MB, {store / given:.2f} of the {given:,.0f} MB given", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tools", type=Path, metavar="TOOLS")
    parser.add_argument("--full", action="store_true", help="every shape but the million")
    parser.add_argument("--shapes", nargs="*", choices=(*FULL, "million"), default=QUICK)
    parser.add_argument("--scout", type=Path, metavar="COMMAND", help="Inspect Scout's `scout`, to time it too")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        scout = given.scout and given.scout.absolute()
        shapes = Shapes(given.tools.resolve(), Path(scratch), given.seed, given.repeats, scout)
        for name in (*(FULL if given.full else given.shapes), *["scout"] * bool(scout)):
            getattr(shapes, name)()


if __name__ == "__main__":
    main()
