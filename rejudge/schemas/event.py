"""rejudge's own trace format: one JSON object a line. docs/event.schema.json is generated from these classes."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

FORMAT = "rejudge/1"
Count = Annotated[int, msgspec.Meta(ge=0, le=10**15)]
Dollars = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class _Event(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    timestamp: datetime | None = None


class _AgentEvent(_Event, kw_only=True):
    agent_id: str | None = None


class _Usage(_AgentEvent, kw_only=True):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cost_usd: Dollars | None = None


class RunStart(_Event, tag="run_start", kw_only=True):
    """Opens a run. `cwd` is the project's root, from which paths are reported."""

    format: Literal["rejudge/1"]
    session_id: str | None = None
    case_id: str | None = None
    arm: str | None = None
    trial: Annotated[int, msgspec.Meta(ge=1, le=10**9)] | None = None
    model: str | None = None
    cwd: str | None = None


class Message(_AgentEvent, tag="message", kw_only=True):
    """Something said. `agent_id` names a subagent, and is absent for the main agent."""

    role: Literal["user", "assistant", "system"]
    text: str


class Thinking(_AgentEvent, tag="thinking", kw_only=True):
    """The model's reasoning."""

    text: str


class ToolCall(_AgentEvent, tag="tool_call", kw_only=True):
    """A tool was called. Tools named and shaped as Claude Code's (Read, Grep, Bash, ...) fill file_access."""

    id: str | int
    tool: str
    input: Any = None


class ToolResult(_AgentEvent, tag="tool_result", kw_only=True):
    """The answer to the call with this `id`."""

    id: str | int
    output: str = ""
    is_error: bool = False
    denied: bool = False


class ModelCall(_Usage, tag="model_call", kw_only=True):
    """One reply of a model. `input_tokens` leaves out tokens read from or written to the cache."""

    model: str | None = None


class RunEnd(_Usage, tag="run_end", kw_only=True):
    """Closes a run; one without it was killed. Totals given here replace the sums of the model calls."""

    outcome: Literal["completed", "operational_failure", "dry_run"] = "completed"
    failure_code: str | None = None
    stop_reason: Literal["max_turns", "max_cost"] | None = None
    final_text: str | None = None
    duration_ms: Count | None = None


Event = RunStart | Message | Thinking | ToolCall | ToolResult | ModelCall | RunEnd


def json_schema() -> dict[str, Any]:
    title = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"One line of a {FORMAT} trace"}
    return title | msgspec.json.schema(Event)
