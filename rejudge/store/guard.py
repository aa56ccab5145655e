"""Running a user's SQL, if it only reads the views.

"One statement of type SELECT" is not enough: DuckDB reports a COPY or DELETE inside a WITH clause as a SELECT.
"""

import json
import threading
from collections.abc import Collection, Mapping
from typing import Any

import duckdb
import pyarrow as pa
from msgspec import Struct

from rejudge.errors import QueryError, QueryTimeoutError, suggest

_QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"}
_TABLE_FUNCTIONS = {"unnest", "range", "generate_series", "json_each", "json_tree"}
_ONE_SELECT = "give exactly one SELECT: queries can read the store, but not change it (a PIVOT needs an IN list)"


class UserQuery(Struct, frozen=True):
    sql: str
    arguments: Mapping[str, Any]
    time_limit: float | None


class Vetted(Struct, frozen=True):
    query: UserQuery
    """With only the arguments that it uses."""
    views: frozenset[str]


def vet(
    connection: duckdb.DuckDBPyConnection, query: UserQuery, views: Collection[str], seen: dict[Any, Any]
) -> Vetted | QueryError:
    """`seen` remembers the queries that passed, since judges share them and each batch asks again."""
    try:
        if (key := (query.sql, frozenset(views))) not in seen:
            seen[key] = _inspect(connection, query.sql, views)
        used, parameters = seen[key]
    except (duckdb.Error, QueryError) as error:
        return QueryError(str(error))
    if unknown := parameters - query.arguments.keys():
        return QueryError(f"the query uses ${min(unknown)}, but no argument has that name")
    return Vetted(UserQuery(query.sql, {name: query.arguments[name] for name in parameters}, query.time_limit), used)


def run_vetted(
    connection: duckdb.DuckDBPyConnection, vetted: Vetted | QueryError, may_be_huge: bool
) -> pa.Table | QueryError:
    """A relation spares a copy of the result, but binds the query twice."""
    if isinstance(vetted, QueryError):
        return vetted
    query = vetted.query
    timer = threading.Timer(query.time_limit or threading.TIMEOUT_MAX, connection.interrupt)
    timer.start()
    try:
        if may_be_huge:
            return _with_unique_names(connection.sql(query.sql, params=query.arguments or None).to_arrow_table())
        return _with_unique_names(connection.execute(query.sql, query.arguments).to_arrow_table())
    except duckdb.InterruptException:
        return QueryTimeoutError(f"the query ran for more than {query.time_limit or 0:g} s")
    except (duckdb.Error, OSError) as error:
        return QueryError(str(error))
    finally:
        timer.cancel()


def _with_unique_names(rows: pa.Table) -> pa.Table:
    """A join may give two columns one name, which neither a frame nor a JSON object can hold."""
    names: list[str] = []
    for name in rows.column_names:
        names.append(next(one for one in (name, *(f"{name}_{n + 1}" for n in range(len(names)))) if one not in names))
    return rows.rename_columns(names)


def _inspect(
    connection: duckdb.DuckDBPyConnection, sql: str, views: Collection[str]
) -> tuple[frozenset[str], set[str]]:
    """The views and the parameters that it uses."""
    statements = connection.extract_statements(sql)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise QueryError(_ONE_SELECT)
    [(serialized,)] = connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
    nodes: list[dict[str, Any]] = []

    def noted(node: dict[str, Any]) -> dict[str, Any]:
        nodes.append(node)
        return node

    try:
        tree = json.loads(serialized, object_hook=noted)
    except RecursionError:
        raise QueryError("the query is nested too deeply") from None
    if tree["error"]:
        raise QueryError(_ONE_SELECT)
    own_names = {entry["key"].lower() for node in nodes if "cte_map" in node for entry in node["cte_map"]["map"]}
    used: set[str] = set()
    for node in reversed(nodes):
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
    return frozenset(used.intersection(views)), set(statements[0].named_parameters)
