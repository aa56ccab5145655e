"""Reading a model's text as a value that meets a user's JSON Schema."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from rejudge.schemas.verdict import dialect_of

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

# A closing fence ends its line, which backticks inside a JSON string cannot do.
_FENCE = re.compile(r"```[A-Za-z]*(.*?)```[ \t\r]*$", re.DOTALL | re.MULTILINE)
_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


def nodes(value: Any) -> Iterator[dict[str, Any]]:
    """Every mapping in a schema."""
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from nodes(child)


def is_object(node: dict[str, Any]) -> bool:
    kind = node.get("type")
    return kind == "object" or (isinstance(kind, list) and "object" in kind)


def names(node: dict[str, Any], keyword: str) -> set[str]:
    """Those under `required` or `properties`. In a `default` or an example, these may hold anything."""
    listed = node.get(keyword)
    return set(map(str, listed)) if isinstance(listed, list | dict) else set()


@lru_cache(maxsize=256)
def schema_problem(schema_text: str) -> str | None:
    """Found before any call, since no reply could meet such a schema."""
    from jsonschema import SchemaError

    try:
        schema = msgspec.json.decode(schema_text)
        _validator(schema_text).check_schema(schema)
    except msgspec.DecodeError:
        return "the schema holds a value that JSON cannot, such as infinity"
    except SchemaError as error:
        return f"the schema is not valid at {error.json_path}: {error.message}"
    for node in nodes(schema):
        if isinstance(target := node.get("$ref"), str) and not target.startswith("#"):
            return f"the schema refers to {target}, which is never fetched: copy it into $defs"
    return None


def read_value(text: str, schema_text: str) -> Any:
    """Raises ValueError with the cause."""
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    try:
        value = _json_in(_THINKING.sub("", text))
        if value is None:
            raise ValueError("the reply is null")
        error = best_match(_validator(schema_text).iter_errors(value))
    except Unresolvable as unresolved:
        raise ValueError(f"the schema has a $ref to nothing: {unresolved.ref}") from None
    except (RecursionError, OverflowError):
        raise ValueError("the reply is too deep or too large to check against the schema") from None
    if error:
        raise ValueError(f"the reply breaks the schema at {error.json_path}: {error.message}")
    return value


def _json_in(text: str) -> Any:
    """msgspec, unlike json, refuses NaN and infinities."""
    try:
        return msgspec.json.decode(text)
    except ValueError:
        fenced = [body for body in _FENCE.findall(text) if body.lstrip().startswith(("{", "["))]
    if len(fenced) > 1 or (fenced and re.search(r'\{\s*"', _FENCE.sub("", text))):
        raise ValueError("the reply holds more than one JSON value")
    try:
        return msgspec.json.decode(fenced[0] if fenced else "")
    except ValueError:
        raise ValueError(f"the reply is not JSON: {text}" if text.strip() else "the reply is empty") from None


@lru_cache(maxsize=256)
def _validator(schema_text: str) -> "Validator":
    from referencing import Registry

    schema = json.loads(schema_text)
    # The default registry downloads remote references; an empty one cannot.
    return dialect_of(schema)(schema, registry=Registry())
