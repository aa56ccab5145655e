"""Graders and cases in one form, whether they come from a suite's files or from a result."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Protocol

from msgspec import Struct
from pydantic import Field, field_validator

from rejudge.digests import id_of
from rejudge.schemas.suite import Model, Number

COMMON_KEYS = ("name", "type", "weight", "arm")
KEYS_OF_TYPE = {
    "regex": ("pattern", "flags", "match", "target"),
    "tool_used": ("tool", "input_match", "min", "max"),
    "tool_order": ("before", "after"),
    "file_exists": ("path", "exists"),
    "llm": ("criteria", "focus"),
    "baseline": ("baseline_file", "criteria"),
}
REQUIRED_KEYS = ("pattern", "tool", "before", "after", "path", "criteria", "baseline_file")
_SOURCES = ("last_message", "trace", "files", "mock_calls")


class Grader(Model):
    name: Annotated[str, Field(min_length=1)]
    type: Literal["regex", "tool_used", "tool_order", "file_exists", "llm", "baseline"]
    weight: Annotated[Number, Field(gt=0)] = 1.0
    arm: Literal["with-only", "both"] | None = None
    pattern: str = ""
    flags: str = ""
    match: str = "contains"
    target: Any = "last_message"
    focus: Any = "last_message"
    tool: str = ""
    input_match: str | None = None
    min: Annotated[int, Field(ge=0)] = 1
    max: Annotated[int, Field(ge=0)] | None = None
    before: Any = None
    after: Any = None
    path: str = ""
    exists: bool = True
    criteria: str = ""
    baseline_file: str = ""

    @property
    def config(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in KEYS_OF_TYPE[self.type]}

    @property
    def digest(self) -> str:
        """Of all that decides its verdict, as far as a result records it."""
        return id_of(self.type, self.config)

    @property
    def reads(self) -> Any:
        return {"regex": self.target, "llm": self.focus, "file_exists": "files"}.get(self.type)

    @field_validator("criteria")
    @classmethod
    def _trimmed(cls, criteria: str) -> str:
        return criteria.strip()

    @field_validator("flags")
    @classmethod
    def _flags(cls, flags: str) -> str:
        if set(flags) - set("dgimsuvy"):
            raise ValueError("should be letters from d, g, i, m, s, u, v and y")
        return flags

    @field_validator("match")
    @classmethod
    def _match(cls, match: str) -> str:
        if not re.fullmatch(r"contains|not_contains|count:[0-9]{1,9}", match):
            raise ValueError("should be contains, not_contains or count:N")
        return match

    @field_validator("target", "focus")
    @classmethod
    def _source(cls, source: Any) -> Any:
        match source:
            case {"source": "file", "path": str(path)}:
                return {"source": "file", "path": path}
        if source not in _SOURCES:
            raise ValueError(f"should be {', '.join(_SOURCES)} or {{source: file, path: PATH}}")
        return source

    @field_validator("before", "after")
    @classmethod
    def _call(cls, call: Any) -> dict[str, str | None]:
        match {"input_match": None} | (call if isinstance(call, dict) else {"tool": call}):
            case {"tool": str(), "input_match": str() | None, **rest} as whole if not rest:
                return whole
        raise ValueError("should be a tool's name or {tool: NAME, input_match: REGEX}")


class EvalCase(Struct, frozen=True):
    name: str
    dir: str
    """From the plugin's root."""
    prompt: str
    graders: Sequence[Grader]
    with_only: frozenset[str]
    """The graders that count in neither arm when there are two, unless the case has no other."""
    may_be_seeded: bool
    references: dict[str, str] = {}
    """The text of each baseline_file that could be read."""
    setup: Any = None
    """What else the agent is given."""
    annotations: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    """Its keys as written, which say how to run it."""


class _Named(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def dir(self) -> str: ...


def case_ids(cases: Sequence[_Named]) -> list[str]:
    uses = Counter(case.name for case in cases)
    return [case.name if uses[case.name] == 1 else case.dir for case in cases]
