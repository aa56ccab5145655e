"""What an agent is given and what it gives back.

An agent is a module with the functions of `Agent`. Other packages add theirs as `rejudge.agents` entry points.
"""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

from rejudge.errors import RejudgeError, suggest
from rejudge.schemas.work import Setup

_OWN = {"claude-code": "claude_code", "codex": "codex", "cli": "command", "builtin": "builtin"}


@dataclass(frozen=True)
class Server:
    """An MCP server that a suite or plugin declares, or mocks, or both."""

    name: str
    """As the agent knows it: its tools are `mcp__<name>__<tool>`. A plugin's is `plugin_<plugin>_<short_name>`."""
    short_name: str
    """As its mock folder and the command line name it."""
    config: Mapping[str, Any] | None = field(default=None, hash=False)
    """How to start the real one, as in a .mcp.json. None if nothing declares it."""
    mocks: tuple[Path, ...] = ()
    """Its own mock folders. A later one's files win."""


class Stop:
    """Ends a run from another thread. The first reason stands."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self.reason: str | None = None
        self.detail: str | None = None

    def __call__(self, reason: str, detail: str | None = None) -> None:
        """`guard` and `max_cost` are the agent's own result. Any other reason is a failure's code."""
        if self.reason is None:
            self.reason, self.detail = reason, detail
        self._event.set()

    def wait(self, seconds: float) -> bool:
        return self._event.wait(seconds)


@dataclass(frozen=True)
class Job:
    """One step of one run. Jobs run in threads, several at once."""

    prompt: str
    setup: Setup
    """Its plugins and skills are copies without the answer key, and its `env` holds plain values."""
    workspace: Path
    home: Path
    """A throwaway home for the agent's own settings, which the steps of a run share."""
    trace: Path
    """Where the agent's trace goes, in any format that rejudge reads. stderr.log goes beside it."""
    case_id: str = ""
    arm: str = ""
    trial: int = 1
    skill: str | None = None
    """The skill that is to be run, with `prompt` as its arguments."""
    servers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The MCP servers to connect to, mocked or real, by `Server.name` and as in a .mcp.json."""
    readable: tuple[Path, ...] = ()
    history: Path | None = None
    placeholders: Mapping[str, str] = field(default_factory=dict)
    """For a command: the case's input fields, and the places of the project and the suite."""
    traces_prompt: bool = True
    """Whether to add the prompt to a trace that would lack it."""
    intercept: str | None = None
    """The address to ask before each tool call, as a PreToolUse hook of Claude Code does."""
    stop: Stop = field(default_factory=Stop)
    """An agent returns soon after this is called. It keeps to `setup.timeout` by itself."""

    @property
    def message(self) -> str:
        return f"/{self.skill} {self.prompt}".strip() if self.skill else self.prompt

    @property
    def stderr(self) -> Path:
        return self.trace.with_name("stderr.log")


@dataclass(frozen=True)
class Ending:
    """Only what the trace cannot tell. The outcome, tokens and cost are otherwise read from the trace."""

    exit_code: int = 0
    failure: str | None = None
    """The code of an operational failure, such as `timeout`."""
    detail: str | None = None
    cost_usd: float | None = None
    turns: int | None = None
    tokens: Mapping[str, int] | None = None
    """By input, output, cache_read and cache_create."""
    record: Mapping[str, Any] | None = None
    """More to keep in the run's record."""
    limit: str | None = None
    """`max_turns` or `max_cost`, if it was ended for that and its trace does not say so."""


class Agent(Protocol):
    def version(self, setup: Setup) -> str:
        """Called once, before any run. Raises RejudgeError, saying what to do, if it cannot run as set up."""

    def run(self, job: Job) -> Ending: ...


def agent_named(name: str) -> Agent:
    if name in _OWN:
        return cast(Agent, import_module(f"rejudge.agents.{_OWN[name]}"))
    from importlib.metadata import entry_points

    added = entry_points(group="rejudge.agents")
    if name not in added.names:
        raise RejudgeError(f"There is no agent '{name}'. {suggest(name, [*_OWN, *added.names])}")
    return cast(Agent, added[name].load())
