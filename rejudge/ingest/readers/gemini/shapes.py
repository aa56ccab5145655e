"""The fields that we use of Gemini CLI's records."""

from typing import Any

import msgspec

from rejudge.ingest.records import RecordDecoder
from rejudge.schemas.event import Count


class Usage(msgspec.Struct, gc=False):
    """A message's, or the stream's totals."""

    input: Count | None = None
    output: Count | None = None
    cached: Count | None = None
    thoughts: Count | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    total_tokens: Count | None = None


class Thought(msgspec.Struct, gc=False):
    description: Any = None


class ToolCall(msgspec.Struct, gc=False):
    id: str | None = None
    name: str = ""
    args: Any = None
    status: str | None = None
    result: Any = None
    timestamp: Any = None


class Record(msgspec.Struct, gc=False):
    type: str = ""
    timestamp: Any = None
    content: Any = None
    model: str | None = None
    # A saved session, or its header and changes
    session: str | None = msgspec.field(default=None, name="sessionId")
    project_hash: str | None = msgspec.field(default=None, name="projectHash")
    kind: str | None = None
    messages: "list[Record] | None" = None
    changes: "Record | None" = msgspec.field(default=None, name="$set")
    rewind_to: str | None = msgspec.field(default=None, name="$rewindTo")
    # Its messages
    id: str | None = None
    parts: Any = None
    thoughts: list[Thought] | None = None
    tokens: Usage | None = None
    tool_calls: list[ToolCall] | None = msgspec.field(default=None, name="toolCalls")
    # The stream
    session_id: str | None = None
    role: str | None = None
    delta: bool | None = None
    tool_id: str | None = None
    tool_name: str | None = None
    parameters: Any = None
    status: str | None = None
    output: Any = None
    error: Any = None
    severity: str | None = None
    stats: Usage | None = None


DECODER: RecordDecoder[Record] = RecordDecoder(Record)
