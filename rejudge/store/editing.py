"""Upkeep's view of the store, in which segments can be replaced as well as added."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import pyarrow as pa

from rejudge.errors import StoreError
from rejudge.schemas.tables import TABLES
from rejudge.store.database import ConflictError, Database
from rejudge.store.folder import Folder
from rejudge.store.log import Segment
from rejudge.store.segments import OvertakenError, read_segment, rewrite_segments
from rejudge.wording import some

Outcome = TypeVar("Outcome")


class Editor(Database):
    """Its changes show in its own views at once, and reach the store with the next commit."""

    def __init__(self, folder: Folder) -> None:
        if not folder.exists:
            raise StoreError(f"There is no store at {folder.path}.")
        super().__init__(folder)

    def require_known_tables(self) -> None:
        if unknown := self.snapshot.segments.keys() - TABLES.keys():
            raise StoreError(f"A later rejudge added tables to {self.folder.path} ({some(unknown)}). Upgrade rejudge.")

    def remove(self, paths: Iterable[str], erases: bool = False) -> None:
        own = {segment.path: segment for segment in self._written}
        for path in paths:
            if path in own:
                self._written.remove(own[path])
                self.folder.delete(path)
            else:
                self._removed.add(path)
                self._erases |= erases

    def locate(self, table: str, condition: str) -> dict[Segment, list[int]]:
        """The places of the rows that meet a condition."""
        if not (segments := {self.folder.location(one.path, one.bytes): one for one in self.segments(table)}):
            return {}
        scan = self._scan(table, list(segments.values()), options=", filename = true, file_row_number = true")
        # The paths are the user's text, so only the condition is expanded.
        sql = f"SELECT filename, list(file_row_number) FROM ({scan}) WHERE {self._expand(condition)} GROUP BY filename"
        with self._store_errors():
            found = dict(self._execute(sql).fetchall())
        return {segment: sorted(found[location]) for location, segment in segments.items() if location in found}

    def delete_rows(self, table: str, condition: str, erases: bool = False) -> None:
        for segment, doomed in self.locate(table, condition).items():
            if kept := sorted(set(range(segment.rows)).difference(doomed)):
                self.stage_rewritten(segment, read_segment(self.folder, segment).take(kept))
            self.remove([segment.path], erases)

    def update_column(self, table: str, condition: str, column: str, value: Callable[[dict[str, Any]], Any]) -> None:
        """Give each row that meets the condition the value worked out from it."""
        for segment, places in self.locate(table, condition).items():
            rows = read_segment(self.folder, segment)
            values = rows[column].to_pylist()
            for place, row in zip(places, rows.take(places).to_pylist(), strict=True):
                values[place] = value(row)
            field = rows.schema.field(column)
            changed = rows.set_column(rows.schema.get_field_index(column), field, pa.array(values, field.type))
            self.stage_rewritten(segment, changed)
            self.remove([segment.path])

    def stage_rewritten(self, original: Segment, rows: pa.Table) -> None:
        self.stage_segments([rewrite_segments(self.folder, [original], rows)])

    def add_rows(self, table: str, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            self.stage_now(table, TABLES[table].from_dicts(rows))


def edit(folder: Folder, change: Callable[[Editor], Outcome]) -> Outcome:
    """Make a change that commits, starting it afresh whenever another writer gets in its way."""
    while True:
        with suppress(ConflictError, OvertakenError), Editor(folder) as db:
            return change(db)
