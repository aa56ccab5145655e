"""Gemini CLI: the sessions that it keeps under ~/.gemini/tmp, and its `--output-format stream-json`."""

from itertools import chain
from pathlib import PurePath
from typing import Any

from rejudge.ingest.readers import Kin, Reader, Trace
from rejudge.ingest.readers.gemini.saved import read_saved, replayed
from rejudge.ingest.readers.gemini.shapes import DECODER, Record
from rejudge.ingest.readers.gemini.stream import read_stream
from rejudge.ingest.session import Session


def recognises(record: dict[str, Any]) -> bool:
    kind = record.get("type")
    return (
        kind == "gemini" or {"sessionId", "projectHash"} <= record.keys() or (kind == "init" and "session_id" in record)
    )


def read(trace: Trace) -> list[Session]:
    records = trace.records(DECODER)
    first = next(records, Record())
    return (read_stream if first.type == "init" else read_saved)(chain([first], records), trace)


def _kin(trace: Trace, path: str) -> Kin:
    records = trace.records(DECODER)
    if (first := next(records, Record())).type == "init":  # A stream, which may be too large to hold.
        return Kin(())
    header, messages = replayed(chain([first], records))
    if header.kind == "subagent":
        return Kin((), (PurePath(path).parent.name,))
    history = tuple((f"{header.session} {it.timestamp}", it.id) for it in messages if it.id)
    return Kin((header.session or path,), history=history if header.session else ())


READER = Reader("gemini", 1, recognises, read, _kin, rewritten=True)
