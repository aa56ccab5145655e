"""The SQL judges that ship with rejudge: one .sql file each, with its arguments in a YAML comment at the top.

Other packages add theirs as `rejudge.builtins` entry points, each naming a string of such SQL.
"""

import math
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from rejudge.errors import suggest
from rejudge.yaml_file import parse_yaml

_HEADER = re.compile(r"\s*/\*\s*\n(about:.*?)\*/", re.DOTALL)
_FOLDER = Path(__file__).parent


class Query(Struct, frozen=True):
    """A builtin, or a user's SQL. A builtin copied into a suite keeps its header, and so its defaults."""

    sql: str
    about: str
    arguments: Mapping[str, Mapping[str, Any]]

    @classmethod
    def parse(cls, sql: str) -> "Query":
        header = parse_yaml(match[1], "the comment at the top of the SQL") if (match := _HEADER.match(sql)) else {}
        return cls(sql, header.get("about", ""), header.get("arguments") or {})

    def bind(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Defaults filled in, and a lone string made a list where one is wanted."""
        bound = {name: rule.get("default") for name, rule in self.arguments.items()}
        for name, value in given.items():
            bound[name] = [value] if isinstance(bound.get(name), list) and isinstance(value, str) else value
        return bound

    def faults(self, given: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        for name, value in self.bind(given).items():
            if name not in self.arguments:
                yield name, f"unknown argument '{name}'. {suggest(name, self.arguments)}"
            elif value is None and self.arguments[name].get("required"):
                yield name, f"it needs the argument '{name}'."
            elif fault := _fault(value, self.arguments[name]):
                yield name, f"argument '{name}' {fault}"


def _fault(value: Any, rule: Mapping[str, Any]) -> str | None:
    default = rule.get("default")
    if "choices" in rule:
        return None if value in rule["choices"] else f"cannot be {value!r}. {suggest(str(value), rule['choices'])}"
    if isinstance(default, bool):
        return None if isinstance(value, bool) else f"should be true or false, not {value!r}."
    if isinstance(default, list):
        is_texts = isinstance(value, list) and all(isinstance(item, str) for item in value)
        return None if is_texts else f"should be a list of text, not {value!r}."
    if isinstance(default, str) or rule.get("required"):
        return None if isinstance(value, str) else f"should be text, not {value!r}."
    if isinstance(default, int | float) or ("min" in rule and value is not None):
        low, high = rule.get("min", -math.inf), rule.get("max", math.inf)
        if type(value) not in (int, float) or not low <= value <= high:
            bounds = f"from {low} to {high}" if "max" in rule else f"of {low} or more"
            return f"should be a number {bounds}, not {value!r}."
    return None


@cache
def builtin_named(name: str) -> Query | None:
    """By `name` or `category/name`."""
    name = name.rpartition("/")[2]
    if is_own(name):
        return Query.parse((_FOLDER / f"{name}.sql").read_text("utf-8"))
    entry = _plugged_in().get(name)
    return Query.parse(entry.load()) if entry else None


def is_own(name: str) -> bool:
    return name in _own_names()


def builtin_names() -> list[str]:
    return [*_own_names(), *_plugged_in()]


@cache
def _own_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.sql"))


def _plugged_in() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group="rejudge.builtins")}
