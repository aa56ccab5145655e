"""The DuckDB connection of one command: locked down, started in the background, and bounded in memory."""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from rejudge.errors import RejudgeError
from rejudge.store.folder import Folder, new_token
from rejudge.store.log import Snapshot
from rejudge.workers import worker_count

BOUNDED_FROM_RUNS = 100_000
"""A smaller store needs little memory, but for its very long records, which could not move to the disk."""
MOST_QUERIES_AT_ONCE = 4
Made = TypeVar("Made")


class _Threads(ThreadPoolExecutor):
    """Keeps its jobs to wait for, since a thread whose `join` was interrupted may seem to have ended."""

    jobs: tuple[Future[Any], ...] = ()

    def submit(self, job: Callable[..., Made], /, *arguments: Any, **named: Any) -> Future[Made]:
        self.jobs += (started := super().submit(job, *arguments, **named),)
        return started


class _Engine:
    """DuckDB starts while the caller goes on with its imports and files."""

    def __init__(self) -> None:
        self.spill = os.path.join(tempfile.gettempdir(), f"rejudge-{new_token()}")
        self.thread = ThreadPoolExecutor(1)
        self.opening = self.thread.submit(self._open)

    def _open(self) -> duckdb.DuckDBPyConnection:
        config: dict[str, Any] = {"autoload_known_extensions": False, "python_enable_replacements": False}
        connection = duckdb.connect(config=config | {"temp_directory": f"{self.spill}/tables"})
        return connection.execute("SET GLOBAL parquet_metadata_cache = true; SET enable_progress_bar = false")


_spare: list[_Engine] = []


def start_early() -> None:
    """For a program that is about to open a store, and has more to import first."""
    _spare[:] = _spare or [_Engine()]


class Connection:
    def __init__(self, folder: Folder) -> None:
        engine = _spare.pop() if _spare else _Engine()
        self._spill = engine.spill
        self._bounded = False
        self._loaded: dict[str, pa.Table] = {}
        self._registered: dict[tuple[duckdb.DuckDBPyConnection, str], pa.Table] = {}
        self._in_job = threading.local()
        self._starting = engine.thread.submit(lambda: _confined(engine.opening.result(), folder))
        engine.thread.shutdown(wait=False)

    def load(self, name: str, rows: pa.Table) -> None:
        self._loaded[name] = rows

    def cursor_for(self, sql: str) -> duckdb.DuckDBPyConnection:
        """This thread's. A cursor sees only the loaded tables that it is told of, so it gets those that `sql` names."""
        cursor: duckdb.DuckDBPyConnection = getattr(self._in_job, "cursor", None) or self._starting.result()
        for name, rows in list(self._loaded.items()):
            if name in sql and self._registered.get((cursor, name)) is not rows:
                cursor.register(name, rows)
                self._registered[cursor, name] = rows
        return cursor

    @contextmanager
    def side_by_side(self) -> Iterator[Executor]:
        cursors: list[duckdb.DuckDBPyConnection] = []

        def own_cursor() -> None:
            cursors.append(cursor := self._starting.result().cursor())
            self._in_job.cursor = cursor

        threads = _Threads(min(MOST_QUERIES_AT_ONCE, worker_count()), initializer=own_cursor)
        try:
            yield threads
            wait(threads.jobs)
        except KeyboardInterrupt:
            running = {job for job in threads.jobs if not job.cancel()}
            # Again and again, since an interrupt that comes before a query starts is lost.
            while running:
                for cursor in cursors:
                    cursor.interrupt()
                running = wait(running, 0.02).not_done
            raise
        finally:
            threads.shutdown()
            self._registered = {key: rows for key, rows in self._registered.items() if key[0] not in cursors}

    def fit_for(self, snapshot: Snapshot) -> None:
        """Once the store is large, tables and joins that do not fit the limit move to a private folder."""
        if not self._bounded and sum(one.rows for one in snapshot.segments.get("runs", ())) >= BOUNDED_FROM_RUNS:
            os.mkdir(self._spill, 0o700)
            self._bounded = True
            limit = os.environ.get("REJUDGE_MEMORY") or f"{1 + (os.cpu_count() or 1) / 2}GB"
            try:
                self._starting.result().execute("SET memory_limit = ?", [limit])
            except duckdb.Error:
                raise RejudgeError(f"REJUDGE_MEMORY should be a size such as 8GB, not '{limit}'.") from None

    def close(self) -> None:
        connection = self._starting.result()
        if not self._bounded:
            # Freeing its memory takes a while, and a command that is about to end need not wait for that.
            return threading.Thread(target=connection.close).start()
        try:
            connection.close()
        finally:
            shutil.rmtree(self._spill, ignore_errors=True)


def _confined(connection: duckdb.DuckDBPyConnection, folder: Folder) -> duckdb.DuckDBPyConnection:
    folder.attach(connection)
    return connection.execute(
        "SET enable_external_access = false; SET allowed_configs = ['memory_limit']; SET lock_configuration = true"
    )
