"""A scripted model on loopback, speaking Anthropic's Messages (also as Bedrock and Vertex), batches and OpenAI chat.

    with ModelServer(lambda request: {"passed": "docs" in request["text"]}) as server:
        for name, value in server.env("openai").items():
            monkeypatch.setenv(name, value)

`answer` gets {model, system, text, images, schema, provider, batch, body, headers} and returns a JSON value or one of
the faults below. `schema` is the one stated in the system text, so it is the same for every provider and format.
In a conversation, `text` is the first message, `tools` the names offered, `step` the replies so far, and `results`
what the tools gave.
"""

import json
import re
import threading
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote


@dataclass
class Status:
    """An HTTP error. In a batch, an errored result."""

    code: int
    message: str = "scripted failure"
    retry_after: float | str | None = 0


@dataclass
class Text:
    """The model's exact text, and why it stopped in Anthropic's words."""

    text: str
    stop: str = "end_turn"


@dataclass
class Calls:
    """A reply that calls tools: pairs of a name and an input. OpenAI's gets a text input as its raw arguments."""

    uses: list
    text: str = ""
    stop: str = "tool_use"


def script(*replies):
    """An `answer` that gives a conversation these replies in turn."""
    return lambda request: replies[request["step"]]


@dataclass
class Body:
    """A 200 with exactly this body."""

    text: str


@dataclass
class Delay:
    seconds: float
    then: Any


RATE_LIMITED = Status(429, "rate limited")
OVERLOADED = Status(529, "Overloaded")
CUT_OFF = Text('{"reason": "it was going', "max_tokens")
REFUSAL = Text("", "refusal")
MALFORMED = Text("I think it passed.")
DROPPED = object()  # In a batch, an expired result.

_FINISH_REASONS = {"end_turn": "stop", "refusal": "content_filter", "tool_use": "tool_calls"}


