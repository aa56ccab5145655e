"""An in-memory DuckDB over one snapshot of the store, together with the rows staged for the next commit."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import duckdb
import pyarrow as pa

from rejudge.errors import QueryError, QueryTimeoutError, StoreError
from rejudge.schemas.tables import TABLES
from rejudge.store.compaction import compact_if_due
from rejudge.store.folder import Folder
from rejudge.store.guard import Vetted, vet
from rejudge.store.log import FORMAT, Commit, Segment, checkpoint_if_due, commits_after, read_snapshot, try_append
from rejudge.store.segments import first_damaged, holding, stamped, write_segment
from rejudge.store.views import PUBLIC_VIEWS, expand, no_rows, quoted


@dataclass(frozen=True)
class Scope:
    """Narrows the views: other definitions for some of them, and the only readings that they can join to."""

    views: Collection[str] = PUBLIC_VIEWS
    overrides: Mapping[str, str] = field(default_factory=dict)
    reading_ids: Sequence[str] | None = None
    """Sorted."""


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
        """Hold a query's result as a temporary table."""
        self.rows(f"CREATE OR REPLACE TEMP TABLE {name} AS {sql}", **parameters)

    def load(self, name: str, rows: pa.Table) -> None:
        self._connection.register(name, rows)

    def load_keys(self, name: str, keys: Collection[str]) -> None:
        """A one-column table `key`, since a list parameter is converted value by value."""
        self.load(name, pa.table({"key": pa.array(list(keys), pa.string())}))

    # A user's SQL.

    def vet(self, sql: str, views: Collection[str]) -> Vetted:
        try:
            return vet(self._connection, sql, views)
        except duckdb.Error as error:
            raise QueryError(str(error)) from None

    def query(
        self,
        sql: str,
        arguments: Mapping[str, Any] | None = None,
        scope: Scope = WHOLE_STORE,
        time_limit: float | None = None,
    ) -> pa.Table:
        vetted = self.vet(sql, scope.views)
        if unknown := vetted.parameters - (arguments or {}).keys():
            raise QueryError(f"the query uses ${min(unknown)}, but no argument has that name")
        with self._store_errors():
            for view in vetted.views:
                self._connection.execute(f"CREATE OR REPLACE VIEW {view} AS {self._expand(f'FROM live.{view}', scope)}")
        parameters = {name: value for name, value in (arguments or {}).items() if name in vetted.parameters}
        try:
            with self._deadline(time_limit):
                return _with_unique_names(self._connection.sql(sql, params=parameters or None).to_arrow_table())
        except duckdb.InterruptException:
            raise QueryTimeoutError(f"the query ran for more than {time_limit:g} s") from None
        except (duckdb.Error, OSError) as error:
            raise QueryError(str(error)) from None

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
        commit = Commit(FORMAT, now, action, [*self._written, *own])
        while not (committed := try_append(self.folder, self.snapshot, commit)):
            missed = commits_after(self.folder, self.snapshot.number)
            self.snapshot = self.snapshot.after(missed)
            if any(one.table in depends_on for other in missed if not other.remove for one in other.add):
                for segment in own:
                    self.folder.delete(segment.path)
                raise _ConflictError
        self.snapshot, self._written = committed, []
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
        if segments:
            paths = ", ".join(quoted(f"{self.folder.path}/{segment.path}") for segment in segments)
            parts.append(f"FROM read_parquet([{paths}], hive_partitioning = false)")
        until = f" WHERE recorded_at <= '{self.as_of}'" if self.as_of and table != "tombstones" else ""
        return " UNION ALL BY NAME ".join(part + until for part in parts) or no_rows(table)

    @contextmanager
    def _store_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:
            if damaged := first_damaged(self.folder, self.snapshot):
                raise StoreError(f"{damaged} is missing or damaged. Restore it from a backup.") from error
            raise

    @contextmanager
    def _deadline(self, seconds: float | None) -> Iterator[None]:
        if seconds is None:
            yield
            return
        timer = threading.Timer(seconds, self._connection.interrupt)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


def _with_unique_names(rows: pa.Table) -> pa.Table:
    """A join may give two columns one name, which neither a frame nor a JSON object can hold."""
    names: list[str] = []
    for name in rows.column_names:
        names.append(next(one for one in (name, *(f"{name}_{n + 1}" for n in range(len(names)))) if one not in names))
    return rows.rename_columns(names)
