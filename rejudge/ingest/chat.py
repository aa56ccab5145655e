"""Chat messages, as OpenAI, Anthropic and the formats that embed theirs write them."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

import msgspec

from rejudge.ingest.content import parsed, text_in
from rejudge.ingest.session import Session

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "toolCall", "tool_call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "function_call_output")
_ROLES = {"model": "assistant", "ai": "assistant", "human": "user", "developer": "system", "toolResult": "tool"}


class Part(msgspec.Struct, gc=False):
    """A block of content, or a tool call."""

    type: str | None = None
    text: Any = None
    content: Any = None
    thinking: Any = None
    reasoning: Any = None
    id: str | int | None = None
    call_id: str | None = None
    tool_use_id: str | None = None
    name: str | None = None
    function: Any = None
    input: Any = None
    arguments: Any = None
    response: Any = None
    result: Any = None
    output: Any = None
    is_error: bool | None = None

    @property
    def key(self) -> str | None:
        return self.tool_use_id or self.call_id or (None if self.id is None else str(self.id))

    @property
    def call(self) -> tuple[str, Any]:
        if isinstance(self.function, dict):
            return str(self.function.get("name") or ""), parsed(self.function.get("arguments"))
        return str(self.function or self.name or ""), parsed(self.input if self.arguments is None else self.arguments)


class Message(Part, gc=False):
    role: str | None = None
    content: str | Part | list[str | Part] | None = None
    parts: list[Part] | None = None
    reasoning_content: Any = None
    tool_calls: list[Part] | None = None
    tool_call_id: str | None = None
    tool_call_ids: list[str] | None = None
    pi_call_id: str | None = msgspec.field(default=None, name="toolCallId")
    failed: bool | None = msgspec.field(default=None, name="isError")
    error: Any = None

    @property
    def speaker(self) -> str:
        role = self.role or ("assistant" if self.type == "function_call" else "tool")
        return _ROLES.get(role, "tool" if role == "function" else role)

    @property
    def blocks(self) -> list[Part]:
        if self.role is None:  # An item of OpenAI's Responses API is a block on its own.
            return [self]
        content = self.parts or self.content or []
        listed = content if isinstance(content, list) else [content]
        return [Part("text", one) if isinstance(one, str) else one for one in listed]

    @property
    def calls(self) -> Iterator[Part]:
        yield from (block for block in self.blocks if block.type in _CALLS)
        yield from self.tool_calls or ()

    @property
    def has_result(self) -> bool:
        return self.speaker == "tool" or any(block.type in _RESULTS for block in self.blocks)

    @property
    def words(self) -> str:
        return "\n".join(filter(None, map(_words, self.blocks)))


def add_message(
    session: Session,
    message: Message,
    agent_id: str | None,
    at: datetime | None,
    with_calls: bool = True,
    whole: Callable[[Any], Any] = lambda value: value,
) -> None:
    """`whole` gives what a text or an input stands for, in a format that keeps long ones elsewhere."""
    role, blocks = message.speaker, message.blocks
    results = [block for block in blocks if block.type in _RESULTS]
    for block in results if with_calls else ():
        output = block.content or block.response or block.result or block.output
        session.add_result(block.key, text_in(output), block.is_error, False, agent_id, at)
    if role == "tool":
        if with_calls and not results:
            call_id = message.tool_call_id or message.pi_call_id or next(iter(message.tool_call_ids or ()), None)
            output = whole(message.words) or error_text(message.error)
            session.add_result(call_id, output, True if message.error else message.failed, False, agent_id, at)
        return
    thoughts = [it.thinking or it.reasoning or it.content for it in blocks if it.type in ("thinking", "reasoning")]
    for thought in thoughts or filter(None, [message.reasoning_content or message.reasoning]):
        session.add_text("thinking", "assistant", whole(thought), agent_id, at)
    said = "\n".join(whole(words) for block in blocks if (words := _words(block)))
    session.add_text("message", role if role in ("user", "assistant") else "system", said, agent_id, at)
    for call in message.calls if with_calls else ():
        tool, input = call.call
        session.add_call(call.key, tool, whole(input), agent_id, at)


def error_text(error: Any) -> str:
    return text_in(error.get("message", error) if isinstance(error, dict) else error)


def _words(block: Part) -> str:
    if block.type in (*_CALLS, *_RESULTS, "thinking", "reasoning", "redacted_thinking"):
        return ""
    return text_in(block.text or block.content) or (f"[{block.type}]" if block.type not in (None, "text") else "")
