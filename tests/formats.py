"""Synthetic traces in each format. `STORIES` has the same run in all: it reads one doc of two, and answers."""

import json
import struct
import zlib
from hashlib import sha256

import pyarrow as pa

from rejudge.ingest.readers import Trace, recognise
from rejudge.ingest.records import Damage
from tests.traces import answer, assistant, lines, text, use

GONE = "No such file or directory"


def as_bytes(trace):
    """A list is JSON lines, and a dict one indented document."""
    if isinstance(trace, list | dict):
        trace = lines(trace) if isinstance(trace, list) else json.dumps(trace, indent=1)
    return trace if isinstance(trace, bytes) else trace.encode()


def sessions(trace, companions=None):
    data = as_bytes(trace)
    others = {path: as_bytes(content) for path, content in (companions or {}).items()}
    return recognise(data).read(Trace(data, others, False, Damage()))


def session(trace, companions=None):
    [one] = sessions(trace, companions)
    return one


def at(second):
    return f"2026-03-01T10:{second // 60:02}:{second % 60:02}.000Z"


def prompt(words, **fields):
    return {"type": "user", "message": {"role": "user", "content": words}, **fields}


def attached(kind, **fields):
    return {"type": "attachment", "attachment": {"type": kind, **fields}}


def transcript(*records, id="s", start=0, **shared):
    envelope = {"sessionId": id, "cwd": "/p", "gitBranch": "main", **shared}
    return [envelope | {"uuid": f"{id}-{n}", "timestamp": at(n)} | one for n, one in enumerate(records, start)]


def reading(id, path, **fields):
    usage = {"input_tokens": 10, "output_tokens": 5}
    return assistant(f"m-{id}", use(id, "Read", file_path=path), usage=usage, **fields), answer(id, "1\tx", **fields)


def command(id, line, output, code=0):
    item = {"id": id, "type": "command_execution", "command": f"/bin/bash -lc '{line}'", "status": "in_progress"}
    done = item | {"aggregated_output": output, "exit_code": code, "status": "failed" if code else "completed"}
    return {"type": "item.started", "item": item}, {"type": "item.completed", "item": done}


def codex_usage(input, cached, output):
    return {"input_tokens": input, "cached_input_tokens": cached, "output_tokens": output}


def codex_exec(*events, end=True):
    said = {"type": "item.completed", "item": {"id": "z", "type": "agent_message", "text": "done"}}
    ending = [said, {"type": "turn.completed", "usage": codex_usage(100, 60, 7)}] * end
    return [{"type": "thread.started", "thread_id": "t"}, {"type": "turn.started"}, *events, *ending]


def item(kind, **payload):
    return "response_item", {"type": kind, **payload}


def counted(*usage):
    return "event_msg", {"type": "token_count", "info": {"total_token_usage": codex_usage(*usage)}}


def exec_command(id, line, output, code=0, **arguments):
    framed = f"Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code {code}\nOutput:\n{output}"
    call = item("function_call", name="exec_command", call_id=id, arguments=json.dumps({"cmd": line, **arguments}))
    return call, item("function_call_output", call_id=id, output=framed)


def rollout(*records, id="t", start=0, **meta):
    head = [("session_meta", {"id": id, "cwd": "/p", **meta}), ("turn_context", {"model": "gpt-5.2", "cwd": "/p"})]
    return [
        {"timestamp": at(n), "type": kind, "payload": payload}
        for n, (kind, payload) in enumerate([*head, *records], start)
    ]


def atif_step(*calls, **fields):
    return {
        "source": "agent",
        "tool_calls": [{"tool_call_id": id, "function_name": tool, "arguments": given} for id, tool, given, _ in calls],
        "observation": {"results": [{"source_call_id": id, "content": output} for id, *_, output in calls]},
        **fields,
    }


def atif(*steps, id="s", **fields):
    return {"schema_version": "ATIF-v1.6", "session_id": id, "agent": {"name": "a"}, "steps": list(steps), **fields}


def gemini_reply(id, *calls, **fields):
    made = [
        {"id": f"{id}-{n}", "name": tool, "args": given, "status": "error" if "error" in response else "success"}
        | {"result": [{"functionResponse": {"response": response}}]}
        for n, (tool, given, response) in enumerate(calls)
    ]
    return {"id": id, "type": "gemini", "timestamp": at(1), "model": "gemini-2.5-flash", "toolCalls": made, **fields}


GEMINI_HEADER = {"sessionId": "g", "projectHash": sha256(b"/p").hexdigest()}


def opencode(*parts):
    kinds = {"tool": "tool_use"}
    return [
        {"type": kinds.get(part["type"], part["type"].replace("-", "_")), "sessionID": "o", "part": part}
        for part in parts
    ]


