"""Rubric mode: a skill's checklist as mechanical rules, a schema for the rest, and starter cases."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rejudge.authoring.advisor import FLAG, TEXT, Advisor, many, prompt, quoted, record
from rejudge.authoring.draft import Draft, Home
from rejudge.authoring.grounds import Grounds
from rejudge.authoring.pages import Page, plain, slug
from rejudge.authoring.rubric_rules import Rule, broken, mechanical, tried
from rejudge.authoring.skill_facts import checklist
from rejudge.authoring.skills import Skill
from rejudge.errors import RejudgeError
from rejudge.suites.rubric import CASES, SCHEMA
from rejudge.wording import count
from rejudge.yaml_file import as_json

KIND = "rubric-eval"
_MOST_RULES = 25
_HAS_TEXT: Rule = {"says": "There is a text to review.", "pattern": r"\S", "min": 1}
_FILLER = r"\b(an?|the|it|its|is|are|be|has|have|of|to|in|on|must|should|shall|that|and|or|with|do|does)\b"
_GOOD, _BAD = r"good|correct|valid|right|after|do|✅|✓", r"bad|incorrect|invalid|wrong|before|don't|poor|❌|✗"
_LABEL = re.compile(rf"(?i)[\s>*_#/-]*(?:({_BAD})|{_GOOD})(?: examples?)?[*_]*(?:\s*[:(—-][*_]*|$|(?<=\W)\s)\s*(.*)")
_SECOND_LABEL = re.compile(rf"(?i)\w\W* \**({_GOOD}|{_BAD})\**:")
_REPLY = record(
    mechanical=many(
        record(
            rule=TEXT,
            pattern=TEXT,
            min={"type": "integer"},
            max={"type": ["integer", "null"]},
            text_that_keeps_it=TEXT,
            text_that_breaks_it=TEXT,
        )
    ),
    semantic=many(record(name=TEXT, rule=TEXT)),
    cases=many(record(id=TEXT, text=TEXT, passes=FLAG, breaks=many(TEXT))),
)
_CHECK = """\
import re
key, text = outputs["annotations"], "\\n".join(map(str, outputs["input"].values()))
if text.startswith("TODO_"):
    return False, "its text is a placeholder: write a real one in cases.json"
counts = {name: (len(re.findall(rule["pattern"], text)), rule) for name, rule in arguments["rules"].items()}
found = [name for name, (n, rule) in counts.items() if not rule.get("min", 0) <= n <= rule.get("max", n)]
said = f"it breaks {', '.join(found) or 'no rule'}"
if "breaks" in key:
    return sorted(found) == sorted(key["breaks"]), f"{said}, and should break {', '.join(key['breaks']) or 'none'}"
