"""What a session's result records say: how it ended, and what it used."""

from rejudge.ingest.readers.claude_stream.shapes import Record
from rejudge.ingest.session import NO_TOKENS, Session, Tokens, total, total_tokens

_LIMITS = {"error_max_turns": "max_turns", "error_max_budget_usd": "max_cost"}


def apply_totals(session: Session, results: list[Record]) -> None:
    """Cost and `modelUsage` are running totals within a process; turns, time and `usage` start again each result."""
    processes: list[list[Record]] = []
    for result in results:
        if processes and _continues(processes[-1], result):
            processes[-1].append(result)
        else:
            processes.append([result])
    session.cost_usd = total(process[-1].total_cost_usd for process in processes)
    session.tokens = total_tokens([_process_tokens(process) for process in processes])
    session.turns = total(result.num_turns for result in results)
    duration = total(result.duration_ms for result in results)
    session.duration_ms = None if duration is None else round(duration)


def apply_ending(session: Session, result: Record) -> None:
    text = result.result if isinstance(result.result, str) else ""
    session.stop_reason = _LIMITS.get(result.subtype or "")
    if session.stop_reason:
        return
    if result.terminal_reason == "api_error" or result.api_error_status or (result.is_error and "API Error" in text):
        session.failure_code, session.final_text = "api_error", text or session.final_text
    elif (result.terminal_reason or "").startswith("aborted"):
        session.failure_code = "killed"
    elif result.is_error or (result.subtype or "").startswith("error"):
        session.failure_code = "crashed"
    elif not session.replies and not session.turns and (session.turns == 0 or not text):
        session.failure_code = "empty_trace"
    elif text:
        session.final_text = text


def _running_tokens(result: Record) -> Tokens:
    return total_tokens([usage.tokens for usage in (result.model_usage or {}).values()])


def _own_tokens(results: list[Record]) -> Tokens:
    return total_tokens([result.usage.tokens for result in results if result.usage])


def _continues(process: list[Record], later: Record) -> bool:
    """Whether the later running totals can hold all that the process's results have used."""
    earlier = process[-1]
    if earlier.session_id != later.session_id or (later.total_cost_usd or 0) < (earlier.total_cost_usd or 0):
        return False
    counts = zip(_running_tokens(earlier), _own_tokens([*process, later]), _running_tokens(later), strict=True)
    return all(now is None or now >= max(before or 0, used or 0) for before, used, now in counts)


def _process_tokens(results: list[Record]) -> Tokens:
    running = _running_tokens(results[-1])
    return running if running != NO_TOKENS else _own_tokens(results)
