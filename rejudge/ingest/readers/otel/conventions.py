"""What a span says in the attributes of OpenTelemetry's GenAI conventions, OpenInference, and their older forms."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from rejudge.ingest.chat import Message, Part
from rejudge.ingest.content import parsed, text_in
from rejudge.ingest.readers.otel.spans import Span
from rejudge.ingest.session import NO_TOKENS, Score, Tokens, score_of, with_cache_inside

_KINDS = {
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("chat", "generate_content", "text_completion", "llm"), "model"),
    **dict.fromkeys(("invoke_agent", "agent", "chain", "workflow"), "agent"),
}
_USAGE = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
)
_COUNTED = {*_USAGE[0], *_USAGE[1]}
_FLATTENED = {
    "input": ("llm.input_messages.", "gen_ai.prompt."),
    "output": ("llm.output_messages.", "gen_ai.completion."),
}
_FIELD = re.compile(
    r"\w+\.\w+\.(\d{1,9})\.(?:message\.)?"
    r"(?:(role|tool_call_id)|content(?:\.\d+|s\.(\d+)\.message_content\.(text|type))?"
    r"|tool_calls\.(\d+)\.(?:tool_call\.)?(?:function\.)?(id|name|arguments))$"
)
_EVALUATION = ("name", "score.value", "score.label", "explanation")
_ADK = {"input": ("gcp.vertex.agent.llm_request", "contents"), "output": ("gcp.vertex.agent.llm_response", "content")}


def kind_of(span: Span) -> str | None:
    stated = span.first("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", "llm.request.type")
    if stated is None and "gen_ai.tool.name" in span.attributes:
        return "tool"
    return _KINDS.get(str(stated).lower())


def tokens_of(span: Span) -> Tokens:
    if span.attributes.keys().isdisjoint(_COUNTED):
        return NO_TOKENS
    counts = [_number(span.first(*keys), 1e15) for keys in _USAGE]
    input, output, read, write = (None if count is None else int(count) for count in counts)
    return with_cache_inside(input, output, read, write)


def cost_of(span: Span) -> float | None:
    """No convention names it, so each vendor has a key of its own."""
    keys = [key for key in span.attributes if key.endswith((".cost", ".cost.total", ".cost_usd", ".total_cost"))]
    return _number(span.first(*keys), 1e9)


def model_of(span: Span) -> str | None:
    return text_in(span.first("gen_ai.response.model", "llm.model_name", "gen_ai.request.model")) or None


def call_of(span: Span) -> tuple[str, str, Any, str]:
    """Id, tool, input and output."""
    call_id = span.first("gen_ai.tool.call.id", "tool.id", "tool_call.id") or span.id
    tool = span.first("gen_ai.tool.name", "tool.name") or span.name.removeprefix("execute_tool ")
    input = parsed(span.first("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "input.value"))
    if isinstance(input, dict) and {"args", "kwargs"} <= input.keys():  # smolagents
        input = input["kwargs"] or input
    output = span.first("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "output.value", "error.type")
    return text_in(call_id), text_in(tool), input, text_in(output)


def messages_of(span: Span, side: str) -> list[Message]:
    """`side` is input or output."""
    key = f"gen_ai.{side}.messages"
    given = parsed(span.first(key) or next((values[key] for _, values in span.events if key in values), None))
    if given is None and isinstance(adk := parsed(span.first(_ADK[side][0])), dict):
        given = adk.get(_ADK[side][1])
    if given is None:
        return _unflattened(span, side)
    with suppress(msgspec.ValidationError):
        return msgspec.convert(given if isinstance(given, list) else [given], list[Message])
    return []


def scores_of(span: Span) -> Iterator[Score]:
    for values in (values for name, values in span.events if name == "gen_ai.evaluation.result"):
        name, number, label, reason = (values.get(f"gen_ai.evaluation.{key}") for key in _EVALUATION)
        value = _number(number, 1e300, -1e300)
        yield score_of(text_in(name) or "evaluation", label if value is None else value, text_in(reason) or None)


def _unflattened(span: Span, side: str) -> list[Message]:
    roles: dict[int, dict[str, str]] = {}
    parts: dict[int, dict[str, Part]] = {}
    prefixes = _FLATTENED[side]
    for key, value in span.attributes.items():
        if not (key.startswith(prefixes) and (match := _FIELD.match(key))):
            continue
        number, label, block, block_field, call, call_field = match.groups()
        about, own = roles.setdefault(int(number), {}), parts.setdefault(int(number), {})
        if label:
            about[label] = text_in(value)
        elif call:
            setattr(own.setdefault(f"call {call}", Part("tool_call")), call_field, text_in(value))
        else:
            setattr(own.setdefault(block or key, Part("text")), block_field or "text", text_in(value))
    role = "user" if side == "input" else "assistant"
    return [
        Message(role=about.get("role", role), tool_call_id=about.get("tool_call_id"), parts=[*parts[number].values()])
        for number, about in sorted(roles.items())
    ]


def _number(value: Any, most: float, least: float = 0) -> float | None:
    """OTLP's JSON gives whole numbers as text."""
    if value is None:
        return None
    with suppress(TypeError, ValueError, OverflowError):
        return number if least <= (number := float(value)) <= most else None
    return None
