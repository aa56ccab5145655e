"""What the caller of `run` asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Request:
    cases: Sequence[str] = ()
    """Globs."""
    tags: Sequence[str] = ()
    arms: Sequence[str] = ()
    trials: int | None = None
    ablation: Literal["none", "with-without"] | None = None
    baseline: str | None = None
    agent: str | None = None
    model: str | None = None
    effort: str | None = None
    judge_model: str | None = None
    plugin_dirs: Sequence[str | Path] = ()
    allow_tools: Sequence[str] = ()
    disallow_tools: Sequence[str] = ()
    real_servers: Sequence[str] = ()
    jobs: int | None = None
    retries: int = 2
    max_cost: float | None = None
    adaptive: bool = False
    fresh: bool = False
    keep_temp: bool = False
    experiment: str | None = None
    commit: str | None = None
    branch: str | None = None
    hide: Sequence[str | Path] = ()
    """More files that no workspace may hold, such as the last report."""
