"""Agent mocks' answers kept as files beside the mocks, so that later runs need no model."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from rejudge.agents.mocks.calls import Answer, Call, Verdict
from rejudge.agents.mocks.files import MockServer, replay_folder
from rejudge.digests import id_of
from rejudge.errors import RejudgeError
from rejudge.masking import masked
from rejudge.yaml_file import shown

_FOREIGN = re.compile(r".*-[0-9a-f]{64}\.json")


class _Recording(msgspec.Struct, kw_only=True):
    input: Any = None
    after: list[str] = []
    """The tools called before it, for the reader. The key has those calls in full."""
    verdict: Verdict = "ok"
    output: str
    model: str | None = None


@dataclass
class Adopted:
    written: list[Path] = field(default_factory=list)
    present: int = 0
    """Answers that had a recording already."""
    outdated: int = 0
    """Answers of a mock that has since been edited or removed."""
    unclean_runs: int = 0
    """Runs left out, since they failed, were aborted, or had a mock invent a page."""


def key_of(server: MockServer, tool: str, arguments: dict[str, Any], earlier: Sequence[Call]) -> str:
    """Every earlier call counts, a fixed mock's or another server's too: any of them may have been a write."""
    mock = server.mocks[tool]
    history = [call.as_history for call in earlier]
    return id_of(server.server.short_name, tool, mock.body, mock.abort_when, arguments, history)


def replayed(server: MockServer, tool: str, key: str) -> Answer | None:
    for folder in reversed(server.server.mocks):
        if (file := replay_folder(folder) / f"{tool}-{key}.json").is_file():
            try:
                recording = msgspec.json.decode(file.read_text("utf-8-sig"), type=_Recording)
            except ValueError as error:
                raise RejudgeError(f"{shown(file)} is no recording: {error}. Mend it or delete it.") from None
            return Answer(recording.verdict, recording.output)
    return None


def foreign(server: MockServer) -> list[str]:
    """A warning for each folder with recordings of `claude plugin eval`."""
    return [
        f"{shown(folder)}: recordings of `claude plugin eval` are not used, since they do not say which writes came "
        "before them. `rejudge mocks adopt` makes new ones after a run."
        for folder in map(replay_folder, server.server.mocks)
        if any(_FOREIGN.fullmatch(file.name) for file in folder.glob("*.json"))
    ]


def adopt(log: bytes, servers: Iterable[MockServer], completed: bool, into: Adopted) -> None:
    """The key is worked out afresh from today's mocks, so nothing in a log can choose where a file goes."""
    calls = _calls(log)
    if not any(call.responder == "agent" for call in calls):
        return
    if not completed or any(call.verdict == "abort" or call.invented for call in calls):
        into.unclean_runs += 1
        return
    by_name = {server.server.short_name: server for server in servers}
    for index, call in enumerate(calls):
        if call.responder != "agent":
            continue
        server = by_name.get(call.server)
        if (
            not server
            or call.tool not in server.mocks
            or key_of(server, call.tool, call.input, calls[:index]) != call.key
        ):
            into.outdated += 1
        elif replayed(server, call.tool, call.key):
            into.present += 1
        else:
            file = replay_folder(server.mocks[call.tool].file.parent) / f"{call.tool}-{call.key}.json"
            after = [one.tool for one in calls[:index]]
            # The model saw only masked text, so its output has no secret. Masking a made-up token in it would change
            # the answer, and with it the key of every later call.
            asked = masked(call.input)
            kept = _Recording(input=asked, after=after, verdict=call.verdict, output=call.output, model=call.model)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(msgspec.json.format(msgspec.json.encode(kept)) + b"\n")
            into.written.append(file)


def _calls(log: bytes) -> list[Call]:
    """None of a log that another tool wrote, or that is damaged."""
    try:
        return msgspec.json.Decoder(Call).decode_lines(log)
    except msgspec.DecodeError:
        return []