def opencode_tool(id, tool, given, **state):
    state = {"status": "error" if "error" in state else "completed", "input": given, **state}
    return {"type": "tool", "tool": tool, "callID": id, "state": state}


def span(id, parent, start, end, failed=False, trace="ab" * 16, **attributes):
    typed = [
        {"key": key.replace("__", "."), "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
        for key, value in attributes.items()
    ]
    times = {"startTimeUnixNano": f"{1772359200 + start}000000000", "endTimeUnixNano": f"{1772359200 + end}000000000"}
    ids = {"traceId": trace, "spanId": id, "parentSpanId": parent}
    return ids | times | {"name": id, "attributes": typed, "status": {"code": 2 if failed else 0}}


def tool_span(id, parent, start, tool, given, output, failed=False):
    about = {"gen_ai__tool__call__arguments": json.dumps(given), "gen_ai__tool__call__result": output}
    return span(
        id, parent, start, start + 1, failed, gen_ai__operation__name="execute_tool", gen_ai__tool__name=tool, **about
    )


def otlp(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def inspect_sample(id=1, epoch=1, **fields):
    calls = [{"id": name, "function": "bash", "arguments": {"cmd": f"cat docs/{name}.md"}} for name in ("a", "gone")]
    replies = [{"role": "assistant", "content": "", "tool_calls": calls}, {"role": "assistant", "content": "done"}]
    results = [
        {"role": "tool", "tool_call_id": "a", "content": "text"},
        {"role": "tool", "tool_call_id": "gone", "content": f"cat: docs/gone.md: {GONE}", "error": {"message": "1"}},
    ]
    asked = [{"event": "model", "output": {"choices": [{"message": reply}]}} for reply in replies]
    ran = {"event": "tool", "id": "a", "function": "bash", "result": "attachment://k"}
    usage = {"input_tokens": 100, "output_tokens": 7, "total_tokens": 107, "input_tokens_cache_read": 60}
    return {
        "id": id,
        "epoch": epoch,
        "attachments": {"k": "text"},
        "model_usage": {"m": usage},
        "messages": [{"role": "user", "content": "go"}, replies[0], *results, replies[1]],
        "events": [asked[0], ran, asked[1]],
        **fields,
    }


def inspect_log(*samples, status="success", ids=()):
    spec = {"task": "docs", "task_id": "x", "model": "m", "dataset": {"sample_ids": list(ids)}}
    return {"version": 2, "status": status, "eval": spec, "samples": list(samples)}


def zstd_zip(members):
    """Python's own zipfile writes this method only from 3.14."""
    body = directory = b""
    for name, document in members.items():
        content, name = as_bytes(document), name.encode()
        packed = pa.compress(content, "zstd", asbytes=True)
        about = struct.pack("<5H3L2H", 63, 0, 93, 0, 33, zlib.crc32(content), len(packed), len(content), len(name), 0)
        directory += b"PK\1\2" + struct.pack("<H", 63) + about + struct.pack("<3H2L", 0, 0, 0, 0, len(body)) + name
        body += b"PK\3\4" + about + name + packed
    count = len(members)
    return body + directory + b"PK\5\6" + struct.pack("<4H2LH", 0, 0, count, count, len(directory), len(body), 0)


def openai_call(id, tool, **given):
    return {"id": id, "type": "function", "function": {"name": tool, "arguments": json.dumps(given)}}


_USAGE = {"input_tokens": 40, "output_tokens": 7, "cache_read_input_tokens": 60}
_READS = [use("a", "Read", file_path="docs/a.md"), use("b", "Read", file_path="docs/gone.md")]
_ANSWERS = [answer("a", "text"), answer("b", GONE, is_error=True)]
_GEMINI_FAILURE = f"<untrusted_context>\nOutput: {GONE}\nExit Code: 1\n</untrusted_context>"
_SAID = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": "done"}]}])

STORIES = {
    "claude-session": transcript(
        prompt("go"), assistant("m", *_READS), *_ANSWERS, assistant("n", text("done"), usage=_USAGE)
    ),
    "codex-exec": codex_exec(
        *command("a", "sed -n 1,9p docs/a.md", "text"),
        *command("b", "cat docs/gone.md", f"cat: docs/gone.md: {GONE}", 1),
    ),
    "codex-rollout": rollout(
        *exec_command("a", "nl -ba a.md", "1 text", workdir="/p/docs"),
        *exec_command("b", "cat docs/gone.md", f"cat: docs/gone.md: {GONE}", 1),
        ("event_msg", {"type": "agent_message", "message": "done"}),
        item("message", role="assistant", content=[{"type": "output_text", "text": "done"}]),
        counted(100, 60, 7),
    ),
    "atif": atif(
        atif_step(
            ("a", "str_replace_editor", {"command": "view", "path": "docs/a.md"}, "text"),
            ("b", "read_file", {"path": "docs/gone.md"}, f"Error: {GONE}"),
        ),
        atif_step(message="done"),
        final_metrics={"total_prompt_tokens": 100, "total_cached_tokens": 60, "total_completion_tokens": 7},
    ),
    "gemini": GEMINI_HEADER
    | {
        "messages": [
            gemini_reply(
                "m",
                ("read_file", {"absolute_path": "/p/docs/a.md"}, {"output": "text"}),
                ("run_shell_command", {"command": "cat docs/gone.md"}, {"output": _GEMINI_FAILURE}),
            ),
            gemini_reply("n", content="done", tokens={"input": 100, "cached": 60, "output": 7, "thoughts": 3}),
        ]
    },
    "gemini stream": [
        {"type": "init", "session_id": "gs", "model": "m"},
        {"type": "tool_use", "tool_id": "a", "tool_name": "read_file", "parameters": {"file_path": "docs/a.md"}},
        {"type": "tool_result", "tool_id": "a", "status": "success", "output": ""},
        {"type": "tool_use", "tool_id": "b", "tool_name": "read_file", "parameters": {"file_path": "docs/gone.md"}},
        {"type": "tool_result", "tool_id": "b", "status": "error", "error": {"message": GONE}},
        *({"type": "message", "role": "assistant", "content": piece, "delta": True} for piece in ("do", "ne")),
        {
            "type": "result",
            "status": "success",
            "stats": {"input_tokens": 100, "cached": 60, "output_tokens": 7, "total_tokens": 110},
        },
    ],
    "opencode": opencode(
        {"type": "step-start"},
        opencode_tool("a", "read", {"filePath": "docs/a.md"}, output="text"),
        opencode_tool("b", "read", {"filePath": "docs/gone.md"}, error=GONE),
        {"type": "text", "text": "done"},
        {
            "type": "step-finish",
            "tokens": {"total": 107, "input": 40, "output": 4, "reasoning": 3, "cache": {"read": 60}},
        },
    ),
    "otel": otlp(
        tool_span("a", "root", 1, "read_file", {"path": "docs/a.md"}, "text"),
        tool_span("b", "root", 3, "read_file", {"path": "docs/gone.md"}, GONE, failed=True),
        span(
            *("chat", "root", 5, 6),
            **{"gen_ai.operation.name": "chat", "gen_ai.output.messages": _SAID, "gen_ai.usage.input_tokens": 100},
            **{"gen_ai.usage.output_tokens": 7, "gen_ai.usage.cache_read.input_tokens": 60},
        ),
        span("root", "", 0, 7, gen_ai__operation__name="invoke_agent"),
    ),
    "otel openinference": [
        {"context": {"trace_id": "0x01", "span_id": id}, "name": id, "start_time": at(n), "end_time": at(n + 1), **rest}
        for n, (id, rest) in enumerate(
            {
                **{
                    name: {
                        "status": {"status_code": "OK" if name == "a" else "ERROR"},
                        "attributes": {"openinference.span.kind": "TOOL", "tool.name": "Read", "output.value": "text"}
                        | {"input.value": json.dumps({"file_path": f"docs/{name}.md"})},
                    }
                    for name in ("a", "gone")
                },
                "llm": {
                    "attributes": {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": "done"}
                    | {"llm.token_count.prompt": 100, "llm.token_count.completion": 7}
                    | {"llm.token_count.prompt_details.cache_read": 60}
                },
            }.items()
        )
    ],
    "inspect": inspect_log(inspect_sample()),
    "inspect zip": zstd_zip({"header.json": inspect_log(), "samples/1_epoch_1.json": inspect_sample()}),
    "messages": {
        "messages": [
            {"role": "user", "content": "go"},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [openai_call(name, "read_file", path=f"docs/{name}.md") for name in ("a", "gone")],
            },
            {"role": "tool", "tool_call_id": "a", "content": "text"},
            {"role": "tool", "tool_call_id": "gone", "content": f"Error: {GONE}"},
            {"role": "assistant", "content": "done"},
        ],
        "usage": {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}},
    },
    "messages anthropic": [
        {"role": "user", "content": "go"},
        {"role": "assistant", "content": _READS},
        *(one["message"] for one in _ANSWERS),
        {"role": "assistant", "content": [text("done")], "usage": _USAGE},
    ],
}
