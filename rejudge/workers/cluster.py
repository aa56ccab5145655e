"""Running batches on Ray.

A batch is one task, which Ray places, and runs again if its worker or node is lost. The task hands the batch to a
local pool of one, so that a judge has the same limits on a cluster as on a laptop. Its items come back together,
so a second attempt doubles none.
"""

import logging
import os
import re
import secrets
import socket
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.metadata import version
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import Any, Generic

from rejudge.errors import RejudgeError
from rejudge.workers.local import LocalPool
from rejudge.workers.pool import Batch, Item, Lost, Pool, TimeLimit, no_limit

RETRIES = 3
CONNECT_SECONDS = 10
TASKS_PER_CORE = 2
"""One runs and one waits, which is also what tells an autoscaler that more nodes would help."""
_TOKEN = secrets.token_hex(32)
"""For an instance of our own. Ray reads it once in a process."""


class Cluster(ExitStack):
    """Ray as the caller has set it up, else the cluster at RAY_ADDRESS, else an instance for this command alone."""

    def __init__(self, local_cores: int) -> None:
        super().__init__()
        if find_spec("ray") is None:
            raise RejudgeError("--engine ray needs more packages: pip install 'rejudge[ray]'")
        self._local_cores = local_cores

    def pool(self, function: Callable[[Batch], Iterable[Item]]) -> Pool[Batch, Item]:
        return _RayPool(function, self)

    @cached_property
    def ray(self) -> Any:
        """Started only once there is work for it."""
        if (running := sys.modules.get("ray")) and running.is_initialized():
            return running
        settings = {"RAY_USAGE_STATS_ENABLED": "0"}
        options: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
        if not (address := os.environ.get("RAY_ADDRESS")):
            # Left to itself, Ray runs code for anyone who can reach this machine.
            settings |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": _TOKEN}
            # Under /tmp, since a socket's path must be short.
            scratch = self.enter_context(TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True))
            options |= {"num_cpus": self._local_cores, "include_dashboard": False, "_temp_dir": scratch}
        self.enter_context(_environment(settings))
        # Ray prints of a lost worker, which would spoil a report on standard output.
        self.enter_context(redirect_stdout(sys.stderr))
        import ray

        self.callback(ray.shutdown)
        try:
            # Ray itself would try a wrong address for many minutes.
            if head := re.fullmatch(r"\[?([^/]+?)\]?:(\d+)", address or ""):
                socket.create_connection((head[1], int(head[2])), CONNECT_SECONDS).close()
            ray.init(address or "local", **options)
        except Exception as error:  # Ray's errors have no common base here.
            which = f"reach the Ray cluster at {address} (RAY_ADDRESS)" if address else "start Ray"
            raise RejudgeError(f"Cannot {which}: {error}") from None
        return ray


@contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            os.environ.pop(name, None)
        os.environ.update(before)


@dataclass(frozen=True)
class _Job(Generic[Batch, Item]):
    """What the batches of one pass have in common."""

    function: Callable[[Batch], Iterable[Item]]
    time_limit: TimeLimit[Batch]
    expected: list[tuple[str, Callable[[], object], object]]
    id: str = field(default_factory=secrets.token_hex)


class _RayPool(Pool[Batch, Item]):
    is_remote = True

    def __init__(self, function: Callable[[Batch], Iterable[Item]], cluster: Cluster) -> None:
        super().__init__(function)
        self._cluster = cluster
        self._running: dict[Any, Batch] = {}
        self.expect_same(f"rejudge {version('rejudge')}", partial(version, "rejudge"))

    def __exit__(self, *_: object) -> None:
        for task in self._running:
            self._cluster.ray.cancel(task, force=True)

    def warm_up(self) -> None:
        """Ray keeps idle workers of its own."""

    def results(self, time_limit: TimeLimit[Batch] = no_limit) -> Iterator[tuple[Batch, Item | Lost]]:
        ray = self._cluster.ray
        job = _Job(self._function, time_limit, [(what, probe, probe()) for what, probe in self._probes])
        task = ray.remote(num_cpus=1, max_retries=RETRIES)(_run_on_node)
        while True:
            room = TASKS_PER_CORE * max(1, int(ray.cluster_resources().get("CPU", 0))) - len(self._running)
            self._running |= {task.remote(job, batch): batch for batch in self._draw(room)}
            if not self._running:
                return
            [done], _ = ray.wait(list(self._running))
            batch = self._running.pop(done)
            try:
                outcome = ray.get(done)
            except ray.exceptions.RayError as error:
                cause = str(error).strip().splitlines()[-1]
                raise RejudgeError(f"Ray could not finish a batch: {cause}\nThe store is whole.") from None
            if isinstance(outcome, Exception):
                raise outcome
            yield from ((batch, item) for item in outcome)


_node_pool: dict[str, LocalPool[Any, Any]] = {}
"""By job. It lasts from batch to batch, but a later job may bring other code under the same module names."""


def _run_on_node(job: _Job[Batch, Item], batch: Batch) -> list[Item | Lost] | Exception:
    def attempt() -> list[Item | Lost]:
        pool.submit([batch])
        return [item for _, item in pool.results(job.time_limit)]

    try:
        pool = _node_pool.get(job.id) or _start_pool(job)
        items = attempt()
        # A node that is being taken away may end this process's child first, through no fault of the batch's.
        return attempt() if items and isinstance(items[-1], Lost) and items[-1].died else items
    except (RejudgeError, OSError) as error:
        _stop_pool()
        return error


def _start_pool(job: _Job[Batch, Item]) -> LocalPool[Batch, Item]:
    _stop_pool()
    for what, probe, expected in job.expected:
        if probe() != expected:
            raise RejudgeError(
                f"The Ray node {socket.gethostname()} lacks {what}, or has another version. Every node needs the same."
            )
    return _node_pool.setdefault(job.id, LocalPool(job.function, 1))


def _stop_pool() -> None:
    while _node_pool:
        _node_pool.popitem()[1].__exit__()
