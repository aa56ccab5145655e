"""`expect`: what a call's arguments must be."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rejudge.errors import RejudgeError
from rejudge.suites.plugin_eval.patterns import compiled, matches

ABSENT = object()
_TYPES = {"string": (str,), "number": (int, float), "boolean": (bool,), "array": (list,), "object": (dict,)}
_REGEX = re.compile(r"/(.+)/([imsu]*)", re.DOTALL)


@dataclass(frozen=True)
class Guard:
    path: str
    wanted: str
    accepts: Callable[[Any], bool]

    def breach(self, arguments: dict[str, Any]) -> str | None:
        if (value := argument(arguments, self.path)) is ABSENT:
            return f"{self.path} is missing, and must be {self.wanted}"
        return None if self.accepts(value) else f"{self.path} is {as_text(value)[:200]!r}, and must be {self.wanted}"


def guard_of(path: str, wanted: Any) -> Guard:
    choices = wanted if isinstance(wanted, list) else [wanted]
    if not choices or not all(isinstance(one, str) for one in choices):
        raise RejudgeError("it should be a type, a /regex/, a value or a list of values. Write a.b for a nested one")
    if isinstance(wanted, str) and wanted in _TYPES:
        return Guard(path, f"of type {wanted}", lambda value: type(value) in _TYPES[wanted])
    if isinstance(wanted, str) and (regex := _REGEX.fullmatch(wanted)):
        pattern, flags = regex.groups()
        compiled(pattern, flags)
        return Guard(path, f"like {wanted}", lambda value: any(True for _ in matches(pattern, flags, as_text(value))))
    return Guard(path, " or ".join(map(repr, choices)), lambda value: as_text(value) in choices)


def argument(arguments: dict[str, Any], path: str) -> Any:
    value: Any = arguments
    for step in path.split("."):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(step, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is ABSENT:
        return ""
    whole = isinstance(value, float) and value.is_integer()
    return json.dumps(int(value) if whole else value, ensure_ascii=False, separators=(",", ":"))
