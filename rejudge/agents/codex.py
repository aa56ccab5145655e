"""The Codex CLI, by `codex exec`."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from tempfile import TemporaryDirectory
from typing import Any

from rejudge.agents.codex_meter import Meter
from rejudge.agents.environment import scrubbed
from rejudge.agents.interface import Ending, Job
from rejudge.agents.process import run_agent, version_of
from rejudge.errors import RejudgeError
from rejudge.schemas.work import Setup, merged

_SANDBOXES = {"plan": "read-only", "bypassPermissions": "danger-full-access"}


def version(setup: Setup) -> str:
    with TemporaryDirectory(prefix="rejudge-") as home:
        if said := version_of(_program(setup), {"PATH": os.environ.get("PATH", ""), "HOME": home}):
            return said
    raise RejudgeError(
        "Codex does not start: install it with `npm install -g @openai/codex`, or set REJUDGE_CODEX to its path."
    )


def run(job: Job) -> Ending:
    home = job.home / ".codex"
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text("".join(_toml(_config(job))), "utf-8")
    in_plugins = (file.parent for plugin in job.setup.plugins for file in plugin.glob("skills/*/SKILL.md"))
    for skill in (*job.setup.skills, *in_plugins):
        shutil.copytree(skill, job.home / ".agents" / "skills" / skill.name, symlinks=True, dirs_exist_ok=True)
    key = os.environ.get("CODEX_API_KEY") or os.environ.get("OPENAI_API_KEY")
    env = ({"CODEX_API_KEY": key} if key else {}) | scrubbed(job) | {"CODEX_HOME": str(home)}
    message = f"${job.skill.rpartition(':')[2]} {job.prompt}" if job.skill else job.prompt
    meter = Meter(home / "sessions", job.setup)
    argv = [*_program(job.setup), "exec", "--json", "--skip-git-repo-check", "-"]
    return meter.completed(run_agent(job, argv, env, message, job.trace, meter.watch))


def _program(setup: Setup) -> list[str]:
    found = shutil.which(os.environ.get("REJUDGE_CODEX") or "codex")
    return list(setup.command) or [os.path.abspath(found) if found else ""]


def _config(job: Job) -> Any:
    setup = job.setup
    config = {
        "model": setup.model,
        "model_reasoning_effort": setup.effort,
        "developer_instructions": setup.system_prompt,
        "sandbox_mode": _SANDBOXES.get(setup.permission_mode or "", "workspace-write"),
        "approval_policy": "never",
        "analytics": {"enabled": False},
        "check_for_update_on_startup": False,
        "features": {"plugins": False, "apps": False},
        "openai_base_url": os.environ.get("OPENAI_BASE_URL"),
        "mcp_servers": {name: _server(entry) for name, entry in job.servers.items()},
    }
    for dotted, value in setup.settings.items():
        for key in reversed(dotted.split(".")):
            value = {key: value}
        config = merged(config, value)
    return config


def _server(entry: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: entry.get(key) for key in ("command", "args", "env", "cwd", "url")}
    return kept | {"http_headers": entry.get("headers"), "required": True, "default_tools_approval_mode": "approve"}


def _toml(table: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """As dotted keys. TOML writes texts, numbers and lists of them as JSON does."""
    for key, value in table.items():
        name = prefix + json.dumps(key, ensure_ascii=False)
        if isinstance(value, Mapping):
            yield from _toml(value, f"{name}.")
        elif value is not None:
            yield f"{name} = {json.dumps(value, ensure_ascii=False, default=str)}\n"
