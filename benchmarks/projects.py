"""The projects that are timed: grown from real streams, or synthetic where a shape needs it."""

import json
import random
import subprocess
import sys
import uuid
from pathlib import Path

import yaml

RUNS = "eval/runs/bench"
CHECKS = [
    {"name": "answered", "check": 'return len(outputs["conversation"]) > 40'},
    {"name": "exited", "check": 'return outputs["exit_code"] == 0'},
    {"name": "reads", "check": 'return len(outputs["tool_calls"])'},
    {"name": "keyed", "check": 'return bool(annotations["expected_files"])'},
    {"name": "clean", "check": 'return not any(event.get("is_error") for event in outputs["events"])'},
]
_SMALL_JUDGES = [
    {"name": "docs", "builtin": "consulted_docs"},
    {"name": "budget", "builtin": "cost_budget", "arguments": {"max_cost_usd": 0.2}},
    {"name": "brief", "sql": "SELECT run_id, turns < 10 AS value FROM runs"},
]


def grown(tools: Path, project: Path, runs: int, seed: int) -> Path:
    if not project.exists():
        grow = [sys.executable, tools / "scale_corpus.py", project, str(runs), str(seed)]
        subprocess.run(grow, check=True, stdout=subprocess.DEVNULL)
    return project


def write_suite(path: Path, judges: list[dict], **more: object) -> None:
    path.write_text(yaml.safe_dump({"name": "bench", "dataset": {"path": "eval/cases"}, "judges": judges, **more}))


def synthetic(project: Path, cases: int) -> Path:
    """A suite of three judges and its cases, as yet without runs."""
    for case in range(cases):
        (folder := project / f"eval/cases/case-{case:06}").mkdir(parents=True)
        (folder / "input.yaml").write_text(f"prompt: question {case}\n")
        (folder / "annotations.yaml").write_text(f"expected_files: [docs/page-{case % 5}.md]\n")
    write_suite(project / "eval.yaml", _SMALL_JUDGES)
    return project


def write_night(folder: Path, cases: int, rng: random.Random, reads: int = 1, words: int = 20) -> Path:
    """An experiment with a file for each case."""
    folder.mkdir(parents=True)
    for case in range(cases):
        (folder / f"case-{case:06}.jsonl").write_text(stream(rng, reads, words))
    return folder


def write_outputs(project: Path, files: int, rng: random.Random) -> None:
    for run in (project / RUNS / "run-1/cases").iterdir():
        (run / "artifacts").mkdir()
        for number in range(files):
            (run / f"artifacts/note-{number}.md").write_text(_prose(rng, 200))


def stream(rng: random.Random, reads: int, words: int) -> str:
    """A Claude Code stream in which the agent reads pages and answers."""
    session = f"{rng.getrandbits(128):032x}"
    records: list[dict] = [{"type": "system", "subtype": "init", "cwd": "/project", "model": "claude-sonnet-4-6"}]
    for turn in range(reads):
        given = {"file_path": f"/project/docs/page-{rng.randrange(5)}.md"}
        call = {"type": "tool_use", "id": f"toolu_{turn}", "name": "Read", "input": given}
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": _prose(rng, words)}
        records.append({"type": "assistant", "message": {"id": f"msg_{turn}", "content": [call]}})
        records.append({"type": "user", "message": {"content": [result]}})
    totals = {"num_turns": reads + 1, "duration_ms": rng.randrange(60_000), "total_cost_usd": rng.random() / 4}
    records.append({"type": "result", "subtype": "success", "result": _prose(rng, 12), **totals})
    return "".join(json.dumps(record | {"session_id": session}) + "\n" for record in records)


def _prose(rng: random.Random, words: int) -> str:
    return rng.randbytes(words * 3).hex(" ", 3)


def copy_for_scout(project: Path, folder: Path) -> None:
    """Scout wants a file name for each trace, and an id and a time on each record."""
    (folder / "traces").mkdir(parents=True)
    for trace in project.rglob("stdout.log"):
        records = map(json.loads, trace.read_bytes().splitlines())
        stamped = (one | {"uuid": str(uuid.uuid4()), "timestamp": "2026-01-01T00:00:00Z"} for one in records)
        (folder / f"traces/{trace.parent.name}.jsonl").write_text("".join(json.dumps(one) + "\n" for one in stamped))
    (folder / "scanner.py").write_text(_SCANNER)


_SCANNER = """\
from inspect_scout import Result, Transcript, scanner


@scanner(messages="all")
def reads():
    async def scan(transcript: Transcript) -> Result:
        calls = (call for message in transcript.messages for call in getattr(message, "tool_calls", None) or ())
        return Result(value=any(call.function == "Read" for call in calls))

    return scan
"""
