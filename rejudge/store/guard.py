"""Deciding whether a user's SQL only reads the views.

"One statement of type SELECT" is not enough: DuckDB reports a COPY or DELETE inside a WITH clause as a SELECT.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import duckdb

from rejudge.errors import QueryError, suggest

_QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"}
_TABLE_FUNCTIONS = {"unnest", "range", "generate_series", "json_each", "json_tree"}
_ONE_SELECT = "give exactly one SELECT: queries can read the store, but not change it (a PIVOT needs an IN list)"


@dataclass(frozen=True)
class Vetted:
    sql: str
    views: frozenset[str]
    parameters: frozenset[str]


def vet(connection: duckdb.DuckDBPyConnection, sql: str, views: Collection[str]) -> Vetted:
    statements = connection.extract_statements(sql)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise QueryError(_ONE_SELECT)
    [(serialized,)] = connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
    try:
        tree = json.loads(serialized)
    except RecursionError:
        raise QueryError("the query is nested too deeply") from None
    if tree["error"]:
        raise QueryError(_ONE_SELECT)
    nodes = list(_nodes(tree))
    own_names = {entry["key"].lower() for node in nodes if "cte_map" in node for entry in node["cte_map"]["map"]}
    used: set[str] = set()
    for node in nodes:
        kind = node.get("type")
        if "cte_map" in node and kind not in _QUERY_NODES:
            raise QueryError(_ONE_SELECT)
        if kind == "TABLE_FUNCTION" and (name := node["function"]["function_name"].lower()) not in _TABLE_FUNCTIONS:
            raise QueryError(f"{name}() is not allowed: queries can read the store's views and nothing else")
        if kind == "SHOW_REF" and node["query"] is None:
            used.update(views)
        if kind == "BASE_TABLE":
            name = ".".join(node["qualified_name"]["path"]).lower()
            # DuckDB reads a name with a dot as a file, and a WITH name elsewhere in the query would not shadow it.
            if name not in views and (name not in own_names or "." in name):
                raise QueryError(f"there is no view '{name}' to read here. {suggest(name, views)}")
            used.add(name)
    return Vetted(sql, frozenset(used.intersection(views)), frozenset(statements[0].named_parameters))


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            node = node.values()
        pending.extend(child for child in node if isinstance(child, dict | list))
