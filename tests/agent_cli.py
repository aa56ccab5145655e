"""`rejudge` with the real Claude Code and Codex CLIs, against a scripted model.

The CLIs are the copies that .ci/tools/agents.sh installs, never the developer's own. They run with an empty
environment, their own home and dummy keys, in a network namespace that has only loopback.

    ran = guarded([(["bump"], [("Write", {...}), "Done."])], "run", "evals")

A script is a list of (texts, replies). A request gets the replies of the first entry whose texts it all holds, one for
each turn. A reply is a text, a (tool, input) pair or an HTTP status.
"""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import mkdtemp

from tests.offline import NAMESPACE, PATH, ROOT, no_namespace, skip_unless_in_ci

PROGRAMS = ROOT / ".venv/agents/node_modules/.bin"


@dataclass
class Guarded:
    status: int
    out: str
    err: str
    requests: list

    @property
    def json(self):
        return json.loads(self.out)


def guarded(script, *arguments, env=(), home=None):
    absent = None if (PROGRAMS / "claude").exists() else "the agent CLIs are not installed: source .ci/tools/agents.sh"
    skip_unless_in_ci(absent or no_namespace())
    folder = Path(mkdtemp(prefix="guarded-", dir=Path.cwd().parent))
    (folder / "script.json").write_text(json.dumps(script))
    (home := Path(home or folder / "home")).joinpath("tmp").mkdir(parents=True, exist_ok=True)
    variables = {
        "PATH": f"{PATH}:{Path(shutil.which('node') or '/bin/node').parent}",
        "PYTHONPATH": ROOT,
        "HOME": home,
        "TMPDIR": home / "tmp",
        "REJUDGE_STORE": os.environ["REJUDGE_STORE"],
        "REJUDGE_CLAUDE": PROGRAMS / "claude",
        "REJUDGE_CODEX": PROGRAMS / "codex",
        "ANTHROPIC_API_KEY": "dummy-anthropic-key",
        "OPENAI_API_KEY": "dummy-openai-key",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        **dict(env),
    }
    command = [*NAMESPACE, sys.executable, "-P", "-m", "tests.agent_cli", folder, *map(str, arguments)]
    variables = {name: str(value) for name, value in variables.items() if value is not None}
    done = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=240)
    assert "Traceback" not in done.stderr, done.stderr
    return Guarded(done.returncode, done.stdout, done.stderr, json.loads((folder / "requests.json").read_text()))


class _Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # An agent may be ended while it waits for a reply.
            super().handle()

    def do_GET(self):
        self._send(426, "text/plain", "no WebSocket here")

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        body = json.loads(text)
        self.server.requests.append({"headers": {k.lower(): v for k, v in self.headers.items()}, "text": text, **body})
        is_codex = self.path.endswith("/responses")
        said = body["input"] if is_codex else body["messages"]
        turn = sum(one.get("role") == "assistant" or one.get("type") == "function_call" for one in said)
        replies = next((replies for texts, replies in self.server.script if all(one in text for one in texts)), [])
        reply = replies[turn] if turn < len(replies) else "Done."
        time.sleep(float(os.environ.get("REPLY_SECONDS", 0)))
        if isinstance(reply, int):
            error = {"type": "error", "error": {"type": "api_error", "message": "scripted failure"}}
            return self._send(reply, "application/json", json.dumps(error))
        if not body.get("stream"):
            return self._send(200, "application/json", json.dumps(_message(body, [{"type": "text", "text": reply}])))
        events = _responses(reply) if is_codex else _messages(body, reply)
        stream = "".join(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in events)
        return self._send(200, "text/event-stream", stream)

    def _send(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


def _message(body, content):
    head = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": body["model"]}
    usage = {"input_tokens": 1000, "output_tokens": 100}
    return head | {"content": content, "usage": usage, "stop_reason": "end_turn" if content else None}


def _messages(body, reply):
    if isinstance(reply, str):
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}, "end_turn"
    else:
        block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": reply[0], "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(reply[1])}, "tool_use"
    yield {"type": "message_start", "message": _message(body, [])}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 100}}
    yield {"type": "message_stop"}


def _responses(reply):
    id = uuid.uuid4().hex
    if isinstance(reply, str):
        item = {"type": "message", "id": id, "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
    else:
        namespace, _, name = reply[0].rpartition(".")
        item = {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(reply[1])}
        item |= {"namespace": namespace} if namespace else {}
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    yield {"type": "response.created", "response": {"id": id}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": id, "usage": usage}}


def _serve_and_run(folder, arguments):
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Model)
    server.script, server.requests = json.loads((folder / "script.json").read_text()), []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    env = os.environ | {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": f"{url}/v1"}
    status = subprocess.call([sys.executable, "-m", "rejudge", *arguments], env=env)
    (folder / "requests.json").write_text(json.dumps(server.requests))
    return status


if __name__ == "__main__":
    sys.exit(_serve_and_run(Path(sys.argv[1]), sys.argv[2:]))
