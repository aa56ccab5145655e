"""The demo's synthetic runs: four nights of an agent that answers questions, with a docs skill and without."""

import json
import random
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path
from typing import Any

import yaml

from rejudge.schemas.event import FORMAT

NIGHTS = {"night-1": 0.55, "night-2": 0.7, "night-3": 0.85, "night-4": 0.97}
"""How often the skill leads the agent to the right doc. Its author improves it each day."""
_UNAIDED = 0.45
_SEED = 1
_DECOYS = {"ci-token": "docs/legacy/ci.md"}
"""Old pages that draw the agent away from the right one."""
_OVERLOADED = ("night-2", "with", "plugin-order", 2)


class _Run:
    def __init__(self, project: Path, start: datetime, chance: random.Random) -> None:
        self._project, self._now, self._chance = project, start, chance
        self._context = 2400
        self.lines: list[dict[str, Any]] = []

    def add(self, type: str, **fields: Any) -> None:
        self._now += timedelta(seconds=self._chance.uniform(0.3, 1.5))
        self.lines.append({"type": type, "timestamp": self._now.isoformat(), **fields})

    def call(self, tool: str, output: str, agent: str | None = None, failed: bool = False, **input: str) -> None:
        id = f"call-{len(self.lines)}"
        self._think(agent)
        self.add("tool_call", id=id, tool=tool, input=input, agent_id=agent)
        self.add("tool_result", id=id, output=output, is_error=failed, agent_id=agent)

    def say(self, words: str, agent: str | None = None) -> None:
        self._think(agent)
        self.add("message", role="assistant", text=words, agent_id=agent)

    def text(self, path: str) -> str:
        return (self._project / path).read_text("utf-8")

    def read(self, path: str, agent: str | None = None) -> None:
        self.call("Read", self.text(path), agent, file_path=f"/kiln/{path}")

    def look_up(self, path: str) -> None:
        way = self._chance.choice(("read", "read", "shell", "shell", "delegate"))
        if way == "read":
            self.read(path)
        elif way == "shell":
            self.call("Bash", self.text(path), command=f"cat {path}")
        else:
            self._think(None)
            self.add("tool_call", id="helper", tool="Agent", input={"description": "Find the page that covers this"})
            found = "\n".join(f"{one}:1:{self.text(one).splitlines()[0]}" for one in ("docs/build/targets.md", path))
            self.call("Grep", found, "helper", pattern="^# ", path="docs", output_mode="content")
            self.read(path, "helper")
            self.say(f"It is in {path}.", "helper")
            self.add("tool_result", id="helper", output=f"It is in {path}.")

    def _think(self, agent: str | None) -> None:
        self._context += self._chance.randint(200, 900)
        written = self._chance.randint(30, 160)
        cost = round((self._context * 3 + written * 15) / 1e6, 6)
        self.add("model_call", input_tokens=self._context, output_tokens=written, cost_usd=cost, agent_id=agent)


def write_runs(project: Path) -> dict[tuple[str, str, str, int], bool]:
    """Into `project`/runs. Gives, by night, arm, case and trial, whether the agent saw the right doc."""
    first_night = datetime.now(UTC).replace(hour=1, minute=0, second=0, microsecond=0) - timedelta(days=len(NIGHTS))
    saw_doc = {}
    for case in sorted((project / "cases").iterdir()):
        given = yaml.safe_load(
            (case / "input.yaml").read_text("utf-8") + (case / "annotations.yaml").read_text("utf-8")
        )
        for (day, night), arm, trial in product(enumerate(NIGHTS), ("with", "without"), (1, 2, 3)):
            key = (night, arm, case.name, trial)
            chance = random.Random(f"{_SEED}{key}")
            run = _Run(project, first_night + timedelta(days=day, minutes=trial), chance)
            run.add("run_start", format=FORMAT, session_id=f"synthetic-{key}", cwd="/kiln", model="synthetic")
            run.add("message", role="user", text=given["prompt"])
            folder = project.joinpath("runs", *map(str, key))
            folder.mkdir(parents=True)
            if key == _OVERLOADED:
                run.add("run_end", outcome="operational_failure", failure_code="api_error", final_text="Overloaded")
            else:
                rate = (NIGHTS[night] if arm == "with" else _UNAIDED) * (0.5 if case.name in _DECOYS else 1)
                saw_doc[key] = chance.random() < rate
                answer = _work(run, given["expected_files"][0], _DECOYS.get(case.name), arm, saw_doc[key], chance)
                answer = next((line for line in answer.splitlines() if given["answer"] in line), answer)
                run.say(answer)
                run.add("run_end")
                (folder / "answer.txt").write_text(f"{answer}\n", "utf-8")
            (folder / "trace.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in run.lines), "utf-8")
    return saw_doc


def _work(run: _Run, doc: str, decoy: str | None, arm: str, finds_doc: bool, chance: random.Random) -> str:
    """The tool calls of one run. Gives the text that the agent then answers from."""
    if arm == "with":
        run.call("Skill", run.text("skills/kiln-docs/SKILL.md"), skill="kiln-docs")
        run.read("docs/index.md")
    else:
        run.call("Bash", "docs\nkiln.toml\nsrc", command="ls")
    if finds_doc:
        run.look_up(doc)
        return run.text(doc)
    if decoy:
        run.read(decoy)
        return "Pass the token with `--login`."
    if chance.random() < 0.4:
        run.call("Read", "The file is locked by another process.", failed=True, file_path=f"/kiln/{doc}")
    return run.text(doc) if chance.random() < 0.3 else "I could not find that in the docs."
