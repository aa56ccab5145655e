"""What `codex exec --json` prints. It holds no prompt, model, directory or time."""

from typing import Any

import msgspec

from rejudge.ingest.chat import error_text
from rejudge.ingest.content import text_in
from rejudge.ingest.readers import Kin, Reader, Trace
from rejudge.ingest.readers.codex_rollout import RunningUsage, Usage
from rejudge.ingest.records import RecordDecoder
from rejudge.ingest.session import Session

_STEPS = ("thread.started", "turn.started", "turn.completed", "turn.failed")
_ITEMS = ("item.started", "item.updated", "item.completed")


class _Item(msgspec.Struct, gc=False):
    id: str | None = None
    type: str = ""
    text: Any = None
    status: Any = None
    command: Any = None
    aggregated_output: Any = None
    exit_code: Any = None
    changes: Any = None
    server: Any = None
    tool: Any = None
    arguments: Any = None
    result: Any = None
    error: Any = None
    query: Any = None
    prompt: Any = None
    agents_states: Any = None


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    thread_id: str | None = None
    item: _Item | None = None
    usage: Usage | None = None
    error: Any = None


_DECODER: RecordDecoder[_Event] = RecordDecoder(_Event)


def read(trace: Trace) -> list[Session]:
    threads: list[_Thread] = []
    for event in trace.records(_DECODER):
        is_new = bool(threads) and event.type == "thread.started" and not trace.one_run
        if not threads or (is_new and threads[-1].session.session_id not in (None, event.thread_id)):
            threads.append(_Thread())
        threads[-1].take(event)
    return [thread.session.close(trace.damage.cut_short and thread is threads[-1]) for thread in threads]


class _Thread:
    def __init__(self) -> None:
        self.session = Session(failure_code="killed")
        self._usage = RunningUsage()

    def take(self, event: _Event) -> None:
        session = self.session
        if event.item and event.type in _ITEMS:
            self._item(event.item, done=event.type == "item.completed")
            return
        # An `error` may be a mere reconnection: only the end of the turn says how it went.
        session.add_notice(event.type, event.type in (*_STEPS, "error"))
        if event.type == "thread.started":
            session.session_id = session.session_id or event.thread_id
            session.calls_by_id.clear()  # A resumed thread numbers its items from 0 again.
        elif event.type == "turn.started":
            session.failure_code = "killed"
        elif event.type == "turn.completed":
            session.failure_code = None
            if event.usage:
                self._usage.advance(event.usage)
                session.tokens = self._usage.tokens
        elif event.type == "turn.failed":
            session.failure_code, session.final_text = "api_error", error_text(event.error) or session.final_text

    def _item(self, item: _Item, done: bool) -> None:
        session = self.session
        if call := _call(item):
            tool, input, output = call
            if item.id is None or item.id not in session.calls_by_id:
                session.add_call(item.id, tool, input, None, None)
            if done:
                session.calls_by_id[item.id].input = input  # A search has no query until it is done.
                failed = item.status == "failed" or bool(item.exit_code)
                session.add_result(item.id, text_in(output), failed, item.status == "declined", None, None)
        elif done and item.type in ("agent_message", "reasoning"):
            session.add_text("message" if item.type == "agent_message" else "thinking", "assistant", item.text)
        elif done:
            session.add_notice(item.type, item.type in ("todo_list", "error"))


def _call(item: _Item) -> tuple[str, Any, Any] | None:
    """Tool, input and output."""
    match item.type:
        case "command_execution":
            return item.type, {"command": item.command}, item.aggregated_output
        case "file_change":
            return item.type, {"changes": item.changes}, None
        case "web_search":
            return item.type, {"query": item.query}, None
        case "mcp_tool_call":
            output = item.result.get("content") if isinstance(item.result, dict) else error_text(item.error)
            return f"mcp__{item.server}__{item.tool}", item.arguments, output
        case "collab_tool_call":
            return str(item.tool), {"prompt": item.prompt}, item.agents_states
    return None


def _kin(trace: Trace, path: str) -> Kin:
    """The thread's rollout holds the same run, and more of it."""
    thread = next((event.thread_id for event in trace.records(_DECODER) if event.thread_id), None)
    return Kin((), (f"thread {thread}",) if thread else ())


READER = Reader("codex-exec", 1, lambda record: record.get("type") in (*_STEPS, *_ITEMS), read, _kin)
