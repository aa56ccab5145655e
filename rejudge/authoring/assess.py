"""Sorting a project's skills by how much a suite would tell about them."""

import re
from dataclasses import dataclass
from typing import Any

from rejudge.authoring.advisor import TEXT, Advisor, many, one_of, prompt, quoted, record
from rejudge.authoring.existing import configs_in
from rejudge.authoring.grounds import Grounds
from rejudge.authoring.pages import Page, shortened
from rejudge.authoring.skills import Skill, Skills
from rejudge.errors import RejudgeError
from rejudge.suites.repository import Repository
from rejudge.wording import count, some
from rejudge.yaml_file import as_json

VERDICTS = ("RECOMMENDED", "OPTIONAL", "SKIP", "EXISTS")
_PER_QUESTION = 40
_JUDGEMENT = re.compile(
    r"(?i)\b(review|analy[sz]|diagnos|debug|assess|evaluat|audit|triag|investigat|summari[sz]|design|plan|draft|writ|"
    r"rewrit|refactor|classif|decid|research|explain)(?:e|es|s|ed|ing|ning|is|ion|y|ies)?\b"
)
_REPLY = record(skills=many(record(path=TEXT, verdict=one_of(*VERDICTS[:3]), reason=TEXT)))


@dataclass(frozen=True)
class Assessment:
    skills: list[dict[str, Any]]
    """Each one's verdict, reason and profile."""
    warnings: list[str]


def assess(repository: Repository, advisor: Advisor) -> Assessment:
    skills = Skills(repository)
    if not skills.all:
        raise RejudgeError(f"There is no SKILL.md under {repository.root}. Run this in your project's root.")
    suites = _suites(repository)
    rows = {skill.page.path: _profile(skill, skills, suites) for skill in skills.all}
    open_ones = [skill for skill in skills.all if rows[skill.page.path]["verdict"] != "EXISTS"]
    materials = [
        quoted(
            Page(one.page.path, f"{as_json(rows[one.page.path])}\n{shortened(one.page.body, 1500)}") for one in group
        )
        for group in (open_ones[start : start + _PER_QUESTION] for start in range(0, len(open_ones), _PER_QUESTION))
    ]
    replies = advisor.ask_all([advisor.question(prompt("assess"), material, _REPLY) for material in materials])
    for material, reply in zip(materials, replies, strict=True):
        for one in Grounds(repository, material).kept(reply["skills"] if reply else ()):
            if one["path"] in rows and not rows[one["path"]]["has_existing_eval"]:
                rows[one["path"]] |= one | {"judged_by": advisor.model}
    ranked = sorted(rows.values(), key=lambda row: (VERDICTS.index(row["verdict"]), row["name"]))
    by_rule = [f"No model was asked ({advisor.absent}), so the skills are sorted by rules of thumb."]
    return Assessment(ranked, by_rule if advisor.absent else advisor.failures)


def _suites(repository: Repository) -> dict[str, str]:
    """By the name of the skill that each tests, in any dialect."""
    found = {}
    for path in repository.ending_in("cases.json", "evals.json"):
        *folders, _ = (repository.root.name, *path.split("/"))
        if "evals" in folders[-2:] and len(folders) > 1:
            found[folders[-2] if folders[-1] == "evals" else folders[-1]] = path
    for path in repository.ending_in(".md", "case.yaml"):
        if re.search(r"(^|/)evals/.*(/graders/[^/]+|/case\.yaml)$", path):
            text = Page.read(repository.root, path).text
            found |= dict.fromkeys(re.findall(r"[\w-]+", text) if "Skill" in text else (), path)
    for config in configs_in(repository):
        found |= dict.fromkeys([*config.skills, re.split(r"[:.]", str(config.get("name")))[-1]], config.file.name)
    return found


def _profile(skill: Skill, skills: Skills, suites: dict[str, str]) -> dict[str, Any]:
    suite = suites.get(skill.name) or suites.get(skill.dir_name)
    verdict, reason = ("EXISTS", f"tested by {suite}") if suite else _by_rule(skill, skills)
    return {
        "verdict": verdict,
        "name": skill.name,
        "reason": reason,
        "judged_by": "rule",
        "path": skill.page.path,
        "description": skill.description,
        "allowed_tools": skill.allowed_tools and list(dict.fromkeys(one.split("(")[0] for one in skill.allowed_tools)),
        "produces_files": skill.may_use("Write", "Edit", "NotebookEdit"),
        "uses_bash": skill.may_use("Bash"),
        "uses_agents": skill.may_use("Agent", "Task"),
        "uses_orchestration": skill.may_use("Skill"),
        "script_count": len(skill.scripts),
        "has_existing_eval": bool(suite),
    }


def _by_rule(skill: Skill, skills: Skills) -> tuple[str, str]:
    words = len(skill.page.body.split())
    if subs := skills.called_by(skill):
        return "RECOMMENDED", f"it calls other skills: {some(sub.name for sub in subs)}"
    if asks := _JUDGEMENT.search(f"{skill.name} {skill.description}"):
        return "RECOMMENDED", f"its work takes judgement ('{asks[0].lower()}')"
    if words < 120 and (skill.scripts or any(section.examples for section in skill.page.sections) or words < 40):
        return "SKIP", f"a thin wrapper: {count(words, 'word')}, {count(len(skill.scripts), 'script')}"
    return "OPTIONAL", f"{count(words, 'word')} of instructions, with no sign of open-ended work"
