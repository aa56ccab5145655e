"""Spans in one shape, out of OTLP, Tempo, Jaeger and flat lists."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import msgspec

from rejudge.ingest.records import RecordDecoder
from rejudge.ingest.session import utc

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


class _Attribute(msgspec.Struct, gc=False):
    key: str = ""
    value: Any = None


class _Link(msgspec.Struct, gc=False):
    """A span's context, its status, or Jaeger's reference to its parent."""

    trace_id: str | None = None
    span_id: str | None = None
    spanID: str | None = None
    code: Any = None
    status_code: Any = None


class Node(msgspec.Struct, gc=False):
    """A span, one of its events, or any of the containers around it."""

    resourceSpans: "list[Node] | None" = None
    batches: "list[Node] | None" = None
    scopeSpans: "list[Node] | None" = None
    instrumentationLibrarySpans: "list[Node] | None" = None
    data: "list[Node] | None" = None
    spans: "list[Node] | None" = None
    name: str | None = None
    event_name: str | None = None
    operationName: str | None = None
    traceId: str | None = None
    traceID: str | None = None
    trace_id: str | None = None
    spanId: str | None = None
    spanID: str | None = None
    span_id: str | None = None
    parentSpanId: str | None = None
    parent_span_id: str | None = None
    parent_id: str | None = None
    context: _Link | None = None
    references: list[_Link] | None = None
    startTimeUnixNano: str | int | float | None = None
    endTimeUnixNano: str | int | float | None = None
    startTime: Any = None
    duration: Any = None
    start_time: Any = None
    end_time: Any = None
    status: _Link | str | None = None
    attributes: list[_Attribute] | dict[str, Any] | None = None
    tags: list[_Attribute] | None = None
    events: "list[Node] | None" = None
    span_events: "list[Node] | None" = None


DECODER: RecordDecoder[Node] = RecordDecoder(Node)


class Span(msgspec.Struct, gc=False, eq=False):
    trace_id: str
    id: str
    parent_id: str
    name: str
    start: datetime | None
    end: datetime | None
    failed: bool
    attributes: dict[str, Any]
    events: list[tuple[str, dict[str, Any]]]

    def first(self, *keys: str) -> Any:
        for key in keys:
            if (value := self.attributes.get(key)) is not None:
                return value
        return None


def spans_in(record: Node) -> Iterator[Span]:
    pending = [record]
    while pending:
        node = pending.pop()
        if span_id := node.spanId or node.spanID or node.span_id or (node.context and node.context.span_id):
            yield _span(node, span_id)
        else:
            scopes = node.scopeSpans or node.instrumentationLibrarySpans
            pending += reversed(node.resourceSpans or node.batches or scopes or node.data or node.spans or ())


def _span(node: Node, span_id: str) -> Span:
    trace_id = node.traceId or node.traceID or node.trace_id or (node.context or _Link()).trace_id
    linked = node.references[0].spanID if node.references else None
    parent_id = node.parentSpanId or node.parent_span_id or node.parent_id or linked
    start, end = _nanoseconds(node.startTimeUnixNano), _nanoseconds(node.endTimeUnixNano)
    start, end = start or utc(node.start_time or node.startTime), end or utc(node.end_time)
    if start and not end:
        with suppress(TypeError, OverflowError, ValueError):
            end = start + timedelta(microseconds=node.duration)
    attributes = _plain(node.attributes or node.tags)
    code = node.status.code or node.status.status_code if isinstance(node.status, _Link) else node.status
    failed = code in (2, "2") or str(code or attributes.get("otel.status_code")).upper().endswith("ERROR")
    failed = failed or "error.type" in attributes or attributes.get("error") is True
    events = [(it.name or it.event_name or "", _plain(it.attributes)) for it in node.events or node.span_events or ()]
    name = node.name or node.operationName or ""
    return Span(_hex(trace_id), _hex(span_id), _hex(parent_id), name, start, end or start, failed, attributes, events)


def _nanoseconds(value: str | float | None) -> datetime | None:
    try:
        return _EPOCH + _MICROSECOND * (int(value) // 1000) if value else None
    except (ValueError, OverflowError):
        return None


def _hex(id: str | None) -> str:
    """Some exporters write ids in base64, as protobuf's own JSON does."""
    if id and id.endswith("="):
        with suppress(ValueError):
            return base64.b64decode(id).hex()
    return (id or "").lower().removeprefix("0x")


def _plain(attributes: list[_Attribute] | dict[str, Any] | None) -> dict[str, Any]:
    if not isinstance(attributes, list):
        return attributes or {}
    return {it.key: _value(it.value) if type(it.value) is dict else it.value for it in attributes}


def _value(typed: Any) -> Any:
    if not isinstance(typed, dict):
        return typed
    value = next(iter(typed.values()), None)
    if type(value) is not dict:
        return value
    listed = value["values"] if isinstance(value.get("values"), list) else []
    if "arrayValue" in typed:
        return [*map(_value, listed)]
    return {str(pair.get("key")): _value(pair.get("value")) for pair in listed if isinstance(pair, dict)}
