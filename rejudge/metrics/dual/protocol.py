"""Whether an agent heeded the readiness that `query_docs` gave it, worked out from its trace."""

import json
import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

_READINESS = re.compile(r'^Readiness: (\w+)|"recommendation"\s*:\s*"(\w+)"', re.MULTILINE)
_REQUIRED_LINE = re.compile(r"^- .*\bref=(\S+) \(for: [^)]", re.MULTILINE)
_UNFINISHED = re.compile(r'^More source remains|"complete"\s*:\s*false', re.MULTILINE)
_PART = re.compile(r"\?part=\d+")
RECOMMENDATIONS = ("implement", "inspect", "stop")


class Protocol(Struct):
    """A write is in order once the latest query says implement, or says inspect and its sources have been read."""

    recommendations: list[str | None] = []
    early_writes: int = 0
    _reply: str = ""
    _inspected: set[str] = set()

    @property
    def status(self) -> str:
        if not self.recommendations:
            return "missing_query_docs"
        if (latest := self.recommendations[-1]) == "inspect":
            read = self._inspected and self._inspected >= _required(self._reply)
            return "ready" if read else "inspection_required"
        return {None: "missing_query_readiness", "stop": "readiness_stop"}.get(latest, "ready")

    def query(self, reply: str) -> None:
        said = "".join(match.groups("")).lower() if (match := _READINESS.search(reply)) else None
        self.recommendations.append(said if said in RECOMMENDATIONS else None)
        self._reply, self._inspected = reply, set()

    def read(self, reference: str, reply: str) -> None:
        reference = _PART.sub("", reference)
        cited = reference and re.search(rf"(?<![\w/-]){re.escape(reference)}(?![\w/-])", self._reply)
        if cited and not _UNFINISHED.search(reply):
            self._inspected.add(reference)


def followed(steps: Iterable[tuple[str, str | None, str | None]]) -> Protocol:
    """Each step is query_docs, read_page or write, with the reference that was asked for and the reply."""
    protocol = Protocol()
    for kind, reference, reply in steps:
        if kind == "query_docs":
            protocol.query(reply or "")
        elif kind == "read_page":
            protocol.read(reference or "", reply or "")
        else:
            protocol.early_writes += protocol.status != "ready"
    return protocol


def _required(reply: str) -> set[str]:
    """A client shows the agent either the server's JSON or its text."""
    try:
        listed: Any = json.loads(reply)["followUpRefs"]
        references = [str(one["ref"]) for one in listed if one.get("requiredFor")]
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        references = _REQUIRED_LINE.findall(reply)
    return {_PART.sub("", reference) for reference in references}