class ModelServer:
    def __init__(self, answer):
        self.answer = answer
        self.requests = []  # What `answer` was given, retries and batch members included.
        self.batches = {}  # Result lines by batch id.
        self.batches_end = True  # While False, batches stay in progress.
        self.closing = threading.Event()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def env(self, provider="anthropic"):
        """The cloud clients get a ready token, so they never search for credentials."""
        return {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"} | {
            "anthropic": {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "dummy-anthropic-key"},
            "openai": {"EVAL_BASE_URL": f"{self.url}/v1", "EVAL_API_KEY": "dummy-openai-key", "EVAL_MODEL": "gpt-5"},
            "bedrock": {
                "CLAUDE_CODE_USE_BEDROCK": "1",
                "ANTHROPIC_BEDROCK_BASE_URL": self.url,
                "AWS_BEARER_TOKEN_BEDROCK": "dummy-bedrock-token",
                "AWS_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
            },
            "vertex": {
                "ANTHROPIC_VERTEX_PROJECT_ID": "dummy-project",
                "ANTHROPIC_VERTEX_BASE_URL": f"{self.url}/v1",
                "ANTHROPIC_CUSTOM_HEADERS": "Authorization: Bearer dummy-vertex-token",
                "CLOUD_ML_REGION": "global",
                "NO_GCE_CHECK": "true",
            },
        }[provider]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # Tests kill their clients.
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = unquote(self.path)
        if path == "/v1/messages/batches":
            batch_id = f"msgbatch_{len(self.server.owner.batches)}"
            # Reversed, since the real order is not promised.
            self.server.owner.batches[batch_id] = [self._batch_line(entry) for entry in body["requests"]][::-1]
            return self._send(200, self._batch(batch_id, ended=False))
        if match := re.fullmatch(r"/model/(.+)/invoke", path):
            provider, body["model"] = "bedrock", match[1]
        elif match := re.fullmatch(r"/v1/projects/.+/models/(.+):rawPredict", path):
            provider, body["model"] = "vertex", match[1]
        elif not (provider := {"/v1/messages": "anthropic", "/v1/chat/completions": "openai"}.get(path)):
            return self._send(404, _error(Status(404, "no such route")))
        request, outcome = self._ask(provider, body)
        if isinstance(outcome, Status):
            return self._send(outcome.code, _error(outcome), outcome.retry_after)
        if isinstance(outcome, Body):
            return self._send(200, outcome.text)
        if outcome is not DROPPED:
            self._send(200, (_chat_completion if provider == "openai" else _message)(request, outcome))
        return None

    def do_GET(self):
        owner = self.server.owner
        match = re.fullmatch(r"/v1/messages/batches/(\w+)(/results)?", self.path)
        if not match or match[1] not in owner.batches:
            self._send(404, _error(Status(404, "no such batch")))
        elif match[2]:
            self._send(200, "".join(json.dumps(line) + "\n" for line in owner.batches[match[1]]))
        else:
            self._send(200, self._batch(match[1], owner.batches_end))

    def _ask(self, provider, body, batch=False):
        owner = self.server.owner
        system = body["messages"][0]["content"] if provider == "openai" else body["system"][0]["text"]
        content = next(one["content"] for one in body["messages"] if one["role"] == "user")
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        request = {
            "model": body["model"],
            "system": system,
            "text": "\n\n".join(part["text"] for part in parts if part["type"] == "text"),
            "images": [_image(part) for part in parts if part["type"] != "text"],
            "schema": json.loads(system.rpartition("\n")[2]) if "JSON Schema:" in system else None,
            "tools": [tool.get("function", tool)["name"] for tool in body.get("tools", ())],
            "step": sum(one["role"] == "assistant" for one in body["messages"]),
            "results": [*_results(body["messages"])],
            "provider": provider,
            "batch": batch,
            "body": body,
            "headers": {name.lower(): value for name, value in self.headers.items()},
        }
        owner.requests.append(request)
        outcome = owner.answer(request)
        while isinstance(outcome, Delay):
            owner.closing.wait(outcome.seconds)
            outcome = outcome.then
        is_fault = outcome is DROPPED or isinstance(outcome, Status | Text | Calls | Body)
        return request, outcome if is_fault else Text(json.dumps(outcome))

    def _batch_line(self, entry):
        request, outcome = self._ask("anthropic", entry["params"], batch=True)
        if isinstance(outcome, Text):
            result = {"type": "succeeded", "message": _message(request, outcome)}
        else:
            result = (
                {"type": "errored", "error": _error(outcome)} if isinstance(outcome, Status) else {"type": "expired"}
            )
        return {"custom_id": entry["custom_id"], "result": result}

    def _batch(self, batch_id, ended):
        return {
            "id": batch_id,
            "type": "message_batch",
            "processing_status": "ended" if ended else "in_progress",
            "results_url": f"{self.server.owner.url}/v1/messages/batches/{batch_id}/results" if ended else None,
        }

    def _send(self, status, body, retry_after=None):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if retry_after is not None:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(data)


def _image(part):
    """Its media type and bytes."""
    if part["type"] == "image":
        return part["source"]["media_type"], b64decode(part["source"]["data"])
    media_type, data = part["image_url"]["url"].removeprefix("data:").split(";base64,")
    return media_type, b64decode(data)


def _results(messages):
    for message in messages:
        if message["role"] == "tool":
            yield message["content"]
        elif isinstance(message["content"], list):
            yield from (part["content"] for part in message["content"] if part["type"] == "tool_result")


def _uses(request, reply):
    return [(f"call_{request['step']}_{at}", *use) for at, use in enumerate(getattr(reply, "uses", ()))]


def _error(status):
    kind = "invalid_request_error" if status.code == 400 else "api_error"
    return {"type": "error", "error": {"type": kind, "message": status.message}}


def _tokens(request, reply):
    return len(request["system"] + request["text"]) // 4, len(reply.text) // 4 + 1


def _message(request, reply):
    tokens_in, tokens_out = _tokens(request, reply)
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [{"type": "text", "text": reply.text}]
        + [{"type": "tool_use", "id": id, "name": name, "input": input} for id, name, input in _uses(request, reply)],
        "stop_reason": reply.stop,
        "usage": {"input_tokens": tokens_in, "output_tokens": tokens_out},
    }


def _chat_completion(request, reply):
    tokens_in, tokens_out = _tokens(request, reply)
    message = {"role": "assistant", "content": reply.text}
    for id, name, input in _uses(request, reply):
        function = {"name": name, "arguments": input if isinstance(input, str) else json.dumps(input)}
        message.setdefault("tool_calls", []).append({"id": id, "type": "function", "function": function})
    return {
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": _FINISH_REASONS.get(reply.stop, "length")}],
        "usage": {"prompt_tokens": tokens_in, "completion_tokens": tokens_out},
    }
