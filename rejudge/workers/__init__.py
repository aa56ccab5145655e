"""Running batches of work in other processes: this machine's, or those of a Ray cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from rejudge.errors import RejudgeError, suggest
from rejudge.workers.local import LocalPool
from rejudge.workers.pool import Batch, Item, Lost, Pool, finished

if TYPE_CHECKING:
    from rejudge.workers.cluster import Cluster

__all__ = ["Lost", "Pool", "finished", "new_pool", "running_on", "worker_count"]

_ENGINES = ("local", "ray")
_cluster: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)


def worker_count() -> int:
    if (asked := os.environ.get("REJUDGE_WORKERS", "")).isdigit() and int(asked):
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, 8)


@contextmanager
def running_on(engine: str | None) -> Iterator[None]:
    """Says where the pools that are made inside it run."""
    if engine not in (None, *_ENGINES):
        raise RejudgeError(f"There is no engine '{engine}'. {suggest(str(engine), _ENGINES)}")
    if engine != "ray":
        yield
        return
    from rejudge.workers.cluster import Cluster

    with Cluster(worker_count()) as cluster:
        cluster.callback(_cluster.reset, _cluster.set(cluster))
        yield


def new_pool(function: Callable[[Batch], Iterable[Item]], size: int) -> Pool[Batch, Item]:
    """`size` is for this machine. A cluster uses all its cores."""
    return cluster.pool(function) if (cluster := _cluster.get()) else LocalPool(function, size)
