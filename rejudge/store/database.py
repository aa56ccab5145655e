"""An in-memory DuckDB over one snapshot of the store, together with the rows staged for the next commit."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import duckdb
import pyarrow as pa

from rejudge.errors import QueryError, StoreError
from rejudge.schemas.tables import TABLES
from rejudge.store.compaction import compact_if_due
from rejudge.store.folder import Folder
from rejudge.store.guard import UserQuery, Vetted, run_vetted, vet
from rejudge.store.log import FORMAT, Commit, Segment, checkpoint_if_due, commits_after, read_snapshot, try_append
from rejudge.store.segments import by_shape, current_shape, first_damaged, holding, stamped, write_segment
from rejudge.store.views import PUBLIC_VIEWS, expand, no_rows, quoted
from rejudge.workers import worker_count


@dataclass(frozen=True)
class Scope:
    """Narrows the views: other definitions for some of them, and the only readings that they can join to."""

    views: Collection[str] = PUBLIC_VIEWS
    overrides: Mapping[str, str] = field(default_factory=dict)
    reading_ids: Sequence[str] | None = None
    """Sorted."""
    held: Collection[str] = ()
    """Narrow views to read once into memory. Planning a scan of Parquet files can take longer than a small query."""


WHOLE_STORE = Scope()


class _ConflictError(Exception):
    """Another writer changed a table that the staged rows were worked out from."""


class Database:
    def __init__(self, folder: Folder, as_of: datetime | None = None) -> None:
        self.folder = folder
        self.as_of = as_of
        """Facts recorded later are out of sight, but for tombstones."""
        self.rehearsing = False
        """While true, staged rows stay staged: nothing is committed."""
        self.snapshot = read_snapshot(folder)
        self._staged: dict[str, pa.Table] = {}
        self._written: list[Segment] = []
        self._connection = duckdb.connect(
            config={"autoload_known_extensions": False, "python_enable_replacements": False, "temp_directory": ""}
        )
        self._connection.execute(
            f"SET allowed_directories = [{quoted(str(folder.path / 'segments'))}]; SET parquet_metadata_cache = true;"
            "SET enable_progress_bar = false; SET enable_external_access = false; SET lock_configuration = true"
        )

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()
        for segment in self._written:
            self.folder.delete(segment.path)

    def segments(self, table: str) -> list[Segment]:
        return [*self.snapshot.segments.get(table, ()), *(one for one in self._written if one.table == table)]

    def has_rows(self, table: str) -> bool:
        return table in self._staged or bool(self.segments(table))

    # Our own SQL, in which `raw.` and `live.` names are expanded.

    def rows(self, sql: str, **parameters: Any) -> list[tuple[Any, ...]]:
        with self._store_errors():
            return self._connection.execute(self._expand(sql), parameters).fetchall()

    def dicts(self, sql: str, **parameters: Any) -> list[dict[str, Any]]:
        rows = self.rows(sql, **parameters)
        names = [column[0] for column in self._connection.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def arrow(self, sql: str, **parameters: Any) -> pa.Table:
        with self._store_errors():
            return self._connection.sql(self._expand(sql), params=parameters or None).to_arrow_table()

    def keep(self, name: str, sql: str, **parameters: Any) -> None:
        """Hold a query's result as a table in memory."""
        self.rows(f"CREATE OR REPLACE TABLE {name} AS {sql}", **parameters)

    def load(self, name: str, rows: pa.Table) -> None:
        self._connection.register(name, rows)

    def load_keys(self, name: str, keys: Collection[str]) -> None:
        """A one-column table `key`, since a list parameter is converted value by value."""
        self.load(name, pa.table({"key": pa.array(list(keys), pa.string())}))

    # A user's SQL.

    def query(
        self,
        sql: str,
        arguments: Mapping[str, Any] | None = None,
        scope: Scope = WHOLE_STORE,
        time_limit: float | None = None,
    ) -> pa.Table:
        [outcome] = self.query_all([UserQuery(sql, arguments or {}, time_limit)], scope)
        if isinstance(outcome, QueryError):
            raise outcome
        return outcome

    def query_all(self, queries: Sequence[UserQuery], scope: Scope) -> list[pa.Table | QueryError]:
        """Side by side, since a query over a few thousand runs keeps only one core busy."""
        vetted = [vet(self._connection, query, scope.views) for query in queries]
        used = {view for one in vetted if isinstance(one, Vetted) for view in one.views}
        views = {view: self._expand(f"FROM live.{view}", scope) for view in used}
        with self._store_errors():
            for view, definition in views.items():
                if view in scope.held:
                    self._connection.execute(f"CREATE OR REPLACE TABLE held_{view} AS {definition}")
                    views[view] = f"FROM held_{view}"
                self._connection.execute(f"CREATE OR REPLACE VIEW {view} AS {views[view]}")
        # Another cursor cannot see staged rows.
        if len(vetted) == 1 or any("FROM staged_" in definition for definition in views.values()):
            return [run_vetted(self._connection, one) for one in vetted]
        cursors = [self._connection.cursor() for _ in vetted]
        with ThreadPoolExecutor(min(4, worker_count())) as threads:
            try:
                return list(threads.map(run_vetted, cursors, vetted))
            except KeyboardInterrupt:
                for cursor in cursors:
                    cursor.interrupt()
                raise

    # Writing.

    def stage(self, table: str, rows: pa.Table) -> None:
        """Add rows for the next commit. This connection's views show them at once; nobody else's do."""
        if not rows.num_rows:
            return
        rows = TABLES[table].conform(rows)
        self._staged[table] = pa.concat_tables([self._staged[table], rows]) if table in self._staged else rows
        self.load(f"staged_{table}", stamped(self._staged[table], self.snapshot.next_time()))

    def stage_segments(self, segments: Sequence[Segment]) -> None:
        """Add segments that a worker has written."""
        self._written.extend(segments)

    def stage_now(self, table: str, rows: pa.Table) -> None:
        """Add rows that hold whatever other writers do, so that deciding again does not drop them."""
        self._written.append(write_segment(self.folder, table, stamped(rows, self.snapshot.next_time())))

    def commit(self, action: str, depends_on: Collection[str] = ()) -> None:
        if self.rehearsing or not (self._staged or self._written):
            return
        self.folder.prepare()
        now = self.snapshot.next_time()
        own = [write_segment(self.folder, table, stamped(rows, now)) for table, rows in self._staged.items()]
        self._staged = {}
        # From here on they may be committed, however this call ends, so they are no longer ours to delete.
        written, self._written = self._written, []
        commit = Commit(FORMAT, now, action, [*written, *own])
        while not (committed := try_append(self.folder, self.snapshot, commit)):
            missed = commits_after(self.folder, self.snapshot.number)
            self.snapshot = self.snapshot.after(missed)
            if any(one.table in depends_on for other in missed if not other.remove for one in other.add):
                for segment in own:
                    self.folder.delete(segment.path)
                self._written = written
                raise _ConflictError
        self.snapshot = committed
        # The commit stands whether or not upkeep finds room on the disk.
        with suppress(OSError):
            checkpoint_if_due(self.folder, self.snapshot)
            if (compacted := compact_if_due(self.folder, self.snapshot)) is not self.snapshot:
                self.snapshot = compacted
                checkpoint_if_due(self.folder, compacted)

    def commit_decided(self, action: str, decide: Callable[[], None], depends_on: Collection[str]) -> None:
        """Commit what `decide` stages, deciding again whenever another writer changes `depends_on` first."""
        while True:
            decide()
            with suppress(_ConflictError):
                return self.commit(action, depends_on)

    def _expand(self, sql: str, scope: Scope = WHOLE_STORE) -> str:
        return expand(sql, lambda table: self._stored(table, scope), scope.overrides)

    def _stored(self, table: str, scope: Scope) -> str:
        segments = self.segments(table)
        if scope.reading_ids is not None:
            segments = holding(segments, scope.reading_ids)
        parts = [f"FROM staged_{table}"] if table in self._staged else []
        # One scan for each shape, since DuckDB's union_by_name would open every file to plan a query.
        shapes = by_shape(segments)
        for alike in shapes.values():
            paths = ", ".join(quoted(f"{self.folder.path}/{segment.path}") for segment in alike)
            parts.append(f"FROM read_parquet([{paths}], hive_partitioning = false)")
        until = f" WHERE recorded_at <= '{self.as_of}'" if self.as_of and table != "tombstones" else ""
        # The empty table supplies, as nulls, the columns that were added after a segment was written.
        every_column = [] if shapes.keys() == {current_shape(table)} else [no_rows(table)]
        return " UNION ALL BY NAME ".join([*every_column, *(part + until for part in parts)])

    @contextmanager
    def _store_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:
            if damaged := first_damaged(self.folder, self.snapshot):
                raise StoreError(f"{damaged} is missing or damaged. Restore it from a backup.") from error
            raise
