"""A repository's skills: each one's profile, and the chain of skills that it calls."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from rejudge.authoring.pages import Page
from rejudge.errors import RejudgeError, suggest
from rejudge.suites.repository import SKILL_FILE, Repository
from rejudge.wording import some

MOST_LEVELS = 5
INTERPRETERS = {".py": "python3", ".sh": "bash", ".bash": "bash", ".js": "node", ".ts": "node", ".rb": "ruby"}
_NAME = r"(?:[\w-]+:)?([A-Za-z][\w-]*)"
_CALL = re.compile(
    rf"(?<![\w/.:<>}}~*\])-])/{_NAME}(?![\w/:-]|\.\w)|\bSkill\(\s*(?:skill\s*[=:]\s*)?[\"']?{_NAME}"
    rf"|\b(?i:skill)(?: tool)?(?::|=| with| to \w+)? ?[`\"'*]+{_NAME}|(?:\bthe |[`\"*]){_NAME}[`\"*]* (?:sub-?)?skill\b"
    rf"|\.\./{_NAME}/{SKILL_FILE}|(?i:\b(?:invoke|call|run|use)) [`*]+{_NAME}[`*]"
)
_ONLY_MENTIONS = re.compile(
    r"(?i)\b(by|from|after|before|under|see|than|no|not|never|unlike|instead of)\W+((the|use|run|call|invoke) \W*)?$"
)
_IS_SUBJECT = re.compile(r"[`*]*('s| (will|can|could|may|must|should|already|owns|needs|depends?|did|does|has|is)\b)")
_ASIDE_HEADING = re.compile(r"(?i)\W*(when (not )?to use|(related( skills)?|see also|references|next steps)\W*$)")
_FOR_THE_USER = re.compile(r"(?i)\b(tell|suggest|recommend|remind|offer|next steps|they can|sibling)(?!.*\bthen\b)")
_HANDS_OVER = re.compile(
    r"(?i)^[\W\d]*$|[:—→]\W*$|\b(run|invok|call|us(e|ing)|execut|delegat|hand|pass|send|feed|launch|start|trigger|dispatch|"
    r"ask|orchestrat|chain|appl|follow|then|first|finally|step|via|with|through|sub-?skill)"
)
_ORDERS = re.compile(r"(?i)\b(run|invoke|call)s?\W+$")
_NOT_ITS_OWN = re.compile(r"(^|/)(evals?|cases|test-cases|tests?|fixtures)/")
_OF_A_SUITE = re.compile(r"(^|/)([\w-]+-cases/|([^/]+\.)?eval\.(md|yaml)$)")


@dataclass
class Skill:
    name: str
    page: Page
    repository: Repository = field(repr=False)

    @property
    def folder(self) -> str:
        """Ends in a slash, unless it is the root."""
        return self.page.path.removesuffix(SKILL_FILE)

    @property
    def dir_name(self) -> str:
        return (self.repository.root / self.folder).name

    @property
    def names(self) -> list[str]:
        """Claude Code takes its frontmatter's name, but offers it to the model by its folder's."""
        return list(dict.fromkeys((self.name.rpartition(":")[2], self.dir_name)))

    @property
    def description(self) -> str:
        return " ".join(str(self.page.front.get("description") or next(self.page.sentences(), "")).split())

    @property
    def purpose(self) -> str:
        """Its description, less the part on when to use it."""
        return re.split(r"(?i)(?<=\.) (?:use|trigger)\w* (?:this|it|when|for|on)", self.description)[0] or self.name

    @cached_property
    def allowed_tools(self) -> list[str] | None:
        """With their scopes. None means all."""
        if (listed := self.page.front.get("allowed-tools")) is None:
            return [] if "allowed-tools" in self.page.front else None
        text = ",".join(map(str, listed)) if isinstance(listed, list) else str(listed)
        return re.findall(r"[A-Za-z_][\w*-]*(?:\([^)]*\))?", text)

    @property
    def fires_by_itself(self) -> bool:
        """Whether an agent may choose it from its description."""
        return "description" in self.page.front and not self.page.front.get("disable-model-invocation")

    def may_use(self, *tools: str) -> bool:
        return self.allowed_tools is None or any(rule.partition("(")[0] in tools for rule in self.allowed_tools)

    @cached_property
    def files(self) -> list[str]:
        """All that it is made of: its folder's files, and the project's scripts that it names."""
        # A skill at the root shares its folder with the whole project.
        homes = (self.folder,) if self.folder else ("scripts/", "references/", "templates/", "assets/")
        own = [path for path in self.repository.under(*homes) if not _NOT_ITS_OWN.search(path[len(self.folder) :])]
        own = [path for path in own if not _OF_A_SUITE.search(path[len(self.folder) :])]
        words = {re.sub(r"^[./]*/", "", word) for word in re.findall(r"[\w./-]+\.\w+", self.page.body)}
        bases = [base.as_posix() for base in PurePosixPath(self.page.path).parents]
        scripts = {str(PurePosixPath(base, word)) for word in words if is_script(word) for base in bases}
        named = self.repository.ending_in(*{Path(path).name.lower() for path in scripts}) if scripts else []
        return sorted({self.page.path, *own, *scripts.intersection(named)})

    @property
    def scripts(self) -> list[str]:
        return list(filter(is_script, self.files))

    @property
    def plugin_dir(self) -> str | None:
        """The folder that an agent must load to have the skill. None for one that it finds unasked."""
        root, parents = self.repository.root, PurePosixPath(self.page.path).parents
        if self.folder.startswith(".claude/skills/"):
            return None
        plugin = next((one for one in parents if (root / one / ".claude-plugin/plugin.json").is_file()), None)
        return str(plugin or parents[2]) if plugin or (len(parents) > 2 and parents[1].name == "skills") else None

    def references(self) -> Iterator[tuple[str, bool]]:
        """Each name that it may call, and whether it surely means a skill by it."""
        sections = (one for one in self.page.sections if not _ASIDE_HEADING.match(one.heading))
        for text in (
            text for one in sections for text in (one.heading, *re.split(r"\n\n|\n(?= *[-*|\d/])", one.source))
        ):
            for match in _CALL.finditer(text):
                before = re.split(r"[.!?]\s", text[max(0, match.start() - 200) : match.start()])[-1]
                if (
                    _ONLY_MENTIONS.search(before)
                    or _FOR_THE_USER.search(before)
                    or _IS_SUBJECT.match(text, match.end())
                ):
                    continue
                if not match[1] or _HANDS_OVER.search(before):  # In prose, `/name` is also just what a skill is called.
                    is_sure = match[2] or match[5] or (match[1] and _ORDERS.search(before))
                    yield match[match.lastindex or 0], bool(is_sure)


def is_script(path: str) -> bool:
    return Path(path).suffix in INTERPRETERS


@dataclass
class Chain:
    skills: list[Skill]
    """The skill itself first, then level by level."""
    calls: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(path for skill in self.skills for path in skill.files))


class Skills:
    def __init__(self, repository: Repository) -> None:
        root = repository.root
        every = [Skill(one.name, Page.read(root, one.path), repository) for one in repository.skills]
        # A skill among a suite's cases or a test's fixtures is not the project's own, unless there is no other.
        self.all = [one for one in every if not _NOT_ITS_OWN.search(one.folder.partition("skills/")[0])] or every
        self._root = root
        self._by_name: dict[str, list[Skill]] = {}
        for skill in self.all:
            for name in skill.names:
                self._by_name.setdefault(name, []).append(skill)

    def called(self, name: str) -> list[Skill]:
        """With or without a plugin's prefix. Copies for several agents count as one, Claude Code's first."""
        alike = self._by_name.get(name.removeprefix("/").rpartition(":")[2], [])
        return list({one.page.text: one for one in sorted(alike, key=lambda one: ".claude/" in one.folder)}.values())

    def matching(self, wanted: str) -> list[Skill]:
        """By its name, or the path of its folder or SKILL.md."""
        given = (self._root / wanted).resolve()
        at_path = [one for one in self.all if given in (self._root / one.folder, self._root / one.page.path)]
        return at_path or self.called(wanted)

    def find(self, wanted: str) -> Skill:
        if len(found := self.matching(wanted)) > 1:
            paths = some((one.folder for one in found), 10)
            raise RejudgeError(f"Several skills are named '{wanted}'. Give --skill one of their folders: {paths}.")
        if not found:
            raise RejudgeError(f"There is no skill '{wanted}' under {self._root}. {suggest(wanted, self._by_name)}")
        return found[0]

    def tops(self) -> list[Skill]:
        """Those that no other skill calls."""
        distinct = {one.page.path: one for skill in self.all for one in self.called(skill.name)}
        called = {sub.page.path for one in distinct.values() for sub in self.called_by(one)}
        return [one for path, one in distinct.items() if path not in called] or list(distinct.values())

    def chain(self, top: Skill) -> Chain:
        chain, above = Chain([top]), {top.name: [top.name]}
        cycles = []
        for skill in chain.skills:
            route = above[skill.name]
            unknown = dict.fromkeys(name for name, sure in skill.references() if sure and not self.called(name))
            chain.notes += [f"{skill.name} calls /{name}, which is no skill of this project." for name in unknown]
            for sub in self.called_by(skill):
                chain.calls.setdefault(skill.name, []).append(sub.name)
                if sub.name in route:
                    cycles.append(" → ".join([*route, sub.name]))
                elif sub.name not in above and len(route) > MOST_LEVELS:
                    chain.notes.append(f"{sub.name} is more than {MOST_LEVELS} levels down, and was not read.")
                elif sub.name not in above:
                    above[sub.name] = [*route, sub.name]
                    chain.skills.append(sub)
        chain.notes += [f"The chain has a cycle: {some(cycles, 2)}."] * bool(cycles)
        return chain

    def called_by(self, skill: Skill) -> list[Skill]:
        def apart(other: Skill) -> int:
            return len(set(Path(other.page.path).parents) ^ set(Path(skill.page.path).parents))

        names = dict.fromkeys(name for name, _ in skill.references())
        subs = {sub.name: sub for name in names if (alike := self.called(name)) and (sub := min(alike, key=apart))}
        return [sub for name, sub in subs.items() if name != skill.name]