return not found or ("has_text" not in found and key["expect"].get("overall_pass") is False), said
"""


@dataclass
class RubricMode:
    skill: Skill
    home: Home
    would_add = "checks for rules in other wordings, and a case for each rule that takes judgement"

    def __post_init__(self) -> None:
        self.subject: dict[str, Any] = {"skill": self.skill.name, "type": KIND}
        self.main_source: str | None = self.skill.page.path
        self.sources = [self.skill.page.path]

    def draft(self, advisor: Advisor) -> Draft:
        page = self.skill.page
        listed = checklist(page)[:_MOST_RULES]
        checks = {text: check for text in listed if (check := mechanical(text))}
        material = f"Code found these rules: {as_json(listed)}\nIt has checks for: {as_json(list(checks))}\n\n"
        grounds = Grounds(self.skill.repository, page.text)
        reply = advisor.ask(prompt("rubric"), material + quoted([page]), _REPLY) or {}
        advice = {key: grounds.kept(reply.get(key, [])) for key in _REPLY["properties"]}
        examples = [{"id": "example", "text": text, "passes": good, "breaks": []} for text, good in _examples(page)]
        examples += advice["cases"]
        checks = tried(advice["mechanical"], [str(one["text"]) for one in examples]) | checks
        rules = {"has_text": _HAS_TEXT} | {name: {"says": text, **checks[text]} for name, text in _named(list(checks))}
        semantic = {slug(one["name"], joiner="_") or "rule": one["rule"] for one in advice["semantic"]}
        semantic = semantic or dict(_named([text for text in listed if text not in checks]))
        if not semantic and not checks:
            raise RejudgeError(
                f"{page.path} lists no rules. Put them under a `## Checklist` heading, or drop --rubric."
            )
        verdicts = {name: {**FLAG, "description": f"True if it keeps this: {text}"} for name, text in semantic.items()}
        overall = {**FLAG, "description": "True only if it keeps every rule of the skill"}
        schema = record(reasons=TEXT, **({"rules": record(**verdicts)} if verdicts else {}), overall_pass=overall)
        cases = list(_cases(examples, rules, semantic))
        unfilled = any(case["text"].startswith("TODO_") for case in cases)
        skill_path = os.path.relpath(self.home.root / page.path, self.home.config.parent)
        return Draft(
            {
                "judges": [{"name": "mechanical_rules", "arguments": {"rules": rules}, "check": _CHECK}],
                "defaults": {"trials": 3},
            },
            comments={
                "judges": "The first layer, which needs no model: each pattern must match from min to max times."
            },
            beside={SCHEMA: schema, CASES: {"skill": skill_path, "cases": cases}},
            findings={
                "Purpose": [self.skill.description],
                "Mechanical rules": [f"`{name}`: {rule['says']}" for name, rule in rules.items()],
                "Rules for the model": [f"`{name}`: {text}" for name, text in semantic.items()],
            },
            summary={
                "skill": f"{self.skill.name} ({page.path})",
                "rules": f"{len(checks)} mechanical, {len(semantic)} for the model",
                "cases": count(len(cases), "starter case"),
            },
            warnings=[f"Replace the TODO_ texts in {CASES} with real ones before you score it."] * unfilled,
            advised=bool(reply),
            invented=grounds.invented,
        )


def _named(rules: list[str]) -> Iterator[tuple[str, str]]:
    taken = {"has_text"}
    for number, text in enumerate(rules, 1):
        name = slug(re.sub(_FILLER, "", text.lower()), 4, "_") or "rule"
        name += f"_{number}" * (name in taken)
        taken.add(name)
        yield name, text


def _examples(page: Page) -> Iterator[tuple[str, bool]]:
    """The texts that the skill itself labels good or bad: after the label, or in the code block below it."""
    for section in page.sections:
        heading = above = _LABEL.fullmatch(section.heading)
        for block in section.blocks:
            is_one = block.kind in ("text", "item") and not _SECOND_LABEL.search(block.text)
            label = _LABEL.fullmatch(block.text) if is_one else None
            if above and (block.kind == "code" or (block.kind == "item" and not label)):
                yield block.text.strip().strip("`"), not above[1]
            elif label and (shown := re.match(r"`([^`]+)`|[\"“]([^\"”]+)|([^`\"]{15,}[^:)])$", plain(label[2]))):
                yield shown[shown.lastindex or 0], not label[1]
                label = None
            above = label or heading


def _cases(found: list[dict[str, Any]], rules: dict[str, Rule], semantic: dict[str, str]) -> Iterator[dict[str, Any]]:
    kinds = set()
    for number, one in enumerate({one["text"]: one for one in found if one["text"].strip()}.values(), 1):
        breaks = [name for name, rule in rules.items() if broken(rule, one["text"])]
        if one["passes"] and breaks:
            continue
        kinds.add(one["passes"])
        named = (slug(name, joiner="_") for name in one["breaks"] if not one["passes"])
        yield {
            "id": f"{number:02}-{'good' if one['passes'] else 'bad'}-{slug(one['id'], 4)}",
            "text": one["text"],
            "expect": {"overall_pass": one["passes"], **{f"rules.{name}": False for name in named if name in semantic}},
            "annotations": {"breaks": breaks},
        }
    for passes in (one for one in (True, False) if one not in kinds):
        text = "TODO_TEXT_THAT_KEEPS_EVERY_RULE" if passes else "TODO_TEXT_THAT_BREAKS_A_RULE"
        yield {"id": "good" if passes else "bad", "text": text, "expect": {"overall_pass": passes}}
