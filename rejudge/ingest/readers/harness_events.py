"""agent-eval-harness's events.json. It has lost part of the stream, so it is read only where stdout.log is gone."""

from typing import Any

import msgspec

from rejudge.ingest.readers import Reader, Trace
from rejudge.ingest.records import RecordDecoder
from rejudge.ingest.session import Session, utc
from rejudge.schemas.event import Count, Dollars


class _Tool(msgspec.Struct):
    name: str
    id: str | None = None
    input: Any = None


class _Event(msgspec.Struct):
    type: str
    timestamp: Any = None
    subtype: str | None = None
    model: str | None = None
    text: str | None = None
    thinking: str | None = None
    tools: list[_Tool] = []
    tool_use_id: str | None = None
    content: str = ""
    is_error: bool = False
    parent_tool_use_id: str | None = None
    agent_id: str | None = None
    cost_usd: Dollars | None = None
    num_turns: Count | None = None


_DECODER: RecordDecoder[_Event] = RecordDecoder(_Event, lambda fields: None)


def read(trace: Trace) -> list[Session]:
    session = Session(failure_code="killed")
    for event in trace.records(_DECODER):
        at, agent = utc(event.timestamp), event.parent_tool_use_id or event.agent_id
        session.started_at = session.started_at or at
        session.model = session.model or event.model
        if event.type == "assistant":
            for kind, text in (("thinking", event.thinking), ("message", event.text)):
                if text:
                    session.add_event(kind, "assistant", text, agent, at)
            for tool in event.tools:
                session.add_call(tool.id, tool.name, tool.input, agent, at)
        elif event.type == "tool_result":
            session.add_result(event.tool_use_id, event.content, event.is_error, False, agent, at)
        elif event.type == "result":
            session.add_event("result", "system", "result", agent, at)
            session.failure_code, session.cost_usd, session.turns = None, event.cost_usd, event.num_turns
        else:
            session.add_event("system", "system", event.subtype or event.type, agent, at)
    return [session]


# Its records are too plain to tell from others', so only the harness's layout chooses this reader.
READER = Reader("harness-events", 1, lambda record: False, read)
