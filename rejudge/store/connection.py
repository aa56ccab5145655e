"""The DuckDB connection of one command: locked down, started in the background, and bounded in memory."""

import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor

import duckdb

from rejudge.errors import RejudgeError
from rejudge.store.folder import Folder, new_token
from rejudge.store.log import Snapshot

BOUNDED_FROM_RUNS = 100_000
"""A smaller store needs little memory, but for its very long records, which could not move to the disk."""


class Connection:
    def __init__(self, folder: Folder) -> None:
        self._spill = os.path.join(tempfile.gettempdir(), f"rejudge-{new_token()}")
        self._bounded = False
        # DuckDB starts while the caller goes on with its imports and files.
        starter = ThreadPoolExecutor(1)
        self._starting = starter.submit(self._start, folder)
        starter.shutdown(wait=False)

    def fit_for(self, snapshot: Snapshot) -> duckdb.DuckDBPyConnection:
        """Once the store is large, tables and joins that do not fit the limit move to a private folder."""
        connection = self._starting.result()
        if not self._bounded and sum(one.rows for one in snapshot.segments.get("runs", ())) >= BOUNDED_FROM_RUNS:
            os.mkdir(self._spill, 0o700)
            self._bounded = True
            limit = os.environ.get("REJUDGE_MEMORY") or f"{1 + (os.cpu_count() or 1) / 2}GB"
            try:
                connection.execute("SET memory_limit = ?", [limit])
            except duckdb.Error:
                raise RejudgeError(f"REJUDGE_MEMORY should be a size such as 8GB, not '{limit}'.") from None
        return connection

    def close(self) -> None:
        try:
            self._starting.result().close()
        finally:
            shutil.rmtree(self._spill, ignore_errors=True)

    def _start(self, folder: Folder) -> duckdb.DuckDBPyConnection:
        connection = duckdb.connect(
            config={
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": f"{self._spill}/tables",
            }
        )
        folder.attach(connection)
        connection.execute(
            "SET parquet_metadata_cache = true; SET enable_progress_bar = false; SET enable_external_access = false;"
            "SET allowed_configs = ['memory_limit']; SET lock_configuration = true"
        )
        return connection
