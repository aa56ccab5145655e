"""Apart from the suite's other models, so that workers need not import pydantic."""

from typing import NamedTuple

from msgspec import Struct


class Capture(Struct, frozen=True):
    """Which parts of a run a judge's `outputs` holds."""

    paths: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()


class ToolRead(NamedTuple):
    """A call of `tool` reads a doc: the value at the JSON pointer `argument`, with `pattern` rewritten as `path`."""

    tool: str
    argument: str
    pattern: str
    path: str
