"""The Claude Code CLI, headless."""

import json
import os
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rejudge.agents.environment import for_job
from rejudge.agents.interface import Ending, Job
from rejudge.agents.process import run_agent, version_of
from rejudge.errors import RejudgeError
from rejudge.llm import claude_code
from rejudge.schemas.work import Setup, merged
from rejudge.suites.plugin_eval.folders import plugin_name

_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_", "ANTHROPIC_BEDROCK_", "ANTHROPIC_DEFAULT_"),
    "CLAUDE_CODE_USE_VERTEX": ("ANTHROPIC_VERTEX_", "ANTHROPIC_DEFAULT_", "CLOUD_ML_REGION", "GOOGLE_", "VERTEX_"),
}
_MEMORY = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules/**")


def version(setup: Setup) -> str:
    with TemporaryDirectory(prefix="rejudge-") as home:
        if said := version_of(_program(setup), claude_code.environment(Path(home))):
            return said
    raise RejudgeError(f"The Claude Code CLI does not start: {claude_code.INSTALL}.")


def run(job: Job) -> Ending:
    env = claude_code.environment(job.home)
    for switch, prefixes in _CLOUDS.items():
        if os.environ.get(switch):
            env |= {name: value for name, value in os.environ.items() if name.startswith((switch, *prefixes))}
    if job.setup.subagent_model:
        env["CLAUDE_CODE_SUBAGENT_MODEL"] = job.setup.subagent_model
    if job.setup.max_output_tokens:
        env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(job.setup.max_output_tokens)
    for skill in job.setup.skills:
        shutil.copytree(skill, Path(env["CLAUDE_CONFIG_DIR"], "skills", skill.name), symlinks=True, dirs_exist_ok=True)
    job = _with_full_skill_name(job)
    if job.traces_prompt:
        said = {"role": "user", "content": job.message}
        line = {"type": "user", "message": said, "timestamp": datetime.now(UTC).isoformat()}
        job.trace.write_text(json.dumps(line) + "\n")
    return run_agent(job, [*_program(job.setup), *_arguments(job)], for_job(job, env), job.message, job.trace)


def _with_full_skill_name(job: Job) -> Job:
    """Without its plugin's name, a skill called `review` would be taken for the CLI's own command."""
    for plugin in job.setup.plugins if job.skill else ():
        if (plugin / f"skills/{job.skill}").is_dir() or (plugin / f"commands/{job.skill}.md").is_file():
            return replace(job, skill=f"{plugin_name(plugin)}:{job.skill}")
    return job


def _program(setup: Setup) -> list[str]:
    return list(setup.command) or [claude_code.program() or ""]


def _arguments(job: Job) -> list[str]:
    setup = job.setup
    # In files, since they may hold secrets, which any user could read in a command line.
    settings, servers = job.home / "settings.json", job.home / "mcp.json"
    settings.write_text(json.dumps(_settings(job), default=str))
    servers.write_text(json.dumps({"mcpServers": job.servers}))
    values = {
        "output-format": "stream-json",
        "permission-mode": setup.permission_mode or "dontAsk",
        "settings": settings,
        "mcp-config": servers,
        # Only with somebody to ask does the CLI offer AskUserQuestion. The hook answers before anyone is asked.
        "permission-prompt-tool": job.intercept and "stdio",
        "model": setup.model,
        "effort": setup.effort,
        "append-system-prompt": setup.system_prompt,
        "max-turns": setup.max_turns,
        "max-budget-usd": setup.max_cost,
        "tools": None if setup.tools is None else ",".join(setup.tools),
        # A copy, since a session's file is appended to.
        "resume": job.history and shutil.copy(job.history, job.home / "history.jsonl"),
    }
    repeated = {
        "plugin-dir": setup.plugins,
        "add-dir": job.readable,
        # Unless they are named here, the CLI offers no Grep or Glob to an agent that may have no shell either.
        "allowedTools": ("Grep(./**)", "Glob(./**)", "Skill", *setup.allow),
    }
    pairs = [*values.items(), *((flag, one) for flag, listed in repeated.items() for one in listed)]
    flags = [f"--{flag}={value}" for flag, value in pairs if value is not None]
    return ["--print", "--verbose", "--strict-mcp-config", *flags]


def _settings(job: Job) -> Any:
    own = (*job.setup.plugins, job.home / ".claude" / "skills")
    settings: dict[str, Any] = {
        "permissions": {"allow": [f"Read(/{folder}/**)" for folder in own], "deny": list(job.setup.deny)},
        # The CLI looks for memory in every folder above the workspace, and the temporary folder may be in a home.
        "claudeMdExcludes": [str(folder / name) for folder in job.workspace.parents for name in _MEMORY],
    }
    if job.intercept:
        settings["hooks"] = {"PreToolUse": [{"hooks": [{"type": "http", "url": job.intercept}]}]}
    return merged(settings, job.setup.settings)
