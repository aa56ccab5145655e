"""Keep every coding-agent run, judge it with SQL and Python, and judge it again when a judge changes.

store = rejudge.open()
print(store.score("eval.yaml", "runs/tonight"))
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rejudge.errors import RejudgeError

if TYPE_CHECKING:
    from rejudge.api import Store
    from rejudge.api.results import Report, Run
    from rejudge.recorder import Recorder

__all__ = ["Recorder", "RejudgeError", "Report", "Run", "Store", "open"]
__version__ = "0.2.0"

# Imported on first use, so that `--help`, workers and the recorder do not wait for DuckDB.
_HOMES = {"Store": "api", "Report": "api.results", "Run": "api.results", "Recorder": "recorder"}


def open(store: str | os.PathLike[str] | None = None) -> "Store":
    """The store at this path, else at `REJUDGE_STORE`, else the nearest `.rejudge/`."""
    from rejudge.api import Store

    return Store(store)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rejudge' has no attribute {name!r}")
    return getattr(import_module(f"rejudge.{_HOMES[name]}"), name)
