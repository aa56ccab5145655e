"""Answering an agent's questions, and refusing the tool calls that a suite rules out, before they run."""

import json
import re
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from rejudge.llm import Client, Question, resolve_model
from rejudge.schemas.work import Interception

_ASKING = "AskUserQuestion"
_SYSTEM = "You play the user of a coding agent. Answer its question as the guidance and the case suggest."


@dataclass(frozen=True)
class Interceptor:
    rules: Sequence[Interception]
    answers: Mapping[str, str]
    env: Mapping[str, str]
    case: str
    """What the model that answers knows of the case."""
    client: Client
    model: str | None
    replies: list[str]
    """Gains the key of each of the model's replies, so that forgetting the run can find them."""

    def decide(self, tool: str, input: dict[str, Any]) -> dict[str, Any]:
        """Empty for a call that is left to the agent's own permissions."""
        for rule in self.rules:
            if not any(fnmatchcase(tool, pattern) for pattern in rule.patterns):
                continue
            if tool == _ASKING:
                answers = {one["question"]: self._answer(rule, one) for one in input["questions"]}
                return {"permissionDecision": "allow", "updatedInput": input | {"answers": answers}}
            if self._refuses(rule, tool, input):
                return _refusal(f"the suite does not let {tool} run here")
        return {}

    def _refuses(self, rule: Interception, tool: str, input: dict[str, Any]) -> bool:
        text = str(input.get("command")) if tool == "Bash" else json.dumps(input, ensure_ascii=False)
        filtered = rule.input_filters or tool == "Bash"
        if filtered and not any(re.search(pattern, text, re.IGNORECASE) for pattern in rule.input_filters):
            return False
        met = (any(part in self.env.get(name, "") for part in parts) for name, parts in rule.env_checks.items())
        return not (rule.env_checks and all(met))

    def _answer(self, rule: Interception, asked: dict[str, Any]) -> str:
        if asked["question"] in self.answers:
            return self.answers[asked["question"]]
        labels = [option["label"] for option in asked.get("options") or ()] or ["yes"]
        if self.model is None:
            return str(labels[0])
        schema = {"type": "object", "properties": {"answer": {"enum": labels}}, "required": ["answer"]}
        parts = {"Guidance": rule.prompt, "The case": self.case, "The question": json.dumps(asked, ensure_ascii=False)}
        text = "\n\n".join(f"## {heading}\n\n{part}" for heading, part in parts.items())
        question = Question(resolve_model(self.model), _SYSTEM, (text,), schema)
        self.replies.append(question.key)
        reply = self.client.ask_now(question)
        if reply.error:
            raise ValueError(f"the model that answers questions failed: {reply.error}")
        return str(reply.value["answer"])


@contextmanager
def intercepting(interceptor: Interceptor, on_fault: Callable[[str], None]) -> Iterator[str]:
    """Gives the address of a PreToolUse hook, on loopback, with a token for its path."""
    path = f"/{secrets.token_urlsafe()}"

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_: Any) -> None:
            pass

        def do_POST(self) -> None:
            if not secrets.compare_digest(self.path.encode(), path.encode()):
                return self.send_error(404)
            try:
                call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                decision = interceptor.decide(call["tool_name"], call["tool_input"])
            except Exception as error:  # The CLI would run a call whose hook failed.
                on_fault(str(error))
                decision = _refusal("the call could not be checked")
            output = {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}} if decision else {}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(output).encode())
            return None

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{path}"
        finally:
            server.shutdown()


def _refusal(reason: str) -> dict[str, Any]:
    return {"permissionDecision": "deny", "permissionDecisionReason": reason}
