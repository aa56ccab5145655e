"""The Bash tool. Unlike the file tools, it can reach whatever the user can, so it needs a grant."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import NamedTemporaryFile

from rejudge.agents.builtin.access import allowed, patterns
from rejudge.agents.builtin.loop import Watch
from rejudge.agents.builtin.tool import MOST_CHARACTERS, DeniedError, Tool, ToolError, shortened
from rejudge.agents.environment import scrubbed
from rejudge.agents.interface import Job
from rejudge.agents.process import run_process
from rejudge.schemas.work import Setup

COMMAND_SECONDS = 120
_BETWEEN_COMMANDS = re.compile(r"[;&|\n()`]+")


def tool(job: Job, watch: Watch) -> Tool:
    def bash(command: str) -> str:
        """Run a command in a new shell in the working directory, for at most two minutes."""
        if not _is_permitted(command, job.setup):
            raise DeniedError("Permission to run this command was denied.")
        with NamedTemporaryFile(prefix="rejudge-") as printed:
            log, seconds = Path(printed.name), min(COMMAND_SECONDS, watch.seconds_left)
            argv, env = ["bash", "-c", command], scrubbed(job)
            ending = run_process(
                argv, cwd=job.workspace, env=env, stdout=log, stderr=log, timeout=seconds, stop=job.stop
            )
            output = printed.read(100 * MOST_CHARACTERS).decode(errors="replace").strip()
        if ending.exit_code:
            raise ToolError(shortened(f"Exit code {ending.exit_code}\n{output}\n{ending.detail or ''}".strip()))
        return output

    return Tool.of("Bash", bash)


def _is_permitted(command: str, setup: Setup) -> bool:
    """Quotes are not parsed, so a narrow grant errs towards refusing. It never covers a redirection."""
    command = command.replace("2>&1", "")
    parts = [part.strip() for part in _BETWEEN_COMMANDS.split(command) if part.strip()]
    if any(_covers(rule, part) for rule in patterns(setup.deny, "Bash") for part in parts):
        return False
    grants = allowed("Bash", setup)
    if {"*", "**"} & set(grants):
        return True
    return not re.search("[<>]", command) and all(any(_covers(rule, part) for rule in grants) for part in parts)


def _covers(rule: str, command: str) -> bool:
    glob = re.sub(r":\*$", " *", rule)
    return fnmatchcase(command, glob) or command == glob.removesuffix(" *")
