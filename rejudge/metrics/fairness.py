"""Judges and cases that cannot be fair to a baseline, because they turn on a tool that it does not have."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from rejudge.judges.definition import ReadyJudge
from rejudge.schemas.suite import Judge
from rejudge.schemas.tables import INT, table_of
from rejudge.store.database import Database

_SKILL = "Skill"
_NEEDS_SERVER = "its task needs an MCP server that the baseline lacks"
_SERVER = re.compile(r"mcp__([A-Za-z0-9-]+(?:_[A-Za-z0-9-]+)*)")
_SKILL_IN_CODE = re.compile(r"""\bskill_uses\b|["']Skill["']""")
_CALLS = """SELECT arm, case_id, tool, split_part(tool, '__', 2) AS server, is_error IS false AS worked
    FROM raw.tool_calls JOIN reported USING (reading_id) WHERE tool ^@ 'mcp__'"""


class Excluded(NamedTuple):
    scope: str
    """judge or case."""
    name: str
    reason: str


def keep_fair(db: Database, judges: Sequence[ReadyJudge], baseline: str) -> list[Excluded]:
    """The table `fair`: the part of `counted` that Δ is made of. Gives what was left out of it."""
    base = _Baseline(db, baseline)
    unfair: dict[int, Excluded] = {}
    cases = dict.fromkeys(base.tagged_cases())
    for judge in judges:
        if judge.spec.arm == "both":
            continue
        for excluded in _faults(judge, base):
            if excluded.scope == "judge":
                unfair[judge.slot] = excluded
            else:
                cases[excluded.name] = None
    db.load("unfair_judges", table_of(slot=INT).from_tuples([(slot,) for slot in unfair]))
    db.load_keys("unfair_cases", cases)
    db.keep("fair", "FROM counted WHERE slot NOT IN (FROM unfair_judges) AND case_id NOT IN (FROM unfair_cases)")
    slots, case_ids = db.rows("SELECT list(DISTINCT slot), list(DISTINCT case_id) FROM counted")[0]
    ran = set(case_ids or ())
    listed = [one for slot, one in unfair.items() if slot in (slots or ())]
    return list(dict.fromkeys([*(Excluded("case", id, _NEEDS_SERVER) for id in sorted(cases) if id in ran), *listed]))


class _Baseline(Struct, dict=True):
    """What the baseline had: as its traces declare, else as far as its calls show."""

    db: Database
    arm: str

    def lacks(self, need: str) -> bool:
        if need == _SKILL:
            return self._lacks_skills
        return not any(server.startswith(need) for server in self._servers)

    def always_alike(self, judge: ReadyJudge) -> bool:
        values = "SELECT count(DISTINCT value) FROM counted WHERE slot = $slot AND arm = $arm AND outcome = 'completed'"
        return bool(self.db.rows(values, slot=judge.slot, arm=self.arm)[0][0] <= 1)

    def others_used(self, case_id: str, server: str, but: str) -> bool:
        return any(call[:2] == (case_id, server) and call[2] != but for call in self._others_calls)

    def tagged_cases(self) -> list[str]:
        """Cases that their author tagged `mcp`, and in which another arm did use a server that the baseline lacks."""
        tagged = {id for (id,) in self.db.rows(_TAGGED)}
        if not tagged:
            return []
        used = [case_id for case_id, server, _ in self._others_calls if self.lacks(server)]
        used += (case_id for (case_id,) in self.db.rows(_MOCKED, arm=self.arm))
        return [case_id for case_id in used if case_id in tagged]

    @cached_property
    def _others_calls(self) -> list[tuple[str, str, str]]:
        query = f"SELECT DISTINCT case_id, server, tool FROM ({_CALLS}) WHERE arm <> $arm AND worked ORDER BY ALL"
        return self.db.rows(query, arm=self.arm)

    @cached_property
    def _servers(self) -> set[str]:
        query = f"""SELECT server FROM ({_CALLS}) WHERE arm = $arm AND worked
            UNION SELECT unnest(mcp_servers) FROM raw.readings r JOIN reported p USING (reading_id)
            WHERE p.arm = $arm"""
        return {server for (server,) in self.db.rows(query, arm=self.arm)}

    @cached_property
    def _lacks_skills(self) -> bool:
        """Whether another arm was offered, or used, a skill that the baseline was not and did not."""
        rows = self.db.rows(
            """SELECT skill, bool_or(arm = $arm) FROM (
                SELECT arm, skill FROM raw.skill_uses JOIN reported USING (reading_id) WHERE ok
                UNION SELECT p.arm, unnest(skills) FROM raw.readings r JOIN reported p USING (reading_id))
            GROUP BY skill""",
            arm=self.arm,
        )
        return not rows or not all(had for _, had in rows)


_TAGGED = """SELECT case_id FROM suite_cases WHERE current AND json_contains(annotations -> 'tags', '"mcp"')"""
# A plugin's result counts the calls to its mocks, which is all that is left of them once the traces are gone.
_MOCKED = """SELECT case_id FROM suite_members SEMI JOIN reported USING (run_id)
    WHERE try_cast(record ->> '$.mocks.calls.total' AS BIGINT) > 0 GROUP BY case_id HAVING NOT bool_or(arm = $arm)"""


def _faults(judge: ReadyJudge, base: _Baseline) -> Iterator[Excluded]:
    spec = judge.spec
    called = tools_counted(spec)
    needs = [*filter(None, map(_need, called)), *_needs_of_code(spec)]
    lacked = next((need for need in needs if base.lacks(need)), None)
    # Code may name a tool as one of several ways to pass. Then the baseline's verdicts vary.
    if lacked and (called or base.always_alike(judge)):
        what = "a skill" if lacked == _SKILL else f"the MCP server {lacked}"
        yield Excluded("judge", spec.name, f"it turns on {what}, which the baseline lacks")
        if lacked != _SKILL and called:
            forbids = spec.arguments.get("max") == 0 and not spec.arguments.get("input_match")
            for case_id in spec.cases or ():
                # To forbid a tool outright says nothing of the task, unless it was done with that server's others.
                if not forbids or base.others_used(case_id, lacked, but=called[0]):
                    yield Excluded("case", case_id, _NEEDS_SERVER)
    elif spec.arm == "with-only" and "mock_calls" in (spec.arguments.get("target"), spec.arguments.get("focus")):
        yield Excluded("judge", spec.name, "it reads the calls to an MCP server, which the baseline lacks")
        yield from (Excluded("case", case_id, _NEEDS_SERVER) for case_id in spec.cases or ())
    elif spec.arm == "with-only":
        yield Excluded("judge", spec.name, "it is with-only")


def tools_counted(spec: Judge) -> list[str]:
    """The tools whose calls a judge of tool use counts."""
    if (spec.builtin_name or spec.function) not in ("tool_used", "tool_order"):
        return []
    calls = (spec.arguments.get(name) for name in ("tool", "before", "after"))
    return [str(call["tool"] if isinstance(call, dict) else call) for call in calls if call]


def _need(tool: str) -> str | None:
    return _SKILL if tool == _SKILL else tool.split("__")[1] if tool.startswith("mcp__") else None


def _needs_of_code(spec: Judge) -> list[str]:
    code = " ".join(map(str, (spec.sql, spec.check, *(spec.arguments.values() if spec.sql else ()))))
    return [*_SERVER.findall(code), *[_SKILL] * bool(_SKILL_IN_CODE.search(code))]
