"""The `skill` strategy: calls of the skill, and requests that should or should not fire it."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rejudge.authoring.advisor import FLAG, TEXT, many, prompt, quoted, record
from rejudge.authoring.cases import NewCase
from rejudge.authoring.grounds import Grounds
from rejudge.authoring.job import Job
from rejudge.authoring.pages import Page, plain, slug
from rejudge.authoring.skill_facts import REQUEST, SkillFacts
from rejudge.authoring.skill_suite import FILES
from rejudge.authoring.skills import Skill, Skills
from rejudge.llm import Question
from rejudge.masking import masked
from rejudge.wording import count
from rejudge.yaml_file import as_json

USUAL_CALLS, USUAL_TRIGGERS = 5, 2
_QUOTED = re.compile(r"\"([^\"]{6,120})\"|“([^”]{6,120})”|(?<!\w)'([^']{6,120})'(?!\w)")
_PLACEHOLDER = re.compile(r"[<\[{$|]|\.\.\.|…|\b[XYN]\b")
_USE_WHEN = re.compile(
    r"(?i)\b(?<!not )(?:use|trigger|activate|load)[\w ]{0,24}? (?:when(?:ever)?|for):? (.+?)(?:\. |\.?$)"
)
_WHO_ASKS = re.compile(
    r"(?i)^(?:(?:the|a) )?(?:users?|someone|you)(?: \w+ly)? (?:asks?|wants?|needs?|requests?) (for )?|^asked (for )?"
)
_NOT_FOR = re.compile(r"(?i)\b(?:(?:do not|don't|never) (?:use|trigger|load)|not for)\b")
_SAYING = re.compile(r"(?i)\b(?:say|ask|trigger|request|phrase|mention|use when:)")
_CLAUSE_END = re.compile(r"\. | [-—] |[;:(]|,? (?:or )?when ")
_FREE_TEXT = (REQUEST, "request", "goal", "task", "question", "instructions")
_UNRELATED = (
    "What is the difference between a process and a thread? Two sentences are enough.",
    "How many seconds are there in a week?",
)


@dataclass(frozen=True)
class Wanted:
    calls: int
    fires: int
    quiet: int


class SkillCases:
    def __init__(self, job: Job) -> None:
        self._job, self._skills = job, Skills(job.repository)
        found = job.config.tested(self._skills)
        self._facts = SkillFacts(self._skills.chain(found[0]), None) if found else None
        names = [one.get("source") if isinstance(one, dict) else one for one in job.config.workspace_files]
        self._has_files = FILES in names
        self._companions = [str(one) for one in names if re.fullmatch(r"(?!/|.*\.\.)[\w./-]+\.\w+", str(one))]
        # A hidden file, such as .claude/settings.json or .mcp.json, can make an agent run commands.
        self._to_write = [name for name in self._companions if "/." not in f"/{name}"]

    def wanted(self, more: int | None) -> Wanted:
        intake, config = self._job.intake, self._job.config
        if more is not None:
            return Wanted(more, 0, 0)
        fires, quiet = intake.having("should_trigger", True), intake.having("should_trigger", False)
        # Only a suite that judges triggering gets cases for it: its other judges would fail them.
        triggers = USUAL_TRIGGERS * ("should_trigger" in as_json(config.get("judges")) and self._facts is not None)
        calls = len(intake.cases) - fires - quiet
        return Wanted(max(0, USUAL_CALLS - calls), max(0, triggers - fires), max(0, triggers - quiet))

    def question(self, wanted: Wanted, failures: Sequence[str]) -> Question:
        job = self._job
        case = record(
            title=TEXT,
            input=record(**dict.fromkeys(job.fields, TEXT)),
            **({"material": TEXT, "material_suffix": TEXT} if self._has_files else {}),
            **({"companions": record(**dict.fromkeys(self._to_write, TEXT))} if self._to_write else {}),
            expected_outcome=TEXT,
            expected_mentions=many(TEXT),
        )
        schema = record(cases=many(case), triggers=many(record(title=TEXT, request=TEXT, should_trigger=FLAG)))
        triggers = max(wanted.fires, wanted.quiet)
        material = (
            f"Write {wanted.calls + 2 * bool(wanted.calls)} cases, and {triggers} triggers of each kind.\n"
            f"{as_json({**job.told(), 'recent failures': list(failures)})}\n\n"
        )
        suite = Page("(the suite's judges)", as_json(job.config.get("judges"), indent=1))
        material += quoted([*(self._facts.pages if self._facts else ()), suite])
        return job.advisor.question(prompt("skill-cases"), material, schema)

    def make(self, wanted: Wanted, question: Question) -> None:
        job = self._job
        [reply] = job.advisor.ask_all([question])
        if not reply and not job.advisor.absent:
            return
        grounds = Grounds(job.repository, str(question.content[0]))
        calls, triggers = (grounds.kept(reply[key]) if reply else [] for key in ("cases", "triggers"))
        job.invented += grounds.invented
        made = job.take(map(self._advised, calls), wanted.calls, {"category": "task"}, by_model=True)
        made += job.take(self._observed_calls(), wanted.calls - made, {"category": "task"})
        if made < wanted.calls:
            job.notes.append(f"The skill shows too few examples for {count(wanted.calls - made, 'more call')}.")
        for fires, number in ((True, wanted.fires), (False, wanted.quiet)):
            if number and self._facts:
                stamp = {"category": "trigger", "expected_skill": self._facts.skill.name, "should_trigger": fires}
                advised = (_trigger(one["request"], fires) for one in triggers if one["should_trigger"] == fires)
                number -= job.take(advised, number, stamp, by_model=True)
                job.take((_trigger(text, fires) for text in self._requests(self._facts, fires)), number, stamp)

    def _advised(self, one: dict[str, Any]) -> NewCase:
        files = {name: text for name, text in one.get("companions", {}).items() if text.strip()}
        path = f"{FILES}/material.{slug(one.get('material_suffix', ''), 1) or 'txt'}"
        input = {name: value.replace("MATERIAL", path) for name, value in one["input"].items() if value.strip()}
        if one.get("material", "").strip():
            files[path] = one["material"]
        key = {name: one[name] for name in ("expected_outcome", "expected_mentions")}
        is_whole = all(name in input or name in self._job.externals for name, need in self._job.fields.items() if need)
        is_whole &= path in files or path not in str(input)
        written = {name: masked(text).encode(errors="replace") for name, text in files.items()}
        return self._call(one["title"], input, key, written) if is_whole else NewCase(one["title"], {}, {})

    def _call(self, title: str, input: dict[str, str], key: dict[str, Any], files: dict[str, bytes]) -> NewCase:
        """A file that the skill reads and that the project has is the project's own."""
        root = self._job.intake.root
        own = {name: (root / name).read_bytes() for name in self._companions if name in self._job.repository.files}
        return NewCase(title, input, key, files | own)

    def _observed_calls(self) -> Iterator[NewCase]:
        job, fields = self._job, self._job.fields
        required = [name for name, needed in fields.items() if needed] or list(fields)[:1]
        shown = list(_example_arguments(self._facts)) if self._facts else []
        for text in shown:
            values = [text]
            with suppress(ValueError):
                values = shlex.split(text) if len(fields) > 1 else values
            if len(required) <= len(values) <= len(fields):
                yield self._call("example" if job.externals else text, dict(zip(fields, values, strict=False)), {}, {})
        if job.intake.having("category", "task") or len(job.intake.cases) > 2 * USUAL_TRIGGERS:
            return
        if len(required) == 1 and required[0] in _FREE_TEXT:
            request = "Make up a small, realistic example of what this skill is for, and carry it out in full."
            yield self._call("own example", {required[0]: request}, {}, {})
        else:
            yield self._call("to fill in", {name: f"TODO_{name.upper()}" for name in required}, {}, {})

    def _requests(self, facts: SkillFacts, fires: bool) -> Iterator[str]:
        """What other skills are for makes the nearest misses."""
        if fires:
            yield from _requests_for(facts.skill)
            return
        own = {skill.name for skill in facts.chain.skills}
        others = [one for one in self._skills.all if one.name not in own and one.fires_by_itself]
        words = set(facts.skill.description.lower().split())
        for other in sorted(others, key=lambda one: -len(words.intersection(one.description.lower().split())))[:10]:
            if facts.skill.name not in {sub.name for sub in self._skills.chain(other).skills}:
                yield from list(_requests_for(other))[:1]
        yield from _UNRELATED


