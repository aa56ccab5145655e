"""The shape of aggregate-result.json. Fields get added without a new version, so unknown ones are ignored."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec
from pydantic import ValidationError

from rejudge.schemas.event import Count, Dollars
from rejudge.suites.plugin_eval.definitions import EvalCase, Grader

RESULT_NAME = "aggregate-result.json"
RUNNER = "claude plugin eval"


class _Shape(msgspec.Struct, rename="camel"):
    pass


class Verdict(_Shape):
    name: str
    passed: bool
    explanation: str = ""
    with_only: bool = False
    scored: bool = True
    judge_votes: list[bool] | None = None


class Run(_Shape):
    score: float | None = None
    turns: Count | None = None
    cost_usd: Dollars | None = None
    judge_cost_usd: Dollars = 0
    duration_seconds: Annotated[float, msgspec.Meta(ge=0, le=1e9)] | None = None
    started_at: datetime | None = None
    error: str | None = None
    trace_path: str | None = None
    aborted: dict[str, Any] | None = None
    mocks: dict[str, Any] | None = None
    graders: list[Verdict] = []

    @property
    def agent_cost_usd(self) -> float | None:
        others = self.judge_cost_usd
        match self.mocks:
            case {"calls": {"costUsd": float(of_mocks)}}:
                others += of_mocks
        return None if self.cost_usd is None else max(self.cost_usd - others, 0)


class Definition(_Shape):
    name: str
    type: str
    weight: float = 1
    config: dict[str, Any] = {}

    def as_grader(self) -> Grader | None:
        """None for one of a kind that only a later Claude Code has."""
        try:
            return Grader.model_validate(self.config | {"name": self.name, "type": self.type, "weight": self.weight})
        except ValidationError:
            return None


class RecordedCase(_Shape):
    name: str
    dir: str
    arms: dict[str, list[Run]]
    source: str = ""
    prompt_markdown: str = ""
    graders: list[Definition] = []

    def as_defined(self) -> EvalCase:
        graders = []
        for definition in self.graders:
            if (grader := definition.as_grader()) is None:
                raise ValueError(f"has a grader that rejudge cannot read: '{definition.name}' of case '{self.name}'")
            graders.append(grader)
        verdicts = (verdict for runs in self.arms.values() for run in runs for verdict in run.graders)
        with_only = frozenset(verdict.name for verdict in verdicts if verdict.with_only or not verdict.scored)
        # Only a case.yaml can name a scaffold.
        return EvalCase(self.name, self.dir, self.prompt_markdown, graders, with_only, self.source != "prose")


class _Plugin(_Shape):
    name: str


class _Settings(_Shape):
    ablation: str = "none"
    threshold: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    model_override: str | None = None
    plugins: list[_Plugin] = []


class Result(_Shape):
    schema_version: Annotated[int, msgspec.Meta(ge=1, le=1)]
    suite: _Settings
    cases: list[RecordedCase]
    partial: bool = False
    partial_reason: str | None = None


def is_result(file: Path) -> bool:
    """`--json FILE` writes one under any name."""
    if file.suffix != ".json" or not file.is_file():
        return False
    try:
        with file.open("rb") as opened:
            head = opened.read(400)
    except OSError:
        head = b""
    return file.name == RESULT_NAME or (b'"schemaVersion"' in head and b'"claudeVersion"' in head)


def read_result(file: Path) -> Result:
    try:
        return msgspec.json.decode(file.read_text("utf-8-sig", "replace"), type=Result)
    except (OSError, msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"is no result of `{RUNNER}` that rejudge can read ({error})") from None
