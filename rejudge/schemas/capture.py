"""Apart from the suite's other models, so that workers need not import pydantic."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Capture:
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
