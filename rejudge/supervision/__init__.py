"""Starting a program so that nothing of it is left afterwards, even if rejudge is killed."""

import marshal
import os
import select
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

SCRIPTS = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb")
"""The suffixes by which a word of a command is known to name a script."""
_SUPERVISOR = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")))
# Git sets these for its hooks. With them, git in any folder would read and write the user's own repository.
_OF_CHECKOUT = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")


def callers_environment() -> dict[str, str]:
    """As a program that we start may have it."""
    return {name: value for name, value in os.environ.items() if name not in _OF_CHECKOUT}


@contextmanager
def supervised(
    program: str, argv: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: str, stdout: Path, stderr: Path
) -> Iterator[Callable[[float], int | None]]:
    """Gives a function that waits so many seconds for the exit code, and raises OSError if it could not be started.

    Output is appended to the two files. All that the program started ends with this context.
    """
    pipe = subprocess.PIPE
    with (
        NamedTemporaryFile("w", encoding="utf-8", errors="replace", prefix="rejudge-") as given,
        # Leaving this context closes its input, which is its signal to clear up, and waits until it has.
        subprocess.Popen(_SUPERVISOR, cwd=cwd, env={}, stdin=pipe, stdout=pipe, start_new_session=True) as supervisor,
    ):
        given.write(stdin)
        given.flush()
        orders, answers = supervisor.stdin, supervisor.stdout
        assert orders and answers
        paths = [given.name, os.path.abspath(stdout), os.path.abspath(stderr)]
        orders.write(marshal.dumps((program, list(argv), dict(env), paths)))
        orders.flush()

        def wait(seconds: float) -> int | None:
            if not select.select([answers], [], [], seconds)[0]:
                return None
            if not (said := answers.readline().decode().strip()).lstrip("-").isdigit():
                raise OSError(said or "its supervisor was killed")
            return int(said)

        yield wait
