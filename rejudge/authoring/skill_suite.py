"""Skill mode: a suite that calls one skill, and judges what its whole chain does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rejudge.authoring import draft
from rejudge.authoring.advisor import TEXT, Advisor, many, one_of, prompt, quoted, record
from rejudge.authoring.draft import Draft, Home, Judge
from rejudge.authoring.grounds import Grounds
from rejudge.authoring.pages import Page
from rejudge.authoring.skill_facts import REQUEST, SkillFacts, checklist
from rejudge.authoring.skills import INTERPRETERS
from rejudge.wording import count, some
from rejudge.yaml_file import as_json

FILES = "files"
"""The folder of a case that holds the files which its arguments name."""
_MOST_CRITERIA = 12
_CALLED = "'should_trigger' not in annotations"
_WORK = "The request: {{ inputs }}\nWhat the agent said: {{ conversation }}\n"
_FILES = "The files that it made: {{ outputs if outputs.files else 'none' }}\n"
_REPLY = record(
    purpose=TEXT,
    mode=one_of("case", "batch"),
    inputs=many(record(field=TEXT, meaning=TEXT, external_system=TEXT)),
    outputs=many(record(path=TEXT, holds=TEXT)),
    criteria=many(TEXT),
    judges=draft.QUESTIONS,
)
_WROTE = """\
files = {path: text for path, text in outputs["files"].items() if text and not path.startswith("_modified/")}
return bool(files), f"it wrote {sorted(files)[:10]}" if files else "it wrote nothing in the output folders"
"""
_PARSES = """\
import json, yaml
for path, text in outputs["files"].items():
    try:
        if path.endswith((".json", ".yaml", ".yml")):
            json.loads(text) if path.endswith(".json") else list(yaml.safe_load_all(text))
    except (TypeError, ValueError, yaml.YAMLError) as error:
        return False, f"{path}: {error}"
return True, "each JSON and YAML file parses"
"""
_USED = """\
SELECT run_id, CASE WHEN NOT records_tools THEN 'missing' END AS status,
  {value} AS value,
  'skills used: ' || coalesce(nullif(array_to_string(used, ', '), ''), 'none') AS reason
FROM runs JOIN cases USING (case_id) JOIN (
  SELECT run_id, list_distinct(list(split_part(skill, ':', -1))) AS used
  FROM runs LEFT JOIN (FROM skill_uses WHERE ok) USING (run_id) GROUP BY run_id
) USING (run_id)
"""
_DENIED = """\
SELECT run_id, count(tool) = 0 AS value, 'denied: ' || string_agg(DISTINCT tool, ', ' ORDER BY tool) AS reason
FROM runs LEFT JOIN (FROM tool_calls WHERE denied) USING (run_id) GROUP BY run_id
"""
_SCALE = """\
Score how well the agent's work serves the request, by these criteria. Leave out any that the request cannot call for.
{% for criterion in arguments.criteria %}
- {{ criterion }}
{%- endfor %}

5: it meets every criterion. 4: it has small lapses that need no rework. 3: it is usable after some rework.
2: it misses the point of a criterion. 1: it does not do what was asked.

