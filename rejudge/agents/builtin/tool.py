"""A tool of the built-in agent."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from rejudge.errors import RejudgeError

MOST_CHARACTERS = 30_000
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}


class ToolError(Exception):
    """The model is told, and may try something else."""


class DeniedError(ToolError):
    pass


class Tool(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[dict[str, Any]], str]

    @classmethod
    def of(cls, name: str, function: Callable[..., str]) -> "Tool":
        """The model is shown the function's docstring and parameters."""
        parameters = inspect.signature(function).parameters.values()
        properties = {one.name: {"type": _JSON_TYPES[one.annotation]} for one in parameters}
        required = [one.name for one in parameters if one.default is one.empty]
        fields: Any = [
            (one.name, one.annotation, *([] if one.name in required else [one.default])) for one in parameters
        ]
        shape = msgspec.defstruct(name, fields)

        def run(arguments: dict[str, Any]) -> str:
            try:
                given = {key: value for key, value in arguments.items() if value is not None}
                return shortened(function(*msgspec.structs.astuple(msgspec.convert(given, shape, strict=False))))
            except OSError as error:
                raise ToolError(error.strerror or str(error)) from None
            except (ValueError, RejudgeError) as error:
                raise ToolError(f"Bad arguments: {error}") from None

        schema = {"type": "object", "properties": properties, "required": required}
        return cls(name, " ".join((function.__doc__ or name).split()), schema, run)


def shortened(text: str) -> str:
    left_out = len(text) - MOST_CHARACTERS
    return text if left_out <= 0 else f"{text[:MOST_CHARACTERS]}\n[{left_out:,} more characters. Ask for a part.]"
