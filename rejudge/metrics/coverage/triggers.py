"""Skill triggering: whether each skill fired on the cases that call for it, and on no others."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from rejudge.errors import JudgeError
from rejudge.judges.conditions import annotations_from, unless_applies
from rejudge.metrics.draws import rates
from rejudge.schemas.suite import Judge
from rejudge.schemas.tables import BOOL, FLOAT, INT, TEXT, table_of
from rejudge.store.database import Database
from rejudge.suites.plugin_eval.patterns import compiled

ANY = "(any skill)"
_CLAIMS = table_of(id=TEXT, skill=TEXT, wanted=BOOL, names=pa.list_(TEXT))
_OUTCOMES = ("fired", "missed", "misfired", "quiet")
_TRIGGERS = table_of(
    skill=TEXT,
    **dict.fromkeys(_OUTCOMES, INT),
    **{f"{rate}{end}": FLOAT for rate in ("precision", "recall") for end in ("", "_low", "_high")},
    missed_cases=pa.list_(TEXT),
    misfired_cases=pa.list_(TEXT),
    reason=TEXT,
)

_Claim = tuple[tuple[str, ...], bool]
"""Whether one of these skills should fire. With no names, it is about any skill."""


def keep_claims(db: Database, judges: Collection[Judge]) -> None:
    """`cov_claims`: for each version of each case, the skills that should and should not fire."""
    own_skills = [name for (name,) in db.rows("SELECT DISTINCT skill FROM cov_files WHERE kind = 'skill' AND listed")]
    called = [name for (name,) in db.rows("SELECT DISTINCT called FROM cov_skill_uses")]
    about_skills = [(judge, claim) for judge in judges for claim in _of_judge(judge, [*called, *own_skills])]
    claims: dict[str, list[_Claim]] = {}
    cases = (
        "SELECT id, case_id, annotations, annotations_yaml FROM cov_cases WHERE $all OR annotations SIMILAR TO $keys"
    )
    for id, case_id, *key in db.rows(cases, all=bool(about_skills), keys=".*(should_trigger|expected_skill).*"):
        annotations = annotations_from(*key)
        judged = [claim for judge, claim in about_skills if _applies(judge, case_id, annotations)]
        claims[id] = [*_of_annotations(annotations), *judged]
    named = {names for own in claims.values() for names, _ in own if names}
    if not named and len(own_skills) == 1:
        named = {tuple(own_skills)}
    rows = [
        (id, " or ".join(names) or ANY, wanted, names)
        for id, own in claims.items()
        for names, wanted in _spelt_out(own, named).items()
    ]
    db.load("cov_claims", _CLAIMS.from_tuples(rows))


def _spelt_out(claims: list[_Claim], named: set[tuple[str, ...]]) -> dict[tuple[str, ...], bool]:
    """That no skill should fire is a negative case for each. What a case says of a skill by name comes first."""
    general = {
        names: wanted
        for stated, wanted in claims
        if not stated
        for names in (named if named and (not wanted or len(named) == 1) else [()])
    }
    return general | {names: wanted for names, wanted in claims if names}


def _of_annotations(annotations: dict[Any, Any]) -> Iterator[_Claim]:
    """`expected_skills` alone is the whole list, so any other skill should stay quiet."""
    keys = [key for key in ("expected_skill", "expected_skills") if key in annotations]
    listed = [
        one for key in keys for one in (annotations[key] if isinstance(annotations[key], list) else [annotations[key]])
    ]
    names: list[tuple[str, ...]] = [(_bare(name),) for name in listed if isinstance(name, str) and name]
    should = annotations.get("should_trigger")
    if isinstance(should, bool):
        yield from ((one, should) for one in names or [()])
    elif keys:
        yield from ((one, True) for one in names)
        yield (), False


def _of_judge(judge: Judge, known: list[str]) -> Iterator[_Claim]:
    given = judge.arguments
    if "tool_used" not in (judge.builtin_name, judge.function) or given.get("tool") != "Skill":
        return
    if given.get("min") == 0 and given.get("max") != 0:
        return
    pattern = given.get("input_match")
    if (names := _skills_meant(pattern, known) if pattern else ()) or not pattern:
        yield names, given.get("max") != 0


def _skills_meant(pattern: str, known: list[str]) -> tuple[str, ...]:
    """A grader names its skill by a regex over the call's input: a known skill, else one that it spells out.

    A regex that no name alone can meet is about a call's arguments, and says nothing of triggering.
    """
    plugins = ["", *re.findall(r"[\w-]+:", pattern)]
    for candidates in (known, re.findall(r"[\w-]+", pattern)):
        inputs = {name: [f'{{"skill":{json.dumps(plugin + name)}}}' for plugin in plugins] for name in candidates}
        with suppress(JudgeError):
            if names := {_bare(name) for name in candidates if any(map(compiled(pattern).find, inputs[name]))}:
                return tuple(sorted(names))
    return ()


def _applies(judge: Judge, case_id: str, annotations: dict[Any, Any]) -> bool:
    if judge.cases is not None:
        return case_id in judge.cases
    return not judge.condition or unless_applies(judge.condition, annotations=annotations) is None


def _bare(name: str) -> str:
    return name.rpartition(":")[2].lstrip("/")


def triggers(db: Database) -> pa.Table:
    """A run in which the user called the skill by name says nothing of its triggering."""
    db.keep(
        "cov_trials",
        """SELECT c.skill AS key, r.case_id, wanted, coalesce(bool_or(u.chosen), false) AS fired
        FROM cov_chosen r JOIN cov_claims c USING (id)
        LEFT JOIN cov_skill_uses u ON u.run_id = r.run_id AND (names = [] OR u.skill IN names OR bare IN names)
        WHERE judged GROUP BY r.run_id, c.skill, r.case_id, wanted HAVING bool_and(u.chosen) IS NOT false""",
    )
    recall = rates(db, "SELECT key, case_id, fired::INT AS x FROM cov_trials WHERE wanted")
    # Which runs fire is itself chance, so precision's draws are not grouped by case.
    precision = rates(db, "SELECT key, '' AS case_id, wanted::INT AS x FROM cov_trials WHERE fired")
    rows = db.dicts(
        """SELECT key AS skill, count(*) FILTER (wanted AND t.fired) AS fired,
            count(*) FILTER (wanted AND NOT t.fired) AS missed, count(*) FILTER (NOT wanted AND t.fired) AS misfired,
            count(*) FILTER (NOT wanted AND NOT t.fired) AS quiet,
            coalesce(list_sort(list(DISTINCT case_id) FILTER (wanted AND NOT t.fired)), []) AS missed_cases,
            coalesce(list_sort(list(DISTINCT case_id) FILTER (NOT wanted AND t.fired)), []) AS misfired_cases
        FROM (SELECT DISTINCT skill AS key FROM cov_claims JOIN cov_cases USING (id) WHERE current)
        FULL JOIN cov_trials t USING (key) GROUP BY key ORDER BY key"""
    )
    for row in rows:
        row["reason"] = _why_absent(*(row[outcome] for outcome in _OUTCOMES))
        for rate, found in (("recall", recall), ("precision", {} if row["reason"] else precision)):
            if interval := found.get(row["skill"]):
                row |= {rate: interval.mean, f"{rate}_low": interval.low, f"{rate}_high": interval.high}
    return _TRIGGERS.from_dicts(rows)


def _why_absent(fired: int, missed: int, misfired: int, quiet: int) -> str | None:
    if not fired + missed:
        return "no run of a case where it should fire"
    if not misfired + quiet:
        return "no run of a case where it should not fire"
    return None if fired + misfired else "it never fired"
