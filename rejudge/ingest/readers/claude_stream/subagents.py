"""Merging subagents' transcripts into the stream, which holds some of the same records and lacks others."""

import re
from collections.abc import Iterator
from posixpath import basename

import msgspec

from rejudge.ingest.readers import Trace
from rejudge.ingest.readers.claude_stream.shapes import DECODER, Message, Record
from rejudge.ingest.session import utc
from rejudge.ingest.spill import listing

_AGENT_ID = re.compile(r"agentId: (\w+)")


class _Meta(msgspec.Struct, rename="camel"):
    tool_use_id: str | None = None


def with_subagents(stream: list[Record], trace: Trace) -> list[Record]:
    """Each record once, in order, with `parent_tool_use_id` set on those of subagents."""
    positions = {key: index for index, record in enumerate(stream) for key in _keys(record)}
    callers = _callers(stream)
    inserted: dict[int, list[Record]] = {}
    for path in trace.companions:
        if not path.endswith(".jsonl"):
            continue
        transcript = [record for record in trace.records(DECODER, path) if record.type in ("user", "assistant")]
        twins = [next((positions[key] for key in _keys(record) if key in positions), None) for record in transcript]
        shared = [stream[twin].parent_tool_use_id for twin in twins if twin is not None]
        agent = basename(path).removesuffix(".jsonl").removeprefix("agent-")
        caller = callers.get(agent) or next(filter(None, shared), None) or _stated_caller(trace, path) or agent
        after = positions.get(("call", caller), len(stream) - 1)
        for record, twin in zip(transcript, twins, strict=True):
            if twin is not None:
                after = max(after, twin)
                continue
            # A background subagent shares no record with the stream, so only times can place it.
            while not shared and after + 1 < len(stream) and _earlier(stream[after + 1], record):
                after += 1
            record.parent_tool_use_id = caller
            inserted.setdefault(after, []).append(record)
    merged = listing(inserted.get(-1, ()))
    for index, record in enumerate(stream):
        merged += [record, *inserted.get(index, ())]
    return merged


def _keys(record: Record) -> Iterator[tuple[str | None, ...]]:
    """What a record and its copy have in common."""
    if not isinstance(record.message, Message):
        return
    if record.uuid:
        yield "record", record.uuid
    for block in record.message.blocks:
        if block.type == "tool_use":
            yield "call", block.id
        elif block.type == "tool_result":
            yield "result", block.tool_use_id
        elif record.message.id:
            yield "text", record.message.id, block.text, block.thinking


def _callers(stream: list[Record]) -> dict[str, str]:
    """For each subagent's id, the id of the call that started it."""
    callers = {record.task_id: record.tool_use_id for record in stream if record.task_id and record.tool_use_id}
    delegations = set()
    for record in stream:
        for block in record.message.blocks if isinstance(record.message, Message) else ():
            if block.name in ("Agent", "Task"):
                delegations.add(block.id)
            elif block.tool_use_id and block.tool_use_id in delegations:
                for agent in _AGENT_ID.findall(str(block.content))[-1:]:
                    callers.setdefault(agent, block.tool_use_id)
    return callers


def _stated_caller(trace: Trace, path: str) -> str | None:
    try:
        meta = trace.companions[path.removesuffix(".jsonl") + ".meta.json"]
        return msgspec.json.decode(meta, type=_Meta).tool_use_id
    except (KeyError, ValueError):
        return None


def _earlier(first: Record, second: Record) -> bool:
    first_time, second_time = utc(first.timestamp), utc(second.timestamp)
    return first_time is not None and second_time is not None and first_time <= second_time
