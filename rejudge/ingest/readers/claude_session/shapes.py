"""What a transcript's records have beyond those of the stream."""

from contextlib import suppress
from typing import Any

import msgspec

from rejudge.ingest.readers.claude_stream.shapes import Record, opaque
from rejudge.ingest.records import RecordDecoder
from rejudge.schemas.event import Dollars

MESSAGES = ("user", "assistant")
BOOKKEEPING = {
    *("system", "attachment", "progress", "summary", "file-history-snapshot", "queue-operation", "cost-state"),
    *("mode", "permission-mode", "last-prompt", "ai-title", "custom-title", "agent-name", "pr-link", "frame-link"),
    *("worktree-state", "relocated", "bridge-session", "atis-latch", "call-started", "tools-used"),
    *("api-request", "api-request-route", "api-request-shape", "api-request-blob"),
}


class Attachment(msgspec.Struct, gc=False):
    type: str = ""
    path: Any = None
    filename: Any = None
    files: Any = None
    skills: Any = None
    names: Any = None


class Progress(msgspec.Struct, gc=False, rename="camel"):
    type: str = ""
    agent_id: str | None = None
    message: "Entry | str | None" = None


class Worktree(msgspec.Struct, gc=False, rename="camel"):
    original_cwd: str | None = None
    worktree_path: str | None = None


class Entry(Record, gc=False, rename={"session": "sessionId", "caller": "parentToolUseID", "cost": "totalCostUSD"}):
    type: str = ""
    session: str | None = None
    caller: str | None = None
    cost: Dollars | None = None
    agent: str | None = msgspec.field(default=None, name="agentId")
    parent: str | None = msgspec.field(default=None, name="parentUuid")
    branch: str | None = msgspec.field(default=None, name="gitBranch")
    is_sidechain: bool | None = msgspec.field(default=None, name="isSidechain")
    is_meta: bool | None = msgspec.field(default=None, name="isMeta")
    is_summary: bool | None = msgspec.field(default=None, name="isCompactSummary")
    is_api_error: bool | None = msgspec.field(default=None, name="isApiErrorMessage")
    worktree: Worktree | None = msgspec.field(default=None, name="worktreeSession")
    attachment: Attachment | None = None
    data: Progress | None = None


class Envelope(msgspec.Struct, gc=False, rename="camel"):
    """Enough to tell which files belong together."""

    type: Any = None
    uuid: Any = None
    timestamp: Any = None
    session_id: Any = None
    agent_id: Any = None
    is_sidechain: Any = None


def _stand_in(fields: dict[str, Any]) -> Entry | None:
    match fields:
        case {"message": {"content": [*blocks]} as message}:
            message["content"] = [{"type": "text", "text": it} if isinstance(it, str) else it for it in blocks]
            with suppress(msgspec.ValidationError, RecursionError):
                return msgspec.convert(fields, Entry, strict=False)
    return opaque(Entry, fields)


DECODER: RecordDecoder[Entry] = RecordDecoder(Entry, _stand_in)
ENVELOPES: RecordDecoder[Envelope] = RecordDecoder(Envelope)
