"""A session as rows of the projections."""

import re
from typing import Any

from rejudge.ingest.access import file_accesses, preloaded_paths
from rejudge.ingest.checkouts import project_name
from rejudge.ingest.content import as_json
from rejudge.ingest.prices import estimated_cost
from rejudge.ingest.records import Damage
from rejudge.ingest.session import Call, Session
from rejudge.schemas.common_tools import common_name

_SKILL_FILE = re.compile(r"(?:^|/)\.(?:codex|agents)/skills/(?:[^/]+/)*([^/]+)/SKILL\.md$")
"""Codex has no tool for skills: it uses one by reading its file."""


def summary(s: Session, damage: Damage) -> tuple[Any, ...]:
    labels = (s.session_id, s.case_id, s.arm, s.trial, s.model)
    place = (s.cwd, s.project or project_name(s.cwd, s.branch), s.branch, s.mcp_servers, s.skills)
    ending = (s.dry_run, s.records_tools, s.failure_code, s.stop_reason)
    unpriced = s.cost_usd is None
    estimate = estimated_cost(s.model, s.tokens, s.started_at, s.replies, s.thought_tokens) if unpriced else None
    usage = (s.started_at, s.duration_ms, s.turns, *s.tokens, s.cost_usd, estimate)
    counts = (s.last_seq, s.unknown_records, damage.lines)
    return *labels, *place, *ending, *usage, s.scores or None, *counts, damage.first, s.final_text


def add_event_rows(tables: dict[str, list[tuple[Any, ...]]], key: str, session: Session) -> None:
    # Row by row, since the tables are written out and emptied while a large trace's events come back from the disk.
    tables["messages"] += ((key, *message) for message in session.messages)
    tables["model_calls"] += ((key, r.seq, r.agent_id, r.message_id, r.model, *r.tokens) for r in session.replies)
    tables["skill_uses"] += [(key, *use, True) for use in session.skill_uses]
    for c in session.calls:
        common = common_name(c.tool, c.input)
        input = "{}" if c.input is None else as_json(c.input)
        call = (key, c.seq, c.agent_id, c.timestamp, c.message_id, c.call_id, c.tool, common, input)
        tables["tool_calls"].append((*call, c.output, c.is_error, c.denied, c.result_seq, c.result_timestamp))
        if common == "Skill" and (skill := _skill_called(c)):
            tables["skill_uses"].append((key, c.seq, c.agent_id, skill, "tool", c.is_error is False))
    for c, path, op, ok in file_accesses(session.calls, session.cwd, session.worktrees) if session.calls else ():
        tables["file_access"].append((key, c.seq, c.agent_id, path, op, c.tool, ok))
        if op == "read" and path.endswith("SKILL.md") and (match := _SKILL_FILE.search(path)):
            tables["skill_uses"].append((key, c.seq, c.agent_id, match[1], "read", ok))
    tables["file_access"] += [(key, *preload, "preload", None, True) for preload in preloaded_paths(session)]


def _skill_called(call: Call) -> str | None:
    given = call.input if isinstance(call.input, dict) else {}
    name = given.get("skill") or given.get("command") or given.get("name")
    return name.removeprefix("/").partition(" ")[0] if isinstance(name, str) else None
