"""What the caller of `run` asked for."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from rejudge.schemas.suite import Model

_ONE_OR_MANY = BeforeValidator(lambda given: [given] if isinstance(given, str | Path) else given)
Names = Annotated[tuple[str, ...], _ONE_OR_MANY]
Places = Annotated[tuple[Path, ...], _ONE_OR_MANY]


class Request(Model):
    cases: Names = ()
    """Globs."""
    tags: Names = ()
    arms: Names = ()
    trials: int | None = None
    ablation: Literal["none", "with-without"] | None = None
    baseline: str | None = None
    agent: str | None = None
    model: str | None = None
    effort: str | None = None
    judge_model: str | None = None
    plugin_dirs: Places = ()
    allow_tools: Names = ()
    disallow_tools: Names = ()
    real_servers: Names = ()
    jobs: Annotated[int, Field(ge=1, le=256)] | None = None
    retries: Annotated[int, Field(ge=0, le=20)] = 2
    max_cost: float | None = None
    adaptive: bool = False
    fresh: bool = False
    keep_temp: bool = False
    experiment: str | None = None
    commit: str | None = None
    branch: str | None = None
    hide: Places = ()
    """More files that no workspace may hold, such as the last report."""
