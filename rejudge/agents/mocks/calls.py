"""A call to a mock, as a line of mock-calls.jsonl. `claude plugin eval` has the same names for the same things."""

from typing import Any, Literal, NamedTuple

import msgspec

LOG_NAME = "mock-calls.jsonl"
Verdict = Literal["ok", "tool_error", "abort"]


class Answer(NamedTuple):
    verdict: Verdict
    output: str


class Call(msgspec.Struct, omit_defaults=True):
    seq: int
    server: str
    tool: str
    responder: Literal["fixed", "agent"]
    input: dict[str, Any]
    verdict: Verdict
    output: str
    key: str | None = None
    """Of an agent mock's answer: all that it depends on."""
    replay: Literal["hit", "miss"] | None = None
    model: str | None = None
    invented: list[str] = []
    """Pages that the answer has, and the mock's world has not."""

    @property
    def as_history(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("server", "tool", "input", "verdict", "output")}
