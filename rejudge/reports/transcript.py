"""One run for the terminal: its verdicts, then its events, with those that the verdicts cite marked."""

from collections.abc import Iterator
from typing import Any

from rejudge.masking import inert, masked
from rejudge.metrics.run_view import RunView
from rejudge.reports.text import coloured, dim, heading, one_line, screen_width, table
from rejudge.wording import count

WORST_FIRST = ("fail", "error", "missing", "scored", "pass", "skipped")


def render(view: RunView, full: bool = False) -> str:
    run, verdicts, artifacts, events = masked([view.run, view.verdicts, view.artifacts, view.events])
    files = [f"  {one_line(file['path'])}  {dim(count(file['size'], 'byte'))}" for file in artifacts]
    blocks = (_header(run), _verdicts(verdicts, full), files and [heading("Output files"), *files])
    sections = (*blocks, _events(events, verdicts, full))
    return "\n\n".join(filter(None, ("\n".join(lines) for lines in sections))) + "\n"


def _header(run: dict[str, Any]) -> Iterator[str]:
    yield heading(one_line(f"{run['case_id']}  {run['arm']}, trial {run['trial']}, in {run['experiment']}"))
    yield one_line(", ".join(facts(run)))
    yield dim(one_line(f"{run['run_id']}  {run['source_path']}"))
    if run["damage"]:
        yield coloured(one_line(f"{count(run['bad_lines'], 'line')} could not be read: {run['damage']}"), "error")


def facts(run: dict[str, Any]) -> list[str]:
    ending = run["failure_code"] or run["stop_reason"]
    known = (
        run["outcome"].replace("_", " ") + (f" ({ending})" if ending else ""),
        run["model"],
        run["turns"] is not None and count(run["turns"], "turn"),
        run["duration_ms"] is not None and f"{run['duration_ms'] / 1000:,.1f} s",
        run["output_tokens"] is not None and count(run["output_tokens"], "output token"),
        "cost unknown" if run["cost_usd"] is None else f"${run['cost_usd']:.4f}",
    )
    return [fact for fact in known if fact]


def is_quiet(event: dict[str, Any]) -> bool:
    return event["kind"] in ("system", "other") or (event["kind"] == "thinking" and not event["text"])


def _verdicts(verdicts: list[dict[str, Any]], full: bool) -> Iterator[str]:
    for suite in dict.fromkeys(verdict["suite"] for verdict in verdicts):
        yield heading(f"Verdicts of {one_line(suite)}")
        own = sorted((one for one in verdicts if one["suite"] == suite), key=lambda v: WORST_FIRST.index(v["status"]))
        yield from table([], [_verdict(one, full) for one in own])


def _verdict(verdict: dict[str, Any], full: bool) -> list[str]:
    status = verdict["status"]
    value = one_line(verdict["data"] or "", 24) if verdict["value"] is None else f"{verdict['value']:g}"
    reason = one_line(verdict["reason"] or "", None if full or status in WORST_FIRST[:3] else screen_width() - 40)
    return [f"  {coloured(value if status == 'scored' else status, status)}", one_line(verdict["judge"]), reason]


def _events(events: list[dict[str, Any]], verdicts: list[dict[str, Any]], full: bool) -> Iterator[str]:
    cited: dict[int, list[str]] = {}
    for verdict in verdicts:
        for seq in verdict["evidence"] or () if verdict["status"] == "fail" else ():
            cited.setdefault(seq, []).append(verdict["judge"])
    calls = {event["result_seq"]: event for event in events if event["result_seq"]}
    yield heading("Events") + ("" if full else dim("  (--full shows whole texts and system events)"))
    for event in events:
        if is_quiet(event) and not full and event["seq"] not in cited:
            continue
        start = f"{event['seq']:>5}  {'  ' if event['agent_id'] else ''}"
        who = one_line(speaker(event, calls.get(event["seq"])), 60)
        text = event["text"] or ""
        if full:
            text = inert(text).replace("\n", "\n" + " " * (len(start) + 2))
        else:
            text = one_line(text, max(30, screen_width() - len(start) - len(who) - 2))
        yield f"{dim(start)}{heading(who)}  {dim(text) if event['kind'] in ('tool_result', 'thinking') else text}"
        if event["seq"] in cited:
            yield coloured(f"{' ' * len(start)}^ cited by {one_line(', '.join(cited[event['seq']]))}", "fail")


def speaker(event: dict[str, Any], call: dict[str, Any] | None) -> str:
    if event["kind"] == "tool_call":
        return f"{event['tool']}{'' if event['result_seq'] else ' (no result)'}"
    if call:
        return f"{'denied' if call['denied'] else 'error' if call['is_error'] else 'result'} of {call['seq']}"
    if event["kind"] == "message":
        return "subagent" if event["agent_id"] and event["role"] == "assistant" else str(event["role"])
    return "end" if event["kind"] == "result" else str(event["kind"])
