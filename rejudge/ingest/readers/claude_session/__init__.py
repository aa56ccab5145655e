"""The transcripts that Claude Code keeps under ~/.claude/projects. Nothing in them marks a session's end."""

from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath
from typing import Any

from rejudge.ingest.content import by_time
from rejudge.ingest.readers import MOST_COPIED, Kin, Reader, Trace
from rejudge.ingest.readers.claude_session.shapes import BOOKKEEPING, DECODER, ENVELOPES, MESSAGES, Entry
from rejudge.ingest.readers.claude_session.transcript import Transcript
from rejudge.ingest.session import Session


def recognises(record: dict[str, Any]) -> bool:
    kind = record.get("type")
    if kind in MESSAGES:
        return "sessionId" in record and isinstance(message := record.get("message"), dict) and "content" in message
    if kind in ("summary", "file-history-snapshot", "started"):  # They name no session, and may be all a file has.
        return not record.keys().isdisjoint(("leafUuid", "snapshot", "agentId"))
    return "sessionId" in record and kind != "system" and str(kind) in BOOKKEEPING


def read(trace: Trace) -> list[Session]:
    current = Transcript()
    transcripts = [current]
    by_id: dict[str | None, Transcript] = {}
    subagents = [_of_subagent(trace, path) for path in trace.companions if path.endswith(".jsonl")]
    for entry in by_time([_own_entries(trace, current), *subagents], lambda entry: entry.timestamp):
        if entry.type in MESSAGES and entry.session and not (by_id and (trace.one_run or entry.is_sidechain)):
            if by_id and entry.session not in by_id:
                transcripts.append(Transcript())
            current = by_id.setdefault(entry.session, transcripts[-1])
            current.session.session_id = entry.session
        by_id.get(entry.session, current).take(entry)
    return [transcript.finish(whole=trace.copied_until is None) for transcript in transcripts]


def _own_entries(trace: Trace, first: Transcript) -> Iterator[Entry]:
    entries = trace.records(DECODER)
    for copied in entries if trace.copied_until else ():
        first.session.cwd = first.session.cwd or copied.cwd
        first.session.session_id = copied.session or first.session.session_id
        if copied.uuid == trace.copied_until:
            break
    yield from entries


def _of_subagent(trace: Trace, path: str) -> Iterator[Entry]:
    for entry in trace.records(DECODER, path):
        if entry.type in (*MESSAGES, "attachment"):
            entry.is_sidechain, entry.agent = True, entry.agent or PurePath(path).stem.removeprefix("agent-")
            yield entry


def _kin(trace: Trace, path: str) -> Kin | None:
    messages = list(islice((one for one in trace.records(ENVELOPES) if one.type in MESSAGES), MOST_COPIED))
    if not messages:
        return None
    sessions = tuple({str(message.session_id): None for message in messages})
    if all(message.is_sidechain and message.agent_id for message in messages):
        return Kin((), sessions)
    history = tuple((it.timestamp, it.uuid) for it in messages if type(it.timestamp) is type(it.uuid) is str)
    # A resumed session starts with another's records, and that one's subagents are not its own.
    return Kin((PurePath(path).stem, sessions[-1]), history=history)


READER = Reader("claude-session", 1, recognises, read, _kin)
