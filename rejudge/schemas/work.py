"""The one model of what `run` has agents do. Each dialect's loader fills it, and the runner knows nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

WITH, WITHOUT = "with", "without"
_ADDED_TO = ("env", "settings", "servers", "deny")
Files = Mapping[str, Path | bytes]
"""Files and folders to copy in, or a file's content, by their place in the workspace."""


@dataclass(frozen=True)
class Setup:
    """An agent, what it may use, and its limits. Limits are for one step."""

    agent: str = "claude-code"
    """claude-code, codex, cli or builtin."""
    command: tuple[str, ...] = ()
    """For `cli`, with placeholders. For the other programs, how to start them if not by their usual name."""
    model: str | None = None
    subagent_model: str | None = None
    effort: str | None = None
    system_prompt: str | None = None
    """Added to the agent's own."""
    permission_mode: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    """A value such as `$TOKEN` stands for the caller's variable."""
    tools: tuple[str, ...] | None = None
    """The only tools of its own that the agent has. None is its usual set."""
    allow: tuple[str, ...] = ()
    """Rules in Claude Code's spelling: `Write`, `Bash(ls *)`, `mcp__docs__search`."""
    deny: tuple[str, ...] = ()
    plugins: tuple[Path, ...] = ()
    skills: tuple[Path, ...] = ()
    """Folders that each hold a SKILL.md."""
    docs: Path | None = None
    """A folder that the agent reaches through its search and page tools alone, never through its workspace."""
    servers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Real MCP servers, as in a .mcp.json. One starts only if the command line names it."""
    mocks: tuple[Path, ...] = ()
    """Folders with a subfolder for each mocked server. A later folder's files win."""
    timeout: float = 3600
    max_turns: int | None = None
    max_cost: float | None = None
    max_input_tokens: int | None = None
    """For one request."""
    max_output_tokens: int | None = None

    def changed(self, changes: Mapping[str, Any]) -> "Setup":
        """`env`, `settings`, `servers` and `deny` are added to, and other fields replaced."""
        added = {name: merged(getattr(self, name), changes[name]) for name in _ADDED_TO if name in changes}
        return replace(self, **{**changes, **added})


def merged(base: Any, added: Any) -> Any:
    if isinstance(base, Mapping) and isinstance(added, Mapping):
        return {**base, **{key: merged(base.get(key), value) for key, value in added.items()}}
    return type(base)([*base, *added]) if isinstance(base, list | tuple) and isinstance(added, list | tuple) else added


@dataclass(frozen=True)
class Step:
    prompt: str
    """With `skill`, that skill's arguments."""
    setup: Setup = field(default_factory=Setup)
    skill: str | None = None
    id: str | None = None
    is_template: bool = False
    """Whether `prompt` has fields to fill from the case's input and from earlier steps."""
    may_fail: bool = False


@dataclass(frozen=True)
class Task:
    """What the agent is given for one case."""

    steps: tuple[Step, ...]
    folder: Path
    """Where the case is defined. The agent never sees it."""
    input: Any = None
    files: Files = field(default_factory=dict)
    protected: tuple[str, ...] = ()
    """Files of the workspace, such as a smoke test, that it is cheating to change."""
    scaffold: Path | None = None
    """A bash script that prepares the workspace."""
    readable: tuple[Path, ...] = ()
    """Folders beside the workspace that the agent may read."""
    history: Path | None = None
    """A session to resume."""
    tags: tuple[str, ...] = ()
    trials: int | None = None
    wanted_tools: tuple[str, ...] = ()
    """Tools that the case asks for, but that only the command line can grant."""


@dataclass(frozen=True)
class Arm:
    changes: Mapping[str, Any] = field(default_factory=dict)
    """To each step's `Setup`."""
    prompt: str | None = None
    """A template that is sent in place of the suite's own prompt or skill."""
    files: Files = field(default_factory=dict)
    remove: tuple[str, ...] = ()
    """Globs of what its workspaces lack, as in a .gitignore."""


@dataclass(frozen=True)
class Hook:
    command: str
    timeout: float = 120
    may_fail: bool = False
    condition: str | None = None


@dataclass(frozen=True)
class Interception:
    """Tool calls that are answered or refused before they run."""

    patterns: tuple[str, ...]
    """Names of tools, with `*` for any text."""
    prompt: str = ""
    """How the model should answer the agent's questions."""
    input_filters: tuple[str, ...] = ()
    """Regexes. With any, only calls whose input matches one are intercepted."""
    env_checks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The call may run if each of these variables contains one of its texts."""


@dataclass(frozen=True)
class Work:
    tasks: Mapping[str, Task]
    """By case."""
    root: Path
    """The project: what a `repo` workspace copies, and where hooks that concern no one case run."""
    arms: Mapping[str, Arm] = field(default_factory=dict)
    """With none, there is one arm, or two under `--ablation with-without`."""
    ablation: Literal["none", "with-without"] = "none"
    trials: int = 1
    parallelism: int = 1
    workspace: Literal["isolated", "repo"] = "isolated"
    shared: Mapping[str, Path] | None = None
    """What an isolated workspace takes from the project. Unless None, the workspace is a git repository."""
    hidden: tuple[Path, ...] = ()
    """Files and folders that no workspace and no copy of a plugin or skill may hold: the suite, its cases and runs."""
    keeps: Literal["changes", "workspace"] = "workspace"
    """What is stored of a workspace: all of it, or `outputs` with other changes under `_modified/`."""
    outputs: Mapping[str, str | None] = field(default_factory=dict)
    """Paths in the workspace, each with the pattern that gives its files to the cases of a batch."""
    batch: bool = False
    """Whether one run of the agent serves all cases."""
    traces_prompt: bool = True
    """False where graders search the raw trace, and must not find the prompt's words in it."""
    hooks: Mapping[str, tuple[Hook, ...]] = field(default_factory=dict)
    """By phase."""
    interceptions: tuple[Interception, ...] = ()
    answers: Mapping[str, str] = field(default_factory=dict)
    """Fixed answers to the agent's questions."""
    hook_model: str | None = None
