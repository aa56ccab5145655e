"""Runs one program, and ends all that it started once standard input closes, as it does when rejudge dies.

It is run as a script for every step of every run, so it imports next to nothing.
"""

import _thread
import marshal
import os
import signal
import sys
import time

_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 1.0


def main() -> None:
    program, argv, env, paths = marshal.load(sys.stdin.buffer)
    if sys.platform == "linux":
        import ctypes

        # Orphans, such as a daemon that left its session, become our children rather than init's.
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    appending = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    files = [(os.POSIX_SPAWN_OPEN, fd, path, appending if fd else os.O_RDONLY, 0o600) for fd, path in enumerate(paths)]
    try:
        child = os.posix_spawn(program, argv, env, file_actions=files, setsid=True, setsigdef=[signal.SIGPIPE])
    except OSError as error:
        os.write(1, f"{error.strerror}\n".encode())
        return
    _thread.start_new_thread(_report, (child,))
    os.read(0, 1)
    _end_all(child)


def _report(child: int) -> None:
    try:
        os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    except OSError:
        return


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _signal_group(group: int, number: int) -> None:
    try:
        os.killpg(group, number)
    except OSError:
        return


def _end_all(child: int) -> None:
    if _has_children():
        import site
        from contextlib import suppress

        site.main()
        import psutil  # type: ignore[import-untyped, unused-ignore]

        known = set()
        deadline = time.monotonic() + _GRACE_SECONDS
        while _has_children() and time.monotonic() < deadline + _GRACE_SECONDS:
            late = time.monotonic() > deadline
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if late or process not in known:
                        process.send_signal(signal.SIGKILL if late else signal.SIGTERM)
                known.add(process)
            time.sleep(0.02)
        for process in known:  # On macOS, those whose parent has just died are no longer found.
            with suppress(psutil.Error):
                process.kill()
    _signal_group(child, signal.SIGKILL)


if __name__ == "__main__":
    main()
    os._exit(0)