"""


@dataclass
class SkillMode:
    facts: SkillFacts
    home: Home
    would_add = "criteria and judges that are particular to this skill, and what each field and output means"

    def __post_init__(self) -> None:
        self.subject: dict[str, Any] = {"skill": self.facts.skill.name}
        self.main_source: str | None = self.facts.skill.page.path
        written = {self.home.from_root(file) for file in (self.home.config, self.home.memo)}
        self.sources = [path for path in self.facts.chain.files if path not in written]

    def draft(self, advisor: Advisor) -> Draft:
        facts, skill = self.facts, self.facts.skill
        advice, invented = self._advice(advisor)
        mode = advice.get("mode") or ("batch" if facts.is_batch else "case")
        externals = facts.externals | advice.get("externals", {})
        criteria = advice.get("criteria") or [skill.purpose, *checklist(skill.page)][:_MOST_CRITERIA]
        judges = draft.distinct(self._judges(mode, criteria, advice.get("judges", [])))
        purpose = advice.get("purpose") or skill.purpose
        blocks = {
            "name": skill.name,
            "description": purpose,
            "execution": {"mode": mode, "skill": skill.name, "arguments": self._arguments(mode)},
            "runner": {"type": "claude-code", **self._installed()},
            "models": draft.models() | ({"hook": "haiku"} if facts.asks_user else {}),
            "permissions": {"allow": self._allowed()},
            "dataset": self._dataset(advice.get("meanings", {}), externals, mode),
            "inputs": {"tools": tools} if (tools := list(self._intercepted())) else None,
            "outputs": self._outputs(mode),
            "judges": judges,
            "thresholds": draft.thresholds(
                judges, ("nothing_denied", "used_sub_skills", "expected_mentions", "within_budget")
            ),
        }
        flow = [f"{name} calls {', '.join(called)}." for name, called in facts.chain.calls.items()]
        scripts = [path for one in facts.chain.skills for path in one.scripts]
        return Draft(
            blocks,
            comments={
                "permissions": "What the skills declare or their scripts need. `nothing_denied` shows the rest.",
                "inputs": "Tool calls that are answered or refused. Remove an MCP tool here once it has a mock.",
                "judges": "Mechanical judges first; those of weight 0 only inform. Those with a prompt ask a model.",
                "thresholds": "Starting values. Set your own after a first run.",
            },
            front={
                "execution_mode": mode,
                "headless": not facts.asks_user,
                "dry_run": "--dry-run" in skill.page.text,
                "writes_files": bool(facts.outputs),
                "sample": facts.sample and self.home.from_root(facts.sample.folder),
            },
            findings={
                "Purpose": [purpose],
                "Inputs": [f"Called as `/{skill.name} {self._arguments(mode)}`.", *self._needs(externals)],
                "Outputs": [f"`{path}`: {words}" for path, words in facts.written.items()] or ["Its answer alone."],
                "Flow": [*flow, *facts.chain.notes, *(f"Script: `{path}`" for path in scripts[:20])],
                "Quality criteria": criteria,
            },
            summary={
                "skill": f"{skill.name} ({skill.page.path}), {mode} mode, {count(len(scripts), 'script')}",
                "calls": some((one.name for one in facts.chain.skills[1:]), 8),
                "inputs": ", ".join(
                    name + f" [{externals.get(name)}]" * (name in externals) for name in facts.arguments
                ),
                "outputs": some(facts.outputs, 5) or "its answer",
                "allows": ", ".join(self._allowed()),
                "sample": self.home.from_root(facts.sample.folder) if facts.sample else "",
            },
            warnings=[*facts.chain.notes, *(f"{path} calls a service." for path in facts.calls_services)],
            advised=bool(advice),
            invented=invented,
        )

    def _advice(self, advisor: Advisor) -> tuple[dict[str, Any], list[str]]:
        facts = self.facts
        seen = {"input fields": list(facts.arguments), "paths written": list(facts.written), "calls": facts.chain.calls}
        material = f"Code observed: {as_json(seen)}\n\n{quoted([*facts.pages, *self._sample_pages()])}"
        if not (reply := advisor.ask(prompt("skill"), material, _REPLY)):
            return {}, []
        grounds = Grounds(facts.skill.repository, material)
        inputs = [one for one in grounds.kept(reply["inputs"]) if one["field"] in facts.arguments]
        systems = {one["field"]: one["external_system"].strip() for one in inputs}
        named = [one for one in grounds.kept(reply["outputs"]) if one["path"] in facts.text]
        facts.add_written({one["path"]: one["holds"] for one in named})
        advice = {
            "purpose": reply["purpose"] if grounds.holds(reply["purpose"]) else "",
            "mode": reply["mode"],
            "meanings": {one["field"]: one["meaning"] for one in inputs},
            "externals": {name: one for name, one in systems.items() if one and one.lower() in facts.text.lower()},
            "criteria": grounds.kept(reply["criteria"])[:_MOST_CRITERIA],
            "judges": grounds.kept(reply["judges"])[: draft.MOST_QUESTIONS],
        }
        return advice, grounds.invented

    def _sample_pages(self) -> Iterator[Page]:
        """Of a hidden or ignored file, which is where secrets are kept, only the name."""
        if sample := self.facts.sample:
            folder = f"{self.home.from_root(sample.folder)}/"
            tracked = self.facts.skill.repository.under(folder)
            for page in sample.pages:
                is_shown = folder + page.path in tracked and "/." not in f"/{page.path}" and "\0" not in page.text
                yield Page(f"(sample case) {page.path}", page.text if is_shown else "")

    def _arguments(self, mode: str) -> str:
        if mode == "batch":
            flag = re.search(r"--(input|batch|file)(-file)?\b", self.facts.skill.page.text)
            return f"{flag[0]} batch.yaml" if flag else "batch.yaml"
        return " ".join(f"{{{name}{'?' * (not needed)}}}" for name, needed in self.facts.arguments.items())

    def _installed(self) -> dict[str, list[str]]:
        elsewhere = [skill for skill in self.facts.chain.skills if not skill.folder.startswith(".claude/skills/")]
        found = {
            "plugin_dirs": [skill.plugin_dir for skill in elsewhere if skill.plugin_dir],
            "skill_dirs": [str(Path(skill.folder)) for skill in elsewhere if not skill.plugin_dir],
        }
        return {key: list(dict.fromkeys(folders)) for key, folders in found.items() if folders}

    def _allowed(self) -> list[str]:
        """A command that a skill merely shows is not granted: it could push, deploy or delete."""
        rules = ["Read", "Glob", "Grep", "Skill"]
        for skill in self.facts.chain.skills:
            runs = [f"Bash({INTERPRETERS[Path(path).suffix]} *)" for path in skill.scripts]
            rules += ["Write", "Edit", *runs] if skill.allowed_tools is None else skill.allowed_tools
        rules += ["Write"] * bool(self.facts.written)
        return [rule for rule in dict.fromkeys(rules) if rule != "Skill" or self._needs_skill_tool()]

    def _needs_skill_tool(self) -> bool:
        """It is needed for a sub-skill, and for a request that should fire the skill without naming it."""
        skill = self.facts.skill
        return len(self.facts.chain.skills) > 1 or "Skill" in (skill.allowed_tools or ()) or skill.fires_by_itself

    def _needs(self, externals: dict[str, str]) -> Iterator[str]:
        yield from (f"`{name}` must exist in {system}." for name, system in externals.items())
        yield from (f"It reads `{path}` from the working directory." for path in self.facts.companions)
        yield from (f"It uses the MCP tool `{tool}`: give the suite a mock of it." for tool in self.facts.mcp_tools)
        yield from (f"`{path}` calls a service." for path in self.facts.calls_services)

    def _dataset(self, meanings: dict[str, str], externals: dict[str, str], mode: str) -> dict[str, Any]:
        facts, sample = self.facts, self.facts.sample
        marks = {name: f"[EXTERNAL: {system}]" for name, system in externals.items()}
        if sample and sample.is_case:
            path, files = self.home.from_root(sample.folder.parent), facts.companions
            lines = [f"Each case is like {sample.folder.name}:", *sample.described(marks)]
        else:
            path, files = self.home.dataset, [FILES, *facts.companions]
            lines = ["- input.yaml"]
            for name, needed in facts.arguments.items():
                usual = (facts.hint or "What the user asks of the skill") if name == REQUEST else "An argument"
                lines.append(
                    f"  - {name}{' (optional)' * (not needed)}: {meanings.get(name, usual)} {marks.get(name, '')}"
                )
            lines += [f"- {FILES}/ (optional): what the request refers to", "- annotations.yaml"]
            lines += [
                "  - expected_outcome (optional): what a good result is",
                "  - expected_mentions (optional): a list",
            ]
            lines += [f"- {name}: the skill reads it" for name in facts.companions]
            lines += (
                [f"The project has an example, {self.home.from_root(sample.folder)}:", *sample.described({})]
                if sample
                else []
            )
        if mode == "case" and facts.skill.fires_by_itself:
            lines.append("A trigger case has only raw_prompt in input.yaml, and should_trigger in annotations.yaml.")
        schema = "".join(f"{line.rstrip()}\n" for line in lines)
        return {"path": path, "schema": schema, **({"workspace": {"files": files}} if files else {})}

    def _intercepted(self) -> Iterator[dict[str, str]]:
        if self.facts.asks_user:
            yield {"match": "AskUserQuestion", "prompt": "Answer as the case's user would. If in doubt, go ahead."}
        if self.facts.mcp_tools:
            yield {"match": ", ".join(self.facts.mcp_tools), "prompt": "Refuse: a test must not reach a real service."}

    def _outputs(self, mode: str) -> list[dict[str, str]]:
        written, shared = self.facts.written, {"batch_pattern": "*"} if mode == "batch" else {}
        return [
            {"path": place, "schema": "".join(f"{path}: {written[path]}\n" for path in paths[:8]), **shared}
            for place, paths in self.facts.outputs.items()
        ]

    def _judges(self, mode: str, criteria: list[str], questions: list[dict[str, str]]) -> Iterator[Judge]:
        facts, name = self.facts, self.facts.skill.name
        has_triggers = mode == "case" and facts.skill.fires_by_itself
        called = {"if": _CALLED} if has_triggers else {}
        work = _WORK + _FILES * bool(facts.written or facts.skill.may_use("Write", "Edit"))
        if has_triggers:
            fired = _USED.format(value="list_has_any(used, $names) = (annotations ->> 'should_trigger')::BOOLEAN")
            only = {"if": "'should_trigger' in annotations", "arm": "with-only"}
            yield {"name": "triggers", **only, "arguments": {"names": facts.skill.names}, "sql": fired}
        if facts.outputs:
            yield {"name": "wrote_outputs", **called, "check": _WROTE}
        if any(path.endswith((".json", ".yaml", ".yml")) for path in facts.written):
            yield {"name": "outputs_parse", **called, "check": _PARSES}
        if not facts.outputs:
            yield {"name": "answered", **called, "check": 'return bool(outputs["conversation"].strip())\n'}
        direct = facts.chain.calls.get(name, ())
        if subs := [alias for one in facts.chain.skills if one.name in direct for alias in one.names]:
            used = {"arguments": {"skills": subs}, "sql": _USED.format(value="list_has_any(used, $skills)")}
            yield {"name": "used_sub_skills", **called, "arm": "with-only", "weight": 0, **used}
        yield draft.MENTIONS
        yield {"name": "nothing_denied", **called, "weight": 0, "sql": _DENIED}
        yield {"name": "within_budget", "builtin": "cost_budget", "weight": 0, "arguments": {"max_cost_usd": 2}}
        outcome = "A good result: {{ annotations.expected_outcome | default('(not stated)') }}\n"
        scale = {"score_range": [1, 5], "arguments": {"criteria": criteria}, "prompt": _SCALE + outcome + work}
        yield {"name": "quality", **called, "feedback_type": "int", **scale}
        yield from (draft.asked(one["name"], one["question"], work, called.get("if")) for one in questions)
