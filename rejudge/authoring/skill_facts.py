"""What a skill's text and scripts show of its inputs, outputs and needs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from rejudge.authoring.grounds import is_file_name
from rejudge.authoring.pages import Page, plain, shortened, slug
from rejudge.authoring.samples import Sample
from rejudge.authoring.skills import Chain, Skill, is_script

REQUEST = "prompt"
"""The one field of a skill that names no arguments."""
_EVERY_PROJECT_HAS = ("batch.yaml", "input.yaml", "CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "SKILL.md")
_PATH = re.compile(r"(?<![\w/:~$@.}>-])(?:\./)?((?:[\w.*$-]|<[\w -]+>|\{+[\w -]+\}+|\[[\w -]+\]|/)+)")
_WRITES = r"(?:write|save|create|output|generate|produce|emit|store|append|export)s?|written|saved|writing"
_READS = r"(?:read|load|open|parse)s?"
_VERB = re.compile(
    rf"(?i)\b(?:({_WRITES})|({_READS})|see|per|from|run|using|with|like|follow\w*|check|edit|template)\b"
)
_NEGATED = re.compile(r"(?i)\b(never|not|no|don't|without|avoid)\b[^.;:]{0,30}$")
_SCRIPT_WRITES = re.compile(
    r"""open\(\s*f?["']([^"']+)["'],\s*["'][wax]|Path\(f?["']([^"']+)["']\)\.write_|"""
    r"""writeFile(?:Sync)?\(\s*["'`]([^"'`]+)|\s>>? *"?([\w.-]+/[\w./-]+\.\w+)"""
)
_BATCH = re.compile(r"(?i)\bbatch\.yaml\b|\bbatch file\b")
_BATCH_DESCRIPTION = re.compile(r"(?i)\b(a batch of|in (batch|bulk)|a list of [\w -]+ (at once|in one))\b")
_SYSTEMS = {
    "Jira": r"jira|(ticket|issue|epic|story)_(key|id)|^(ticket|epic)s?$",
    "Linear": r"linear|(ticket|issue)_(key|id)|^tickets?$",
    "GitHub": r"github|^(pr|pull_request|repo|repository|issue)s?(_(url|number|id|link))?$",
    "GitLab": r"gitlab|^(mr|merge_request|repo|repository)s?(_(url|number|id|link))?$",
    "Slack": r"slack|^channel(_(id|name))?$",
    "Confluence": r"confluence|page_id",
}
_CHECKLIST = re.compile(r"(?i)check ?list|criteria|quality|rules|requirements|standards|done when|definition of done")
_DEMAND = re.compile(r"(?i)^(always|never|do not|don't|ensure|make sure)\b|\b(must|shall)\b")


