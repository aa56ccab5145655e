"""The fields that we use of Claude Code's records. All others are skipped undecoded."""

from functools import partial
from typing import Annotated, Any, TypeVar

import msgspec

from rejudge.ingest.records import RecordDecoder
from rejudge.ingest.session import Tokens
from rejudge.schemas.event import Count, Dollars


class CacheWrites(msgspec.Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = None


class Usage(msgspec.Struct, gc=False):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: CacheWrites | None = None

    @property
    def tokens(self) -> Tokens:
        return self.input_tokens, self.output_tokens, self.cache_read_input_tokens, self.cache_creation_input_tokens


class ModelUsage(Usage, gc=False, rename="camel"):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None


class Block(msgspec.Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None


class Message(msgspec.Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[Block] | None = None
    usage: Usage | None = None

    @property
    def blocks(self) -> list[Block]:
        return [Block("text", self.content)] if isinstance(self.content, str) else self.content or []


class Denial(msgspec.Struct, gc=False):
    tool_use_id: str | None = None


class Record(msgspec.Struct, gc=False):
    type: str
    subtype: str | None = None
    uuid: str | None = None
    session_id: str | None = None
    parent_tool_use_id: str | None = None
    timestamp: Any = None
    ts: Any = None
    message: Message | str | None = None
    # system
    model: str | None = None
    cwd: str | None = None
    tools: Any = None
    skills: Any = None
    task_id: str | None = None
    tool_use_id: str | None = None
    # result
    is_error: bool | None = None
    result: Any = None
    terminal_reason: str | None = None
    api_error_status: Any = None
    duration_ms: Annotated[float, msgspec.Meta(ge=0, le=1e15)] | None = None
    num_turns: Count | None = None
    total_cost_usd: Dollars | None = None
    usage: Usage | None = None
    model_usage: dict[str, ModelUsage] | None = msgspec.field(default=None, name="modelUsage")
    permission_denials: list[Denial] | None = None


Shape = TypeVar("Shape", bound=Record)


def opaque(shape: type[Shape], fields: dict[str, Any]) -> Shape | None:
    """A newer record may use one of our field names for something else. Its type is still worth keeping."""
    kind, subtype = fields.get("type"), fields.get("subtype")
    if not isinstance(kind, str) or kind in ("assistant", "user", "result") or subtype == "init":
        return None
    return shape(kind, subtype if isinstance(subtype, str) else None)


DECODER: RecordDecoder[Record] = RecordDecoder(Record, partial(opaque, Record))
