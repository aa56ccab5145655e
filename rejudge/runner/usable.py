"""Whether an agent, as it is set up, can call a tool at all."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from rejudge.agents import builtin
from rejudge.agents.builtin.access import allowed, is_withheld
from rejudge.agents.interface import Server
from rejudge.agents.mocks.files import MockServer
from rejudge.errors import nearest, suggest
from rejudge.runner.plan import Assignment, Plan
from rejudge.schemas.work import Setup
from rejudge.suites.repository import text_of

WRITERS = ("Write", "Edit", "Bash", "NotebookEdit")
_GRANTED_ONLY = (*WRITERS, "WebFetch", "WebSearch")
_OF_CLAUDE_CODE = (
    *_GRANTED_ONLY,
    *("Read", "Glob", "Grep", "Skill", "Agent", "AskUserQuestion", "ToolSearch", "TodoWrite", "SendMessage", "LSP"),
    *("TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskStop", "TaskOutput", "ListAgents", "Monitor", "Workflow"),
    *("EnterPlanMode", "ExitPlanMode", "EnterWorktree", "ExitWorktree", "CronCreate", "CronDelete", "CronList"),
    *("ScheduleWakeup", "ReportFindings", "ListMcpResourcesTool", "ReadMcpResourceTool", "PowerShell"),
)


class Obstacle(NamedTuple):
    why: str
    is_sure: bool = True
    flag: str | None = None
    """What the command line could add to remove it."""


_NOT_LISTED = Obstacle("it is not among the agent's `tools`.")


@dataclass(frozen=True)
class Usable:
    plan: Plan
    mocked: Mapping[Server, MockServer]

    def obstacle(self, tool: str, one: Assignment) -> Obstacle | None:
        """None if any step can call it. Nothing is known of the tools of a command, or of Codex's own."""
        found = []
        for setup in (step.setup for step in one.task.steps):
            if tool.startswith("mcp__") and setup.agent in ("claude-code", "builtin", "codex"):
                found.append(self._of_server(tool, setup, one.servers))
            elif setup.agent == "builtin":
                found.append(_of_builtin(tool, setup))
            else:
                found.append(self._of_claude_code(tool, setup) if setup.agent == "claude-code" else None)
        return found[0] if all(found) else None

    def _of_server(self, tool: str, setup: Setup, servers: tuple[Server, ...]) -> Obstacle | None:
        real = self.plan.request.real_servers
        mocked = [self.mocked[one] for one in servers if one in self.mocked and one.short_name not in real]
        names = [one.full_name(name) for one in mocked for name in one.mocks]
        server = next((one for one in servers if tool.startswith(f"mcp__{one.name}__")), None)
        if tool in names:
            return _ungranted(tool, replace(setup, allow=(tool,)))
        if server is None:
            others = [f"mcp__{one.name}__{tool.rpartition('__')[2]}" for one in servers]
            return Obstacle(f"no server has a tool of that name. {suggest(tool, names or others)}")
        if server.short_name in real:
            return None if setup.agent == "codex" else self._doubted(_ungranted(tool, setup), tool, setup)
        if server.mocks:
            short = tool.removeprefix(f"mcp__{server.name}__")
            listed = self.mocked[server].mocks if server in self.mocked else ()
            return Obstacle(f"the mock of {server.short_name} has no {short}.md. {suggest(short, listed)}")
        return Obstacle(
            f"{server.short_name} has no mock, and is not started.", flag=f"--real-server {server.short_name}"
        )

    def _of_claude_code(self, tool: str, setup: Setup) -> Obstacle | None:
        if tool not in _OF_CLAUDE_CODE and tool not in setup.allow:
            meant = "Agent" if tool == "Task" else nearest(tool, _OF_CLAUDE_CODE)
            # A newer Claude Code may have it, unless it is plainly a slip.
            is_slip = bool(meant) or not (tool.isalpha() and tool[0].isupper())
            return Obstacle("Claude Code has no such tool." + f" Did you mean '{meant}'?" * bool(meant), is_slip)
        if setup.tools is not None and tool not in setup.tools:
            return _NOT_LISTED
        if setup.permission_mode == "auto":
            setup = replace(setup, allow=(tool,))
        return self._doubted(_ungranted(tool, setup), tool, setup)

    def _doubted(self, obstacle: Obstacle | None, tool: str, setup: Setup) -> Obstacle | None:
        """Claude Code also takes grants from settings and from a skill's `allowed-tools`."""
        if not (obstacle and obstacle.flag and setup.agent == "claude-code"):
            return obstacle
        work = self.plan.work
        files = [file for top in setup.plugins for file in top.glob("skills/*/SKILL.md")]
        files += [folder / "SKILL.md" for folder in setup.skills]
        if work.workspace == "repo" or work.shared is not None:
            files += [*work.root.glob(".claude/settings*.json"), *work.root.glob(".claude/skills/*/SKILL.md")]
        grants = map(_grants_in, files)
        named = "__".join(tool.split("__")[:2])
        return obstacle._replace(is_sure=not any(named in text for text in (*grants, str(setup.settings))))


def _grants_in(file: Path) -> str:
    listed = re.search(r'(?s)"allow"\s*:\s*\[.*?\]|allowed-tools:.*?\n---', text_of(file))
    return listed[0] if listed else ""


def _of_builtin(tool: str, setup: Setup) -> Obstacle | None:
    if tool not in builtin.TOOLS:
        return Obstacle(f"the builtin agent has no such tool. {suggest(tool, builtin.TOOLS)}")
    return _ungranted(tool, setup) or (None if tool in builtin.tool_names(setup) else _NOT_LISTED)


def _ungranted(tool: str, setup: Setup) -> Obstacle | None:
    if is_withheld(tool, setup):
        return Obstacle("it is withheld from the agent.")
    if (tool in _GRANTED_ONLY or tool.startswith("mcp__")) and not allowed(tool, setup):
        return Obstacle("it is not granted.", flag=f"--allow-tools {tool}")
    return None