def _trigger(request: str, fires: bool) -> NewCase:
    return NewCase(f"{'fires' if fires else 'quiet'} {request}", {"raw_prompt": request}, {})


def _quotes(text: str) -> list[str]:
    return [quote for groups in _QUOTED.findall(text) if not _PLACEHOLDER.search(quote := "".join(groups).strip(" ,"))]


def _example_arguments(facts: SkillFacts) -> Iterator[str]:
    skill = facts.skill
    name = re.escape(skill.name)
    for match in re.finditer(rf"(?m)(?:^[ \t$>]*|`)/(?:[\w-]+:)?{name} +([^`\n#]+)", skill.page.body):
        if not _PLACEHOLDER.search(match[1]):
            yield match[1].strip()
    yield from (quote.removeprefix(f"{skill.name} ") for quote in _quotes(facts.hint))
    yield from _phrases(skill)[USUAL_TRIGGERS:] if REQUEST in facts.arguments else ()
    for section in skill.page.sections:
        if re.search(r"(?i)example|usage|prompts|when to use", section.heading):
            lines = (plain(block.text) for block in section.blocks if block.kind != "code")
            asked = (re.sub(r"(?i)^(user|request|prompt|input)[\w ]{0,8}: ", "", line) for line in lines)
            yield from (quote for line in asked if line[:1] in '"“' for quote in _quotes(line)[:1] if " " in quote)


def _phrases(skill: Skill) -> list[str]:
    """What its description says that users say."""
    said = _SAYING.split(_NOT_FOR.split(skill.description)[0], 1)
    return [quote for quote in _quotes(said[-1]) if len(said) > 1 and " " in quote and not quote.startswith("/")]


def _requests_for(skill: Skill) -> Iterator[str]:
    """Those phrases, then its own words on when it is wanted."""
    yield from _phrases(skill)[:USUAL_TRIGGERS]
    wanted = _NOT_FOR.split(skill.description)[0]
    when = _USE_WHEN.search(wanted)
    clause = _CLAUSE_END.split(when[1])[0] if when and not _QUOTED.search(when[1]) else ""
    if _WHO_ASKS.match(clause):
        yield f"I want {_WHO_ASKS.sub('', clause)}."
    elif re.match(r"\w+ing\b", clause):
        yield f"I need help with {clause}."
    elif clause:
        yield f"My situation: {clause}."
    first = _CLAUSE_END.split(wanted[: when.start() if when else None])[0].strip(" .")
    if len(first.split()) > 2 and not _QUOTED.search(first):
        yield f"I need this done: {first}."
