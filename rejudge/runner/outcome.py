"""How a step ended, from its trace and from what the runner saw."""

import re
from dataclasses import dataclass
from pathlib import Path

from rejudge.agents.interface import Ending, Job
from rejudge.agents.process import last_words
from rejudge.ingest.prices import estimated_cost
from rejudge.ingest.readers import Trace, recognise
from rejudge.ingest.readers.text import READER as PLAIN_TEXT
from rejudge.ingest.records import Damage
from rejudge.ingest.session import NO_TOKENS, Session, Tokens, total_tokens

TOKEN_KEYS = ("input", "output", "cache_read", "cache_create")
AUTH_ERROR, OVER_BUDGET = "auth_error", "over_budget"
_OWN_RESULTS = ("guard", "max_cost")
_SIGNED_OUT = re.compile(r"\b40[13]\b|/login|not logged in|invalid (x-)?api.key|credit balance", re.IGNORECASE)


@dataclass(frozen=True)
class Outcome:
    trace: Path
    format: str
    session: Session
    exit_code: int
    seconds: float
    failure: str | None
    stop_reason: str | None
    detail: str | None
    cost_usd: float | None
    """As the agent reported it."""
    likely_usd: float | None
    """Else from its tokens, at list prices."""
    turns: int | None
    tokens: Tokens


def outcome_of(job: Job, ending: Ending, seconds: float, capped: bool) -> Outcome:
    """`capped` says that the step's cost limit was not the suite's, but what was left of --max-cost."""
    printed = job.trace.with_name("stdout.log")
    trace = job.trace if job.trace.is_file() or not printed.is_file() else printed
    trace.touch()
    data = trace.read_bytes()
    reader = recognise(data) or PLAIN_TEXT
    session, *_ = reader.read(Trace(data, {}, True, Damage())) or [Session(failure_code="empty_trace")]
    stop_reason = job.stop.reason if job.stop.reason in _OWN_RESULTS else ending.limit or session.stop_reason
    detail = job.stop.detail or ending.detail
    if job.stop.reason:
        failure = None if job.stop.reason in _OWN_RESULTS else job.stop.reason
    elif ending.failure or stop_reason:
        failure = ending.failure
    elif reader is not PLAIN_TEXT:
        failure = session.failure_code or ("crashed" if ending.exit_code else None)
    elif ending.exit_code:
        failure = "crashed"
    else:
        failure = None if trace == printed else "bad_trace" if data.strip() else "empty_trace"
    if failure == "api_error" and _SIGNED_OUT.search(session.final_text or ""):
        failure = AUTH_ERROR
    if capped and stop_reason == "max_cost":
        failure, stop_reason, detail = OVER_BUDGET, None, "it used up its share of --max-cost"
    if failure:
        told = session.final_text if failure in ("api_error", AUTH_ERROR, "empty_trace") else None
        otherwise = "it asked no model. Is its skill installed?" if job.skill and failure == "empty_trace" else None
        detail = detail or told or last_words(job.stderr) or otherwise or f"exit status {ending.exit_code}"
    tokens = _tokens(ending, session)
    cost = session.cost_usd if ending.cost_usd is None else ending.cost_usd
    likely = cost if cost is not None else estimated_cost(session.model or job.setup.model, tokens, None)
    turns = session.turns if ending.turns is None else ending.turns
    return Outcome(
        trace,
        reader.format,
        session,
        ending.exit_code,
        seconds,
        failure,
        stop_reason,
        detail,
        cost,
        likely,
        turns,
        tokens,
    )


def _tokens(ending: Ending, session: Session) -> Tokens:
    if ending.tokens:
        uncached, output, read, write = map(ending.tokens.get, TOKEN_KEYS)
        return uncached, output, read, write
    # A run that was killed has no totals, but each of its replies was paid for.
    return session.tokens if session.tokens != NO_TOKENS else total_tokens([one.tokens for one in session.replies])
