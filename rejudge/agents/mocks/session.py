"""The mocks of one run: answering its calls one at a time, and keeping their log."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import msgspec

from rejudge.agents.interface import Server, Stop
from rejudge.agents.mocks import fixed, playing, recordings
from rejudge.agents.mocks.calls import LOG_NAME, Answer, Call
from rejudge.agents.mocks.files import MockServer, load
from rejudge.errors import RejudgeError
from rejudge.llm import Client, resolve_model
from rejudge.wording import some
from rejudge.yaml_file import shown

MODEL_CALLS_PER_TURN = 4
_USUAL_TURNS = 50
_ENDED = Answer("tool_error", "The session has ended.")


class Mocked:
    def __init__(
        self, servers: Sequence[MockServer], log: Path, stop: Stop, client: Client, model: str, most_played: int
    ) -> None:
        self.servers: dict[str, dict[str, Any]] = {}
        """By `Server.name`, as in a .mcp.json."""
        self.tools = [server.full_name(tool) for server in servers for tool in server.mocks]
        self.warnings: list[str] = []
        self._loaded, self._log, self._stop = servers, log, stop
        self._client, self._model, self._most_played = client, model, most_played
        self._calls: list[Call] = []
        self._costs: list[float | None] = []
        self._replies: list[str] = []
        self._lock = Lock()
        self._closed = False

    @property
    def record(self) -> dict[str, Any]:
        return {
            "servers": [{"server": one.server.short_name, "tools": [*one.mocks]} for one in self._loaded],
            "calls": {"total": len(self._calls), "replayed": sum(call.replay == "hit" for call in self._calls)},
            "invented": list(dict.fromkeys(page for call in self._calls for page in call.invented)),
            "warnings": self.warnings,
            "replies": self._replies,  # By their keys in the store, so that forgetting the run can find them.
            "cost_usd": None if None in self._costs else sum(filter(None, self._costs)),
        }

    def close(self) -> None:
        self._closed = True

    def answer(self, server: MockServer, tool: str, arguments: dict[str, Any]) -> Answer:
        """The agent is never told why a guard refused it: that would be telling it the right arguments."""
        if tool not in server.mocks:
            return Answer("tool_error", f"Unknown tool: {tool}")
        name = f"{server.server.short_name}/{tool}"
        with self._lock:
            if self._closed or self._stop.reason:
                return _ENDED
            try:
                call = self._call(server, tool, arguments)
                if not self._closed:  # The run may have timed out while a model was asked.
                    self._keep(call, server)
            except (RejudgeError, OSError) as error:
                self._stop("mock_error", f"the mock of {name} could not answer: {error}")
                return _ENDED
            if call.verdict == "abort":
                self._stop("guard", f"{name}: {call.output}")
                return _ENDED
            return Answer(call.verdict, call.output)

    def _call(self, server: MockServer, tool: str, arguments: dict[str, Any]) -> Call:
        mock, earlier = server.mocks[tool], self._calls
        responder: Any = "agent" if mock.is_agent else "fixed"
        call = partial(Call, len(earlier), server.server.short_name, tool, responder, arguments)
        if breach := next(filter(None, (guard.breach(arguments) for guard in mock.guards)), None):
            return call("abort", breach)
        if not mock.is_agent:
            try:
                output = fixed.filled(mock.body, server.server.mocks, arguments)
            except FileNotFoundError as error:
                return call("tool_error", f"Not found: {error}")
            return call("tool_error" if mock.is_error else "ok", output)
        if sum(one.responder == "agent" for one in earlier) >= self._most_played:
            return call("abort", f"it called agent mocks more than {self._most_played} times")
        key = recordings.key_of(server, tool, arguments, earlier)
        if recorded := recordings.replayed(server, tool, key):
            return call(*recorded, key, "hit")
        question = playing.question(server, tool, arguments, earlier, self._model)
        self._replies.append(question.key)
        reply = self._client.ask_now(question)
        self._costs.append(reply.cost_usd)
        if reply.error:
            raise RejudgeError(reply.error)
        played = call(*playing.answer_of(reply.value), key, "miss", self._model)
        played.invented = playing.invented(played, self._loaded, earlier)
        return played

    def _keep(self, call: Call, server: MockServer) -> None:
        self._calls.append(call)
        with self._log.open("ab") as log:
            log.write(msgspec.json.encode(call) + b"\n")
        if call.invented:
            self.warnings.append(
                f"{shown(server.mocks[call.tool].file)}: the mock of {call.tool} seems to have invented "
                f"{some(call.invented)}. Say in it which pages exist."
            )


@contextmanager
def mocking(
    servers: Sequence[Server], *, logs: Path, stop: Stop, client: Client, model: str | None, max_turns: int | None
) -> Iterator[Mocked]:
    loaded = [load(server) for server in servers]
    most_played = MODEL_CALLS_PER_TURN * (max_turns or _USUAL_TURNS)
    mocked = Mocked(loaded, logs / LOG_NAME, stop, client, model := resolve_model(model), most_played)
    if any(mock.is_agent for server in loaded for mock in server.mocks.values()):
        client.warm_up(model)
    with ExitStack() as served:
        if loaded:
            from rejudge.agents.mocks.host import serving

            logs.mkdir(parents=True, exist_ok=True)
            (logs / LOG_NAME).write_bytes(b"")
            for server in loaded:
                url = served.enter_context(serving(server, partial(mocked.answer, server)))
                mocked.servers[server.server.name] = {"type": "http", "url": url}
        served.callback(mocked.close)
        yield mocked
