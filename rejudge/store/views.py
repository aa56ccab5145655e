"""Expanding the view definitions of views.sql into plain SQL over segments."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

import pyarrow as pa

from rejudge.schemas.capture import ToolRead
from rejudge.schemas.tables import BOOL, FLOAT, INT, TABLES, TEXT, TIME

RUN_VIEWS: tuple[str, ...] = ("runs", "events", "tool_calls", "file_access", "skill_uses", "model_calls")
RUN_VIEWS += ("artifacts", "cases", "imported_verdicts")
"""What a SQL judge may read."""
PUBLIC_VIEWS = (*RUN_VIEWS, "experiments", "verdicts", "verdict_history", "labels", "measurements")

_SQL_TYPES = {TEXT: "VARCHAR", INT: "BIGINT", FLOAT: "DOUBLE", BOOL: "BOOLEAN", TIME: "TIMESTAMP", pa.binary(): "BLOB"}
_REFERENCE = re.compile(r"\b(raw|live)\.(\w+)")
_, *_PARTS = re.split(r"^-- view: (\w+)$", Path(__file__).with_name("views.sql").read_text(), flags=re.MULTILINE)
_DEFINITIONS = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))


def expand(sql: str, stored: Callable[[str], str], overrides: Mapping[str, str]) -> str:
    """Only for our own SQL: a user's text may hold `raw.` or `live.` and must stay as it is."""

    def relation(reference: re.Match[str]) -> str:
        layer, name = reference.groups()
        if layer == "raw":
            return f"({stored(name)})"
        return f"({expand(overrides.get(name) or _DEFINITIONS[name], stored, overrides)})"

    return _REFERENCE.sub(relation, sql)


def file_access_under(tool_map: Sequence[ToolRead], stored_maps_too: bool = False) -> str:
    """The query of the view file_access, with this map in place of those of the suites last applied."""
    # Dots are escaped so that no rule, such as one for raw.githubusercontent.com, is taken for a table's name.
    rules = quoted(json.dumps(tool_map).replace(".", "\\u002e"))
    given = f"SELECT unnest({rules}::JSON::VARCHAR[][]) AS rule" + " UNION FROM live.tool_map" * stored_maps_too
    mapped = _DEFINITIONS["mapped_access"].replace("live.tool_map", f"({given})")
    return "FROM live.parsed_access" + f" UNION ALL ({mapped})" * bool(tool_map or stored_maps_too)


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@cache
def no_rows(table: str) -> str:
    """A table that has no segment yet."""
    columns = ", ".join(f'NULL::{_sql_type(field.type)} AS "{field.name}"' for field in TABLES[table].schema)
    return f"SELECT {columns}, NULL::TIMESTAMP AS recorded_at WHERE false"


def _sql_type(type: pa.DataType) -> str:
    if pa.types.is_list(type):
        return f"{_sql_type(type.value_type)}[]"
    if pa.types.is_struct(type):
        return "STRUCT({})".format(", ".join(f'"{field.name}" {_sql_type(field.type)}' for field in type))
    return _SQL_TYPES[type]
