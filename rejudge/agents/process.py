"""Running a program so that nothing of it is left afterwards, even if rejudge is killed."""

import marshal
import os
import select
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile

from rejudge.agents.interface import Ending, Job, Stop

TIMED_OUT = -1
"""The exit code that agent-eval-harness's checks know."""
_SUPERVISOR = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")))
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
) -> Ending:
    """Output is appended to the two files. What it leaves in the background ends now, or when `lives_with` does."""
    program = shutil.which(cwd / argv[0] if "/" in argv[0] else argv[0], path=env.get("PATH"))
    if program is None:
        return Ending(127, "not_started", f"there is no program '{argv[0]}' that can be run")
    if any("\0" in text for text in (*argv, *env.values())):
        return Ending(126, "not_started", "an argument or variable holds a NUL character")
    with ExitStack() as stack:
        given = stack.enter_context(NamedTemporaryFile("w", encoding="utf-8", errors="replace", prefix="rejudge-"))
        given.write(stdin)
        given.flush()
        pipe = subprocess.PIPE
        # Leaving this context closes its input, which is its signal to clear up, and waits until it has.
        supervisor = stack.enter_context(
            subprocess.Popen(_SUPERVISOR, cwd=cwd, env={}, stdin=pipe, stdout=pipe, start_new_session=True)
        )
        assert supervisor.stdin and supervisor.stdout
        paths = [given.name, os.path.abspath(stdout), os.path.abspath(stderr)]
        supervisor.stdin.write(marshal.dumps((str(program), list(argv), dict(env), paths)))
        supervisor.stdin.flush()
        deadline = time.monotonic() + timeout
        while not select.select([supervisor.stdout], [], [], _POLL_SECONDS)[0]:
            if stop.reason:
                return Ending(1, "killed")
            if time.monotonic() > deadline:
                return Ending(TIMED_OUT, "timeout", f"it was stopped after {timeout:g} s")
        said = supervisor.stdout.readline().decode().strip()
        if lives_with:
            lives_with.push(stack.pop_all())
    if not said.lstrip("-").isdigit():
        return Ending(126, "not_started", f"{argv[0]} could not be started: {said or 'its supervisor was killed'}")
    return Ending(128 - int(said), "killed") if int(said) < 0 else Ending(int(said))


def run_agent(job: Job, argv: Sequence[str], env: Mapping[str, str], message: str, stdout: Path) -> Ending:
    limit, stop = job.setup.timeout, job.stop
    return run_process(
        argv, cwd=job.workspace, env=env, stdout=stdout, stderr=job.stderr, timeout=limit, stop=stop, stdin=message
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
