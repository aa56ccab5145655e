"""Codex's turn and cost limits. It has no flags for them, but its session files count tokens after each reply."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from rejudge.agents.interface import Ending
from rejudge.llm import costs
from rejudge.llm.calls import Usage
from rejudge.llm.routes import route_of
from rejudge.schemas.work import Setup


class Meter:
    def __init__(self, sessions: Path, setup: Setup) -> None:
        self._sessions, self._setup, self._model = sessions, setup, setup.model
        # The steps of a run share a home, and each has its own limits.
        self._read = {file: file.stat().st_size for file in sessions.rglob("*.jsonl")}
        self._totals: dict[Path, Usage] = {}
        self._turns = 0
        self._wants_more = False
        if setup.max_cost and setup.model:
            costs.price(route_of(setup.model), Usage(0, 0))  # The price list takes as long to load as a reply may.

    def watch(self) -> Ending | None:
        """A reply that calls no tool is the last, so it is let through."""
        if not (self._advance() and self._wants_more):
            return None
        if self._setup.max_turns and self._turns >= self._setup.max_turns:
            return Ending(1, limit="max_turns")
        if self._setup.max_cost and self._model:
            cost = costs.price(route_of(self._model), self._usage) or 0
            # The next reply is taken to cost what those before it did.
            if cost + cost / self._turns > self._setup.max_cost:
                return Ending(1, limit="max_cost")
        return None

    def completed(self, ending: Ending) -> Ending:
        """The trace of a run that was cut short has no tokens, but they were paid for."""
        self._advance()
        if not (ending.exit_code and self._turns):
            return ending
        used = self._usage
        tokens = {"input": used.input_tokens - used.cache_read_tokens, "output": used.output_tokens}
        return replace(ending, turns=self._turns, tokens=tokens | {"cache_read": used.cache_read_tokens})

    @property
    def _usage(self) -> Usage:
        each = ((one.input_tokens, one.output_tokens, one.cache_read_tokens) for one in self._totals.values())
        return Usage(*map(sum, zip(*each, strict=True)))

    def _advance(self) -> bool:
        """Whether there has been another reply."""
        before = self._turns
        for file in self._sessions.rglob("*.jsonl"):
            with file.open("rb") as lines:
                lines.seek(self._read.setdefault(file, 0))
                for line in (line for line in lines if line.endswith(b"\n")):
                    self._read[file] += len(line)
                    try:
                        self._note(file, json.loads(line)["payload"])
                    except (ValueError, LookupError, TypeError, AttributeError):
                        continue  # Such as a count with no tokens, which only tells of rate limits.
        return self._turns > before

    def _note(self, file: Path, payload: dict[str, Any]) -> None:
        self._model = self._model or payload.get("model")
        if (kind := payload["type"]) == "token_count":
            total = payload["info"]["total_token_usage"]
            usage = Usage(total["input_tokens"], total["output_tokens"], total.get("cached_input_tokens") or 0)
            self._turns += usage != self._totals.get(file)
            self._totals[file] = usage
        elif kind == "message" or kind.endswith("_call"):
            self._wants_more = kind != "message"
