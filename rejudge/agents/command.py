"""Any command as the agent. What it prints is its answer, unless it writes a trace to $REJUDGE_TRACE."""

import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import msgspec

from rejudge.agents.environment import for_job, inherited
from rejudge.agents.interface import Ending, Job
from rejudge.agents.process import run_agent
from rejudge.errors import RejudgeError
from rejudge.schemas.event import Count, Dollars
from rejudge.schemas.work import Setup

_LONGEST_VARIABLE = 30_000
"""In characters. Linux refuses a variable of over 128 KiB."""


class _Metrics(msgspec.Struct):
    cost_usd: Dollars | None = None
    num_turns: Count | None = None
    token_usage: dict[str, Count | None] | None = None


def version(setup: Setup) -> str:
    if not setup.command:
        raise RejudgeError("An agent of type `cli` needs a command. Give it as runner.command.")
    if "{" not in (program := setup.command[0]) and "/" not in program and not shutil.which(program):
        raise RejudgeError(f"The agent's command starts with '{program}', but PATH has no such program.")
    return "cli"


def run(job: Job) -> Ending:
    setup, output = job.setup, job.workspace / "output"
    servers = job.home / "mcp.json"
    servers.write_text(json.dumps({"mcpServers": job.servers}))
    told = {
        "trace": job.trace,
        "case": job.case_id,
        "arm": job.arm,
        "trial": job.trial,
        "workspace": job.workspace,
        "model": setup.model,
        "prompt": job.message,
        "mcp_config": servers,
        "plugin_dirs": os.pathsep.join(map(str, setup.plugins)),
        "skill_dirs": os.pathsep.join(map(str, setup.skills)),
    }
    harness = {"agent": job.skill, "args": job.prompt, "output_dir": output, "timeout": f"{setup.timeout:g}"}
    harness |= {name: getattr(setup, name) for name in ("subagent_model", "effort", "system_prompt")}
    fields = {**told, **job.placeholders, **harness, "max_budget_usd": setup.max_cost}
    fields |= {name: told[name] for name in ("workspace", "model", "trace")}
    argv = [filled(word, fields) for word in setup.command]
    if any("{output_dir}" in word for word in setup.command):
        output.mkdir(exist_ok=True)
    env = inherited()
    env |= {f"REJUDGE_{name.upper()}": str(v or "") for name, v in told.items() if len(str(v)) < _LONGEST_VARIABLE}
    ending = run_agent(job, argv, for_job(job, env), job.message, job.trace.with_name("stdout.log"))
    return _with_metrics(ending, output / "metrics.json")


def filled(word: str, fields: dict[str, object]) -> str:
    """In one pass, so that braces in a value stay as they are. So does a placeholder that is unknown."""

    def value(named: re.Match[str]) -> str:
        return "" if (found := fields.get(named[1], named[0])) is None else str(found)

    return re.sub(r"(?<!\$)\{(\w+)\}", value, word)


def _with_metrics(ending: Ending, file: Path) -> Ending:
    if not file.is_file():
        return ending
    try:
        metrics = msgspec.json.decode(file.read_bytes(), type=_Metrics)
    except (OSError, ValueError) as error:
        return replace(ending, detail=ending.detail or f"output/metrics.json cannot be read: {error}")
    file.unlink()  # It is about the work, and no part of it.
    tokens = {name: count for name, count in (metrics.token_usage or {}).items() if count is not None}
    return replace(ending, cost_usd=metrics.cost_usd, turns=metrics.num_turns, tokens=tokens or None)
