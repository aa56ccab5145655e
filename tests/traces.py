"""Synthetic Claude Code streams."""

import json

from tests.conftest import write


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def init(session="s", **fields):
    return {"type": "system", "subtype": "init", "session_id": session, "cwd": "/p", "model": "m", **fields}


def assistant(message_id, *blocks, usage=None, **fields):
    message = {"id": message_id, "model": "m", "role": "assistant", "content": list(blocks), "usage": usage}
    return {"type": "assistant", "message": message, **fields}


def text(words):
    return {"type": "text", "text": words}


def use(call_id, tool, **input):
    return {"type": "tool_use", "id": call_id, "name": tool, "input": input}


def answer(call_id, content, is_error=False, **fields):
    block = {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": is_error}
    return {"type": "user", "message": {"role": "user", "content": [block]}, **fields}


def result(session="s", cost=0.1, tokens=(10, 5), own=None, **fields):
    usage = dict(zip(("input_tokens", "output_tokens"), own or tokens, strict=True))
    totals = {"m": dict(zip(("inputTokens", "outputTokens"), tokens, strict=True))}
    ending = {"subtype": "success", "is_error": False, "num_turns": 1, "usage": usage, "modelUsage": totals}
    return {"type": "result", "session_id": session, "total_cost_usd": cost, **ending, **fields}


def stream(session, reads=(), says="done", cost=0.1, at=None, finished=True, calls=()):
    """`calls` are (tool, input, output) and come after the reads."""
    records = [init(session, **({"timestamp": at} if at else {}))]
    steps = [("Read", {"file_path": f"/p/{path}"}, "1\tcontent") for path in reads]
    for index, (tool, input, *outcome) in enumerate([*steps, *calls]):
        records += [assistant(f"m{index}", use(f"t{index}", tool, **input)), answer(f"t{index}", *outcome)]
    records.append(assistant("last", text(says)))
    return lines([*records, result(session, cost, result=says)] if finished else records)


def runs(folder, **says):
    """A run for each case, whose final answer is the value given."""
    for case, words in says.items():
        write(f"{folder}/{case}.jsonl", stream(f"{folder}-{case}-{words}", says=words))
