"""An in-memory DuckDB over one snapshot of the store, together with the rows staged for the next commit."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import datetime
from typing import Any, Self

import duckdb
import pyarrow as pa
from msgspec import Struct

from rejudge.errors import QueryError, RejudgeError, StoreError
from rejudge.schemas.tables import PROJECTIONS, TABLES
from rejudge.store.compaction import compact_if_due
from rejudge.store.connection import Connection
from rejudge.store.folder import Folder
from rejudge.store.guard import UserQuery, Vetted, run_vetted, vet
from rejudge.store.log import FORMAT, Commit, Segment, checkpoint_if_due, commits_after, read_snapshot, try_append
from rejudge.store.segments import (
    OVERTAKEN,
    OvertakenError,
    by_shape,
    current_shape,
    fault_of,
    holding,
    stamped,
    unreadable,
    write_segment,
    write_segments,
)
from rejudge.store.views import PUBLIC_VIEWS, expand, no_rows, quoted


class Scope(Struct, frozen=True):
    """Narrows the views: other definitions for some of them, and the only readings that they can join to."""

    views: Collection[str] = PUBLIC_VIEWS
    overrides: Mapping[str, str] = {}
    reading_ids: Sequence[str] | None = None
    """Sorted."""
    held: Collection[str] = ()
    """Narrow views to read once into memory. Planning a scan of Parquet files can take longer than a small query."""


WHOLE_STORE = Scope()


class ConflictError(Exception):
    """Another writer changed a table that the staged rows were worked out from."""


class Database:
    def __init__(self, folder: Folder, as_of: datetime | None = None) -> None:
        self.folder = folder
        self.as_of = as_of
        """Facts recorded later are out of sight, but for tombstones."""
        self.rehearsing = False
        """While true, staged rows stay staged: nothing is committed."""
        self._holds = ExitStack()
        self._holds.enter_context(folder.in_use())
        self._prepared = False
        self.snapshot = read_snapshot(folder)
        self._staged: dict[str, pa.Table] = {}
        self._written: list[Segment] = []
        self._removed: set[str] = set()
        self._erases = False
        self._vetted: dict[Any, Any] = {}
        self._duckdb = Connection(folder)
        self._holds.callback(self._duckdb.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._holds.close()
        self.unstage_segments()

    def segments(self, table: str) -> list[Segment]:
        stored = (one for one in self.snapshot.segments.get(table, ()) if one.path not in self._removed)
        return [*stored, *(one for one in self._written if one.table == table)]

    def has_rows(self, table: str) -> bool:
        return table in self._staged or bool(self.segments(table))

    # Our own SQL, in which `raw.` and `live.` names are expanded.

    def rows(self, sql: str, **parameters: Any) -> list[tuple[Any, ...]]:
        with self._store_errors():
            return self._execute(self._expand(sql), parameters).fetchall()

    def dicts(self, sql: str, **parameters: Any) -> list[dict[str, Any]]:
        rows = self.rows(sql, **parameters)
        names = [column[0] for column in self._cursor_for("").description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def arrow(self, sql: str, **parameters: Any) -> pa.Table:
        sql = self._expand(sql)
        with self._store_errors():
            return self._cursor_for(sql).sql(sql, params=parameters or None).to_arrow_table()

    def batches(self, sql: str, rows: int) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        """For a result that need not fit in memory. The next query ends it."""
        sql = self._expand(sql)
        with self._store_errors():
            reader = self._cursor_for(sql).sql(sql).to_arrow_reader(rows)

        def read() -> Iterator[pa.RecordBatch]:
            with self._store_errors():
                yield from reader

        return reader.schema, read()

    def keep(self, name: str, sql: str, **parameters: Any) -> None:
        """Hold a query's result as a table in memory."""
        self.rows(f"CREATE OR REPLACE TABLE {name} AS {sql}", **parameters)

    def load(self, name: str, rows: pa.Table) -> None:
        self._duckdb.load(name, rows)

    def load_keys(self, name: str, keys: Collection[str]) -> None:
        """A one-column table `key`, since a list parameter is converted value by value."""
        self.load(name, pa.table({"key": pa.array(list(keys), pa.string())}))

    def side_by_side(self) -> AbstractContextManager[Executor]:
        """Threads for queries that need nothing of one another. One over a few thousand runs uses only one core."""
        self._duckdb.fit_for(self.snapshot)
        return self._duckdb.side_by_side()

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
        cursor = self._cursor_for("")
        vetted = [vet(cursor, query, scope.views, self._vetted) for query in queries]
        used = {view for one in vetted if isinstance(one, Vetted) for view in one.views}
        views = {view: self._expand(f"FROM live.{view}", scope) for view in used}

        def create(view: str) -> None:
            with self._store_errors():
                if view in scope.held:
                    self._execute(f"CREATE OR REPLACE TABLE held_{view} AS {views[view]}")
                    views[view] = f"FROM held_{view}"
                self._execute(f"CREATE OR REPLACE VIEW {view} AS {views[view]}")

        def run(query: Vetted | QueryError) -> pa.Table | QueryError:
            return run_vetted(self._cursor_for(" ".join(views.values())), query, scope.reading_ids is None)

        # The longest first, so that it does not end up running alone.
        order = sorted(range(len(queries)), key=lambda index: -len(queries[index].sql))
        with warnings.catch_warnings(), self.side_by_side() as threads:
            warnings.filterwarnings("ignore", "Arrow output on a DB-API result makes an extra copy")
            list(threads.map(create, views))
            running = {index: threads.submit(run, vetted[index]) for index in order}
        return [running[index].result() for index in sorted(running)]

    # Writing.

    def prepare(self) -> None:
        """Make the store's folder, if need be."""
        if not self._prepared:
            self.folder.prepare()
            self._holds.enter_context(self.folder.in_use())
            self._prepared = True

    def stage(self, table: str, rows: pa.Table) -> None:
        """Add rows for the next commit. This connection's views show them at once; nobody else's do."""
        if not rows.num_rows:
            return
        rows = TABLES[table].conform(rows)
        self._staged[table] = pa.concat_tables([self._staged[table], rows]) if table in self._staged else rows
        self.load(f"staged_{table}", stamped(self._staged[table], self.snapshot.next_time()))

    def unstage(self, table: str) -> None:
        """Drop the rows of this table that are staged."""
        self._staged.pop(table, None)

    def stage_segments(self, segments: Sequence[Segment]) -> None:
        """Add segments that a worker has written."""
        self._written.extend(segments)

    def unstage_segments(self) -> None:
        while self._written:
            self.folder.delete(self._written.pop().path)

    def stage_now(self, table: str, rows: pa.Table) -> None:
        """Add rows that hold whatever other writers do, so that deciding again does not drop them."""
        self.prepare()
        self._written.append(write_segment(self.folder, table, stamped(rows, self.snapshot.next_time())))

    def commit(self, action: str, depends_on: Collection[str] = ()) -> None:
        if self.rehearsing or not (self._staged or self._written or self._removed):
            return
        self.prepare()
        now, lasting = self.snapshot.next_time(), len(self._written)
        staged, self._staged = self._staged, {}
        write_segments(self.folder, ((name, stamped(rows, now), None) for name, rows in staged.items()), self._written)
        commit = Commit(FORMAT, now, action, self._written, sorted(self._removed), self._erases)
        while not self._append(commit):
            missed = commits_after(self.folder, self.snapshot.number)
            self.snapshot = self.snapshot.after(missed)
            if _overtakes(missed, commit):
                raise OvertakenError(OVERTAKEN)
            if any(one.table in depends_on for other in missed if other.action != "compact" for one in other.add):
                while len(self._written) > lasting:
                    self.folder.delete(self._written.pop().path)
                raise ConflictError
        self._removed, self._erases = set(), False
        # The commit stands whether or not upkeep finds room on the disk.
        with suppress(OSError, StoreError):
            checkpoint_if_due(self.folder, self.snapshot)
            if (compacted := compact_if_due(self.folder, self.snapshot)) is not self.snapshot:
                self.snapshot = compacted
                checkpoint_if_due(self.folder, compacted)

    def _append(self, commit: Commit) -> bool:
        # However this ends, the segments may be committed, and are ours to delete only if they surely are not.
        self._written = []
        try:
            committed = try_append(self.folder, self.snapshot, commit)
        except OSError:
            self._written = [] if commits_after(self.folder, self.snapshot.number) else commit.add
            raise
        self.snapshot, self._written = (committed, []) if committed else (self.snapshot, commit.add)
        return committed is not None

    def commit_decided(self, action: str, decide: Callable[[], None], depends_on: Collection[str]) -> None:
        """Commit what `decide` stages, deciding again whenever another writer changes `depends_on` first."""
        while True:
            decide()
            with suppress(ConflictError):
                return self.commit(action, depends_on)

    def _cursor_for(self, sql: str) -> duckdb.DuckDBPyConnection:
        self._duckdb.fit_for(self.snapshot)
        return self._duckdb.cursor_for(sql)

    def _execute(self, sql: str, parameters: Mapping[str, Any] | None = None) -> duckdb.DuckDBPyConnection:
        return self._cursor_for(sql).execute(sql, parameters)

    def _expand(self, sql: str, scope: Scope = WHOLE_STORE) -> str:
        return expand(sql, lambda table: self._stored(table, scope), scope.overrides)

    def _stored(self, table: str, scope: Scope) -> str:
        segments = self.segments(table)
        if scope.reading_ids is not None:
            segments = holding(segments, scope.reading_ids)
        parts = [f"FROM staged_{table}"] if table in self._staged else []
        # The other projections are seen only through their reading.
        timeless = table == "tombstones" or (table in PROJECTIONS and table != "readings")
        until = f" WHERE recorded_at <= '{self.as_of}'" if self.as_of and not timeless else ""
        return self._scan(table, segments, parts, until)

    def _scan(
        self, table: str, segments: Sequence[Segment], more: Sequence[str] = (), until: str = "", options: str = ""
    ) -> str:
        # One scan for each shape, since DuckDB's union_by_name would open every file to plan a query.
        shapes = by_shape(segments)
        parts = list(more)
        for alike in shapes.values():
            paths = ", ".join(quoted(self.folder.location(segment.path, segment.bytes)) for segment in alike)
            parts.append(f"FROM read_parquet([{paths}], hive_partitioning = false{options})")
        # The empty table supplies, as nulls, the columns that were added after a segment was written.
        every_column = [] if shapes.keys() == {current_shape(table)} else [no_rows(table)]
        return " UNION ALL BY NAME ".join([*every_column, *(part + until for part in parts)])

    @contextmanager
    def _store_errors(self) -> Iterator[None]:
        try:
            yield
        except duckdb.InterruptException:
            raise  # No sign of damage, so Ctrl-C need not wait for every segment to be read.
        except duckdb.OutOfMemoryException as error:
            cause = str(error).partition("\n")[0]
            raise RejudgeError(f"{cause}. Free some, or allow more, as with REJUDGE_MEMORY=8GB.") from None
        except (duckdb.Error, OSError) as error:
            for segment in (*self.snapshot.every_segment(), *self._written):
                if segment.path not in self._removed and (fault := fault_of(self.folder, segment)):
                    raise unreadable(self.folder, segment, fault) from error
            raise


def _overtakes(missed: Sequence[Commit], commit: Commit) -> bool:
    """Whether another writer erased facts, or took in or removed a file that this commit names."""
    own = {*commit.remove, *(segment.path for segment in commit.add)}
    return any(
        other.erases or not own.isdisjoint([*other.remove, *(one.path for one in other.add)]) for other in missed
    )
