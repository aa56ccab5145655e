"""Rows as a table, as JSON or as CSV."""

import csv
import io
import json
import math
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa

from rejudge.errors import QueryError
from rejudge.masking import CONTROL, inert, masked
from rejudge.reports import text
from rejudge.wording import count

TABLE_ROWS = 1000
_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")


def write_rows(rows: pa.Table, format: str) -> Iterator[str]:
    """In pieces, so that a large result is never all text at once."""
    return {"table": _table, "json": _json, "csv": _csv}[format](rows)


def to_json(value: Any, indent: int | None = None) -> str:
    return _inert_json(json.dumps(_plain(value), indent=indent, ensure_ascii=False))


def to_json_document(value: Any) -> str:
    """For a large value that holds only JSON's own types."""
    return _inert_json(msgspec.json.format(msgspec.json.encode(value)).decode()) + "\n"


def _inert_json(dumped: str) -> str:
    # JSON escapes only the C0 controls itself.
    return CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", dumped)


def _plain(value: Any) -> Any:
    match value:
        case str() | int() | None:
            return value
        case float():
            return value if math.isfinite(value) else None
        case Decimal():
            return int(value) if value == value.to_integral_value() else float(value)
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case datetime() | date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case bytes():
            return masked(value.decode(errors="backslashreplace"))
    return str(value)


def _values(rows: pa.Table) -> Iterator[list[Any]]:
    for batch in rows.to_batches(max_chunksize=2000):
        try:
            columns = [column.to_pylist() for column in batch.columns]
        except (OverflowError, ValueError) as error:
            raise QueryError(f"a value cannot be printed ({error}). Cast it to VARCHAR.") from None
        yield from _plain(masked(list(zip(*columns, strict=True))))


def _cell(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else to_json(value)


def _json(rows: pa.Table) -> Iterator[str]:
    yield "["
    for index, values in enumerate(_values(rows)):
        yield f"{',' if index else ''}\n{to_json(dict(zip(rows.column_names, values, strict=True)))}"
    yield "\n]\n" if rows.num_rows else "]\n"


def _csv(rows: pa.Table) -> Iterator[str]:
    def safe(value: Any) -> str:
        """A spreadsheet would run text that starts like a formula."""
        is_formula = isinstance(value, str) and value.lstrip(" \n").startswith(_FORMULA_START)
        return "'" * is_formula + inert(_cell(value))

    for values in chain([rows.column_names], _values(rows)):
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(map(safe, values))
        yield line.getvalue()


def _table(rows: pa.Table) -> Iterator[str]:
    shown = list(_values(rows.slice(0, TABLE_ROWS)))
    numeric = {index for row in shown for index, value in enumerate(row) if type(value) in (int, float)}
    most = max(40, text.screen_width() - 20 * (rows.num_columns - 1))

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.10g}"
        return text.dim("null") if value is None else text.one_line(_cell(value), most)

    header = [text.one_line(name, most) for name in rows.column_names]
    yield "".join(f"{line}\n" for line in text.table(header, [list(map(cell, row)) for row in shown], numeric))
    if rows.num_rows > TABLE_ROWS:
        yield f"The first {TABLE_ROWS:,} of {count(rows.num_rows, 'row')}. --format csv or json gives them all.\n"
