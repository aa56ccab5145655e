"""Text and data out of the loosely typed fields that most formats share."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from heapq import merge
from typing import Any, TypeVar

import msgspec

from rejudge.ingest.records import without_lone_halves

Item = TypeVar("Item")


def by_time(files: Sequence[Iterable[Item]], time_of: Callable[[Item], Any]) -> Iterable[Item]:
    """The records of several agents' files as one series. Each file keeps its own order."""
    return merge(*files, key=lambda record: str(time_of(record) or "")) if len(files) > 1 else files[0]


def text_in(content: Any) -> str:
    """The text of a message or result: a string, or the blocks that most formats use. Other data stays JSON."""
    if type(content) is str:
        return content
    if not isinstance(content, list):
        return _block_text(content)
    return _block_text(content[0]) if len(content) == 1 else "\n".join(map(_block_text, content))


def _block_text(block: Any) -> str:
    if isinstance(block, str):
        return block
    if isinstance(block, dict) and isinstance(text := block.get("text"), str):
        return text
    if isinstance(block, dict) and isinstance(kind := block.get("type"), str):
        return f"[{kind}]"
    return "" if block is None else as_json(block)


def as_json(value: Any) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except RecursionError:
        return "{}"


def parsed(value: Any) -> Any:
    """Many formats hold JSON in a string, and a model may have written it badly."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(value)
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(without_lone_halves(value))
    return value
