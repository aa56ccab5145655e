"""Apart from the suite's other models, so that workers need not import pydantic."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Capture:
    """Which parts of a run a judge's `outputs` holds."""

    paths: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