@dataclass
class SkillFacts:
    chain: Chain
    sample: Sample | None

    @property
    def skill(self) -> Skill:
        return self.chain.skills[0]

    @cached_property
    def pages(self) -> list[Page]:
        """The chain's SKILL.md files, then its scripts and other texts."""
        skills = [skill.page for skill in self.chain.skills]
        texts = (path for path in self.chain.files if is_script(path) or path.endswith((".md", ".txt", ".j2", ".yaml")))
        others = sorted(set(texts) - {page.path for page in skills}, key=lambda path: (not is_script(path), path))
        return [*skills, *(Page.read(self.skill.repository.root, path) for path in others[:30])]

    @cached_property
    def text(self) -> str:
        return "\n".join(page.text for page in self.pages)

    @property
    def hint(self) -> str:
        hint = self.skill.page.front.get("argument-hint") or ""
        return " ".join(f"[{part}]" for part in hint) if isinstance(hint, list) else str(hint)

    @property
    def is_batch(self) -> bool:
        return bool(_BATCH.search(self.skill.page.text) or _BATCH_DESCRIPTION.search(self.skill.description))

    @cached_property
    def arguments(self) -> dict[str, bool]:
        """The fields of a case that the skill is called with, and whether each is required."""
        parts = re.findall(r"([<\[])([^<>\[\]]+)[>\]]", self.hint)
        are_names = not re.sub(r"<[\w -]+>|\[[^\]]*\]|\s", "", self.hint)
        parts = [(mark, name) for mark, name in parts if are_names and re.fullmatch(r"\w[\w -]*", name)]
        # Of hints that are all in brackets, the first is taken to be needed.
        named = {slug(name, 3, "_"): mark == "<" or not index for index, (mark, name) in enumerate(parts)}
        if not (self.sample and self.sample.is_case):
            return named or {REQUEST: True}
        fields = self.sample.fields("input.yaml")
        simple = [name for name, value in fields.items() if not isinstance(value, dict | list) and name.isidentifier()]
        given = [name for name in simple if not name.startswith("expected_")]
        return {name: needed for name, needed in named.items() if name in given} or dict.fromkeys(given, True)

    @cached_property
    def externals(self) -> dict[str, str]:
        """The system in which a field's value must exist, by field."""
        fields = {*self.arguments, *(self.sample.fields("input.yaml") if self.sample else ())}
        said = f"{self.text} {' '.join(fields)}".lower().replace("`gh ", "github").replace("\ngh ", "github")
        systems = {name: words for name, words in _SYSTEMS.items() if name.lower() in said} | {"Web": r"(^|_)urls?$"}
        found = ((name, system) for system in reversed(systems) for name in fields if re.search(systems[system], name))
        return dict(sorted(dict(found).items()))

    @cached_property
    def written(self) -> dict[str, str]:
        """Each path that the chain says it writes, with the words that say so."""
        found = {path: words for path, words, writes in reversed(self._mentions) if writes}
        for script in (page for page in self.pages if is_script(page.path) and page.path in self._run_scripts):
            paths = (match[match.lastindex or 0].removeprefix("./") for match in _SCRIPT_WRITES.finditer(script.text))
            found |= {path: f"Written by {script.path}." for path in paths if path not in found and self._is_work(path)}
        return dict(sorted(found.items()))

    def add_written(self, paths: dict[str, str]) -> None:
        self.written.update({path: holds for path, holds in paths.items() if self._is_work(path)})

    @property
    def outputs(self) -> dict[str, list[str]]:
        """The written paths, by the folder that holds them whatever their placeholders become."""
        places = {path: fixed_part(path) for path in self.written}
        tops = {one for one in places.values() if not any(one.startswith(f"{other}/") for other in places.values())}
        return {
            top: [path for path in places if f"{places[path]}/".startswith(f"{top}/")] for top in sorted(tops - {""})
        }

    @cached_property
    def companions(self) -> list[str]:
        """Files that it reads from the working directory, and does not write."""
        if self.sample and self.sample.is_case:
            return self.sample.companions
        read = (path for path, _, writes in self._mentions if not writes and re.fullmatch(r"[\w./-]+\.\w+", path))
        return [path for path in dict.fromkeys(read) if path not in self.written][:6]

    @property
    def mcp_tools(self) -> list[str]:
        return sorted(set(re.findall(r"\bmcp__[\w-]+__[\w*-]+", self.text)))

    @property
    def asks_user(self) -> bool:
        return "AskUserQuestion" in self.text

    @property
    def calls_services(self) -> list[str]:
        calls = re.compile(r"\b(requests\.(get|post|put)|httpx\.|urlopen|curl |fetch\(|gh (api|pr|issue) )")
        return [page.path for page in self.pages if is_script(page.path) and calls.search(page.text)]

    @cached_property
    def _run_scripts(self) -> set[str]:
        named = "\n".join(skill.page.body for skill in self.chain.skills)
        return {path for path in self.chain.files if is_script(path) and path.rpartition("/")[2] in named}

    @cached_property
    def _mentions(self) -> list[tuple[str, str, bool]]:
        return [mention for skill in self.chain.skills for mention in self._mentions_in(skill.page)]

    def _mentions_in(self, page: Page) -> Iterator[tuple[str, str, bool]]:
        """A path is read or written according to the nearest verb before it, else to its section's heading."""
        for section in page.sections:
            heading = re.match(r"(?i)\W*(?:(outputs?|artifacts?|deliverables?)|inputs?)\b", section.heading)
            for sentence in map(plain, (section.heading, *section.sentences())):
                for match in _PATH.finditer(sentence):
                    before = sentence[max(0, match.start() - 100) : match.start()]
                    *_, verb = (heading, *_VERB.finditer(re.sub(r"`[^` ]*`", "", before)))
                    is_clear = verb and (verb is heading or verb.lastindex) and not _NEGATED.search(before)
                    if verb and is_clear and self._is_work(path := match[1].rstrip(".")):
                        yield path, shortened(sentence, 200), bool(verb[1])

    def _is_work(self, path: str) -> bool:
        """Whether it is a path in the agent's workspace, and no part of a skill."""
        is_path = is_file_name(re.sub(r"[>}\]*]", "x", path)) or re.fullmatch(r"\.?\w[^ /]*/([^/]+/){0,2}", path)
        if not is_path or re.match(r"[/~$]|\.\.|\.git/", path) or "/../" in path:
            return False
        # A bare name is often short for a path that is given in full elsewhere.
        is_short = "/" not in path and (path in _EVERY_PROJECT_HAS or is_script(path) or self._has_folder(path))
        return not is_short and not any(f"/{path}" in f"/{own}" for own in self.chain.files)

    def _has_folder(self, name: str) -> bool:
        return re.search(rf"[\w>}}]/{re.escape(name)}", self.text) is not None


def fixed_part(path: str) -> str:
    """The folders before any placeholder. A file that has no folder stands for itself."""
    *folders, name = path.split("/")
    is_fixed = re.compile(r"(?!.*(YYYY|NNN))[\w.-]+").fullmatch
    return "/".join(takewhile(is_fixed, folders or [name]))


def checklist(page: Page) -> list[str]:
    """The rules that a skill states: its checklists, else the sentences that demand something."""
    listed = [
        block.text
        for section in page.sections
        for block in section.blocks
        if block.kind == "item" and (_CHECKLIST.search(section.heading) or block.text.startswith("[ ]"))
    ]
    for section in page.sections if not listed else ():
        under_lead = False
        for block in section.blocks:
            if block.kind == "text":
                under_lead = bool(
                    re.search(r"(?i)\b(check|rules?|must|only if|all of|ensure|verify)\b.*:$", block.text)
                )
            elif block.kind == "item" and under_lead:
                listed.append(block.text)
    rules = listed or [sentence for sentence in page.sentences() if _DEMAND.search(plain(sentence))]
    cleaned = (plain(re.sub(r"^\[[ x]\]", "", rule)) for rule in rules)
    return list(dict.fromkeys(shortened(rule, 300) for rule in cleaned if len(rule) > 8 and not rule.endswith(":")))
