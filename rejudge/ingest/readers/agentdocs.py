"""An AgentDocs result file, of any schema version. It lists the agent's tool calls, but not what they returned."""

import json
from typing import Annotated, Any, Literal

import msgspec

from rejudge.ingest.readers import Reader, Trace
from rejudge.ingest.session import Reply, Session
from rejudge.schemas.event import Count

_STOP_REASONS = {"turn_limit": "max_turns", "cost_limit": "max_cost"}
_OVERFLOWS = ("provider_tpm_limit", "token_budget_overflow")


class _Shape(msgspec.Struct, rename="camel", frozen=True):
    pass


class _Tokens(_Shape, frozen=True):
    input: Count | None = None
    output: Count | None = None
    total: Count | None = None


class _Call(_Shape, frozen=True):
    name: str
    args: Any = None


class _Turn(_Shape, frozen=True):
    turn: int | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    tool_calls: list[_Call] = []


class _Failure(_Shape, frozen=True):
    code: str | None = None
    details: dict[str, Any] | None = None


class _Completion(_Shape, frozen=True):
    finish_reason: str | None = None
    final_response: str | None = None


class _Protocol(_Shape, frozen=True):
    blocked_write_attempts: list[_Turn] = []


class _Contamination(_Shape, frozen=True):
    passed: bool | None = None


class Verification(_Shape, frozen=True):
    public_smoke_passed: bool | None = None
    private_oracle_present: bool | None = None
    private_oracle_passed: bool | None = None


class Result(_Shape, frozen=True):
    schema_version: int = 1
    task: str | None = None
    group: str | None = None
    seed: Annotated[int, msgspec.Meta(ge=0, le=10**15)] | None = None
    model: str | None = None
    dry_run: bool | None = None
    passed: bool | None = None
    outcome: Literal["success", "task_failure", "operational_failure", "dry_run"] | None = None
    failure: _Failure | None = None
    turns: Count | None = None
    tokens: _Tokens | None = None
    duration_ms: Annotated[float, msgspec.Meta(ge=0, le=1e15)] | None = None
    turns_breakdown: list[_Turn] | None = None
    completion: _Completion | None = None
    verification: Verification | None = None
    evidence_protocol: _Protocol | None = None
    contamination_checks: _Contamination | None = None
    test_output: str | None = None

    @property
    def is_dry(self) -> bool:
        idle = not self.turns and not (self.tokens and (self.tokens.input or self.tokens.output or self.tokens.total))
        said = self.schema_version > 1 and idle and "Dry run completed" in (self.test_output or "")
        return bool(self.dry_run) or self.outcome == "dry_run" or said

    @property
    def failure_code(self) -> str | None:
        """A run that cheated, or that nothing could check, says as little of the docs as one that never ended."""
        if self.outcome == "operational_failure" or (self.failure and not self.outcome):
            return _code_of(self.failure or _Failure())
        if self.contamination_checks and self.contamination_checks.passed is False:
            return "contaminated"
        return "no_oracle" if self.verification and self.verification.private_oracle_present is False else None


def _code_of(failure: _Failure) -> str:
    """AgentDocs takes any 429 that quotes two numbers for an overflow, even where the request was within the limit."""
    requested, limit = ((failure.details or {}).get(key) for key in ("requestedTokens", "limitTokens"))
    within = isinstance(requested, int) and isinstance(limit, int) and requested <= limit
    return "provider_rate_limit" if failure.code in _OVERFLOWS and within else failure.code or "unknown"


def parse(data: bytes) -> tuple[Result, dict[str, Any]]:
    """Gives all its fields too. Raises ValueError for a file that is no result."""
    try:
        fields = msgspec.json.decode(data)
    except msgspec.DecodeError:
        # JavaScript cuts strings between the halves of a character, which only the slower parser accepts.
        fields = msgspec.json.decode(json.dumps(json.loads(data), ensure_ascii=False).encode(errors="replace"))
    result = msgspec.convert(fields, Result, strict=False)
    if result.passed is None and result.outcome is None and not result.is_dry:
        raise ValueError("it has neither `passed` nor `outcome`")
    return result, fields


def read(trace: Trace) -> list[Session]:
    try:
        result, _ = parse(trace.data)
    except (ValueError, RecursionError):
        return [Session(failure_code="empty_trace")]
    tokens, completion = result.tokens or _Tokens(), result.completion or _Completion()
    session = Session(
        model=result.model,
        dry_run=result.is_dry,
        records_tools=result.turns_breakdown is not None,
        failure_code=result.failure_code,
        stop_reason=_STOP_REASONS.get(completion.finish_reason or ""),
        duration_ms=None if result.duration_ms is None else round(result.duration_ms),
        # An aborted run's own count includes the turn that was never answered.
        turns=len(result.turns_breakdown) if result.failure and result.turns_breakdown is not None else result.turns,
        tokens=(tokens.input, tokens.output, None, None),
    )
    _add_turns(session, result)
    if completion.final_response:
        session.add_event("message", "assistant", completion.final_response)
    if result.test_output:
        session.add_event("result", "system", result.test_output)
    return [session]


def _add_turns(session: Session, result: Result) -> None:
    blocked = [one.turn for one in (result.evidence_protocol or _Protocol()).blocked_write_attempts]
    for number, turn in enumerate(result.turns_breakdown or (), 1):
        id, used = f"turn-{number}", (turn.input_tokens, turn.output_tokens, None, None)
        session.replies.append(Reply(session.last_seq + 1, None, id, result.model, used))
        for call in turn.tool_calls:
            session.add_call(None, call.name, call.args, None, None, id)
            if call.name == "write_file" and number in blocked:
                blocked.remove(number)
                session.calls[-1].denied = True


# A result is one indented document whose labels are partly in its name, so only its layout chooses this reader.
READER = Reader("agentdocs", 1, lambda record: False, read)
