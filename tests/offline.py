"""Starting programs that could reach out: with a scrubbed environment, in a network namespace with only loopback."""

import os
import shutil
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path

NAMESPACE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
ROOT = Path(__file__).resolve().parents[1]
INSIDE = "REJUDGE_TEST_OFFLINE" in os.environ


@cache
def no_namespace():
    """Why none can be made, if so."""
    if not shutil.which("unshare") or subprocess.run([*NAMESPACE, "true"], env={"PATH": PATH}).returncode:
        return "no network namespace can be made here"
    return None


def skip_unless_in_ci(why):
    import pytest

    if why:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


def require_inside():
    assert INSIDE and [name for _, name in socket.if_nameindex()] == ["lo"], "start these through test_offline.py"


def python_inside(home, *arguments):
    skip_unless_in_ci(no_namespace())
    variables = {"PATH": PATH, "HOME": str(home), "REJUDGE_TEST_OFFLINE": "1", "RAY_USAGE_STATS_ENABLED": "0"}
    return subprocess.call([*NAMESPACE, sys.executable, *arguments], cwd=ROOT, env=variables, stdin=subprocess.DEVNULL)


def pytest_inside(home, *arguments):
    return python_inside(home, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={home}/tests", *arguments)


if __name__ == "__main__":
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as scratch:
        sys.exit(pytest_inside(scratch, *sys.argv[1:]))
