"""Running an agent's, hook's or tool's program until it ends, runs out of time or is stopped."""

import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from rejudge.agents.interface import Ending, Job, Stop
from rejudge.supervision import supervised

Watch = Callable[[], Ending | None]
"""Asked often while a program runs. An answer ends it."""
TIMED_OUT = -1
"""The exit code that agent-eval-harness's checks know."""
_POLL_SECONDS = 0.05


def run_process(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdout: Path,
    stderr: Path,
    timeout: float,
    stop: Stop,
    stdin: str = "",
    lives_with: ExitStack | None = None,
    watch: Watch | None = None,
) -> Ending:
    """Output is appended to the two files. What it leaves in the background ends now, or when `lives_with` does."""
    program = shutil.which(cwd / argv[0] if "/" in argv[0] else argv[0], path=env.get("PATH"))
    if program is None:
        return Ending(127, "not_started", f"there is no program '{argv[0]}' that can be run")
    if any("\0" in text for text in (*argv, *env.values())):
        return Ending(126, "not_started", "an argument or variable holds a NUL character")
    with ExitStack() as stack:
        wait = stack.enter_context(supervised(str(program), argv, cwd, env, stdin, stdout, stderr))
        deadline = time.monotonic() + timeout
        try:
            while (code := wait(_POLL_SECONDS)) is None:
                if stop.reason:
                    return Ending(1, "killed")
                if time.monotonic() > deadline:
                    return Ending(TIMED_OUT, "timeout", f"it was stopped after {timeout:g} s")
                if watch and (ending := watch()):
                    return ending
        except OSError as error:
            return Ending(126, "not_started", f"{argv[0]} could not be started: {error}")
        if lives_with:
            lives_with.push(stack.pop_all())
    return Ending(128 - code, "killed") if code < 0 else Ending(code)


def run_agent(
    job: Job, argv: Sequence[str], env: Mapping[str, str], message: str, stdout: Path, watch: Watch | None = None
) -> Ending:
    return run_process(
        argv,
        cwd=job.workspace,
        env=env,
        stdout=stdout,
        stderr=job.stderr,
        timeout=job.setup.timeout,
        stop=job.stop,
        stdin=message,
        watch=watch,
    )


def last_words(log: Path) -> str:
    """The end of a log, to say why a program failed."""
    return " ".join(log.read_bytes()[-2000:].decode(errors="replace").split())[-300:] if log.exists() else ""


def version_of(argv: Sequence[str], env: Mapping[str, str]) -> str | None:
    try:
        asked = [*argv, "--version"]
        done = subprocess.run(asked, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()
