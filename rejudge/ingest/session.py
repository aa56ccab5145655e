"""What every reader produces: one execution of an agent, in no format's terms."""

from datetime import datetime
from typing import Any

import msgspec


class Call(msgspec.Struct, gc=False):
    """A tool call with its result. `output` and `is_error` stay None if no result came."""

    seq: int
    agent_id: str | None
    timestamp: datetime | None
    message_id: str | None
    call_id: str | None
    tool: str
    input: Any
    output: str | None = None
    is_error: bool | None = None
    denied: bool = False
    result_seq: int | None = None
    result_timestamp: datetime | None = None
