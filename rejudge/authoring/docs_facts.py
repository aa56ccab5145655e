"""What a repository's docs show: their areas, their kind, and the rules, APIs and components in them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, TypeVar

from rejudge.authoring.pages import CODE_SPAN, Page, Section, plain
from rejudge.suites.repository import SKILL_FILE, Repository, doc_format

Item = TypeVar("Item")

MOST_AREAS, PAGES_PER_AREA, MOST_FACTS = 8, 5, 8
TYPES = {"A": "design", "B": "component", "C": "general"}
_DESIGN = r"adrs?|rfcs?|proposals?|enhancements?|decisions?|[kp]eps?|design-?docs"
_IS_DESIGN = re.compile(rf"(?i)(^|/)({_DESIGN})(/|[-_](\d|template))|decision-record")
_HOME = re.compile(
    rf"(?i)(^|/)([\w-]*docs?|documentation|guides?|guidelines|handbook|manual|wiki|{_DESIGN})/"
    r"((docs|content|src|source|en)/)*([^/]+/)?"
)
_NO_GUIDE = re.compile(
    r"(?i)(^|/)(evals?|tests?|fixtures|testdata|vendor|third_party|\.github|\.claude|[^/]*\.(dist|egg)-info)/"
    r"|(^|/)(change(log|s)|history|release[-_]?notes|licen[cs]e|notice|code[-_]of[-_]conduct|authors|sponsors|"
    r"expense_policy|_?sidebar|summary|([^/]*\.)?eval)\.\w+$"
)
_ASIDE_PAGE = re.compile(
    r"(?i)(governance|charter|security|contributing|maintainers|ecosystem|benchmark|migrat|upgrad|readme|index|template|lts)"
    r"[^/]*$"
)
_CODE = (".py", ".go", ".js", ".ts", ".rs", ".java", ".rb", ".c", ".cpp", ".cs", ".kt", ".php", ".swift")
_API = re.compile(r"(?:(?:Class|Method|Function): )?(?:new )?\.?([A-Za-z_][\w.]*)(\(.*\))?(?: ?(?:=>|->|:|\().*)?")
_BAN = re.compile(r"(?i)(?:(?:you )?(?:must|should|shall) (?:not|never)|never|do not|don't) (?P<deed>[a-z]+ .+)")
_AVOID = re.compile(r"(?i)avoid (?P<deed>.+)")
_SUBJECT_BAN = re.compile(r"(?P<who>[^,]{3,60}?) (?i:must|should|shall) (?i:not|never) (?P<deed>.+)")
_DUTY = re.compile(r"(?i)\b(must|shall)\b|^always\b")
_ASIDE = re.compile(r"[;:!(]|\.$|, | [—–-]+ |—| (because|since|unless|as it|as this|so that|instead|without|rather)\b")  # noqa: RUF001
_VAGUE = re.compile(
    r"(?i)^(forget|worry|hesitate|need|have|know|want|be)\b|\b(this|these|it|them|that|above|below|here)\b"
)
_ARCHITECTURE = re.compile(r"(?i)architect|internals|life-?cycle|data-?flow|how.it.works|components|overview")
_CREDITS = re.compile(r"(?i)\b(sponsors?|backers|licen[cs]e|code of conduct|acknowledge?ments?|credits|contributors)$")
_GENERIC = re.compile(r"(?i)(overview|introduction|summary|see also|references?|examples?|(table of )?contents|usage)$")


def spread(items: Sequence[Item], most: int) -> list[Item]:
    return list(items) if len(items) <= most else [items[index * len(items) // most] for index in range(most)]


def in_turn(groups: Sequence[Sequence[Item]]) -> list[Item]:
    """The first of each group, then the second of each, and so on."""
    return [group[rank] for rank in range(max(map(len, groups), default=0)) for group in groups if rank < len(group)]


def is_about_the_project(path: str) -> bool:
    """Or about its past, or only a way to other pages. Such a page is asked about last."""
    return bool(_ASIDE_PAGE.search(path))


def is_credits(heading: str) -> bool:
    return bool(_CREDITS.search(plain(heading)))


def is_generic(heading: str) -> bool:
    return bool(_GENERIC.match(plain(heading)))


@dataclass
class DocsFacts:
    repository: Repository
    recipe: str | None = None
    """It lies among the docs, and is none of them."""
    _pages: dict[str, Page] = field(default_factory=dict, repr=False)

    def page(self, path: str) -> Page:
        if path not in self._pages:
            self._pages[path] = Page.read(self.repository.root, path)
        return self._pages[path]

    @cached_property
    def docs(self) -> frozenset[str]:
        return frozenset(self.repository.docs)

    def is_only_in(self, page: Page, words: str) -> bool:
        """Else an agent could rightly answer from another page."""
        return not any(words in self.page(path).text for path in spread(self.guides, 300) if path != page.path)

    @cached_property
    def entry_points(self) -> list[str]:
        """Those at the root, which an agent is given before it starts."""
        names = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md")
        found = (self.repository.links.get(name, name) for name in names)
        return list(dict.fromkeys(path for path in found if path in self.repository.docs))

    @cached_property
    def guides(self) -> list[str]:
        """The docs worth asking about. Skills count only where there is nothing else."""
        docs = [path for path in self.repository.docs if not _NO_GUIDE.search(path) and path != self.recipe]
        skills = tuple(filter(None, (skill.path.removesuffix(SKILL_FILE) for skill in self.repository.skills)))
        plain_docs = [path for path in docs if not path.startswith(skills)]
        return [path for path in plain_docs if path not in self.entry_points] or docs

    @cached_property
    def areas(self) -> dict[str, list[str]]:
        """The largest groups of pages, by folder. Folders that are named for docs come first."""
        groups: dict[str, list[str]] = {}
        for path in self.guides:
            home = _HOME.search(path)
            groups.setdefault(path[: home.end()] if home else path[: path.find("/") + 1] or "./", []).append(path)
        ranked = sorted(groups, key=lambda area: (not _HOME.search(area), area != "./", -len(groups[area]), area))
        return {area: groups[area] for area in ranked[:MOST_AREAS]}

    @cached_property
    def sampled(self) -> list[Page]:
        special = [*self.templates[:2], *[path for path in self.guides if _ARCHITECTURE.search(path)][:2]]
        usual = in_turn([spread(paths, PAGES_PER_AREA) for paths in self.areas.values()])
        return [self.page(path) for path in dict.fromkeys([*self.entry_points, *usual, *special])]

    @cached_property
    def templates(self) -> list[str]:
        return [path for path in self.guides if "template" in path.rpartition("/")[2].lower()]

    @cached_property
    def type(self) -> tuple[str, str]:
        """A, B or C, and the reason."""
        design = sum(bool(_IS_DESIGN.search(path)) for path in self.guides)
        examples = sum(any(section.examples for section in page.sections) for page in self.sampled)
        rules = sum(len(list(rules_in(page))) for page in self.sampled)
        if design * 3 >= len(self.guides):
            return "A", f"{design} of {len(self.guides)} pages are proposals or decisions"
        if examples * 3 >= len(self.sampled) and (self.apis or self.repository.ending_in(*_CODE)):
            return "B", f"{examples} of {len(self.sampled)} pages read have usage examples"
        if rules >= max(3, 1.5 * len(self.sampled)):
            return "A", f"{len(self.sampled)} pages read state {rules} rules"
        return "C", "its pages are mostly prose, with few proposals, rules or usage examples"

    @cached_property
    def constraints(self) -> list[dict[str, str]]:
        found = in_turn([list(rules_in(page)) for page in self.sampled])
        return sorted(
            found, key=lambda rule: ("wrong_approach" not in rule, is_about_the_project(rule["documentation"]))
        )[:MOST_FACTS]

    @cached_property
    def apis(self) -> list[dict[str, str]]:
        pages = sorted(self.sampled, key=lambda page: is_about_the_project(page.path))
        return in_turn([[api for api, _ in apis_in(page)] for page in pages])[:MOST_FACTS]

    @cached_property
    def components(self) -> list[dict[str, str]]:
        found = ((name, page.path) for page in self.sampled for name in components_in(page))
        return [{"name": name, "documentation": path} for name, path in found][:MOST_FACTS]

    def context(self) -> dict[str, Any]:
        areas = [
            {"path": area, "topics": [self.page(path).title for path in spread(paths, PAGES_PER_AREA)]}
            for area, paths in self.areas.items()
        ]
        entry = {"entry_point": self.entry_points[0]} if self.entry_points else {}
        facts = {"constraints": self.constraints, "apis": self.apis, "components": self.components}
        return {"documentation_structure": {**entry, "areas": areas}, **facts}

    def forms(self) -> Iterator[tuple[Page, list[str]]]:
        """Each template with its headings; else a page with the headings that most of its kind share."""
        for page in map(self.page, self.templates[:4]):
            if len(headings := _headings(page)) > 1:
                yield page, headings
        for paths in self.areas.values() if not self.templates else ():
            pages = [self.page(path) for path in spread(paths, PAGES_PER_AREA) if _IS_DESIGN.search(path)]
            counts = Counter(heading for page in pages for heading in _headings(page))
            if len(shared := [name for name, n in counts.items() if n > max(1, len(pages) / 2)]) > 1:
                yield pages[-1], shared


def rules_in(page: Page) -> Iterator[dict[str, str]]:
    """A ban can be turned into the deed that breaks it. What breaks a duty takes judgement."""
    for sentence in dict.fromkeys(map(plain, page.sentences())):
        rule = re.sub(r"^(?i:note|important|warning|caution):\W*|^\W+(?<!`)", "", sentence)
        if not 15 <= len(rule) <= 240 or rule.endswith((":", "?")):
            continue
        ban = _BAN.fullmatch(rule) or _AVOID.fullmatch(rule) or _SUBJECT_BAN.fullmatch(rule)
        deed = _ASIDE.split(ban["deed"])[0].strip() if ban else ""
        who = ban.groupdict().get("who", "") if ban else ""
        deed = "" if ban and ban.re is _AVOID and " to " in deed else deed  # What follows is why to avoid it.
        found = {"rule": rule, "documentation": page.path}
        if ban and " " in deed and deed.count("`") % 2 == 0 and not _VAGUE.search(f"{deed} {who}"):
            lead = "stick with " if ban.re is _AVOID else f"have {who[0].lower()}{who[1:]} " if who else ""
            yield found | {"wrong_approach": lead + deed}
        elif _DUTY.search(rule) and not _VAGUE.search(rule):
            yield found


def apis_in(page: Page) -> Iterator[tuple[dict[str, str], Section]]:
    """A heading that is a name from the code, above an example that uses it."""
    for index, section in enumerate(page.sections):
        heading = plain(section.heading).replace("`", "")
        if not (match := _API.fullmatch(heading)) or is_generic(heading) or doc_format(heading):
            continue
        name, whole = match[1].rstrip("."), _with_subsections(page.sections, index)
        is_code = match[2] or CODE_SPAN.match(section.heading) or re.search(r"[a-z][A-Z]|\w[._](?!js)[a-z]", name)
        uses = (one for one in whole.examples if re.search(rf"\b{re.escape(name.rpartition('.')[2])}\b", one.text))
        if (is_code or re.search(rf"(kind:|class|struct|new) {re.escape(name)}\b", whole.source)) and (
            example := next(uses, None)
        ):
            kinds = {"yaml": "yaml", "yml": "yaml", "json": "json"} | dict.fromkeys(
                ("sh", "bash", "console"), "command"
            )
            yield {"name": name, "documentation": page.path, "example_type": kinds.get(example.language, "code")}, whole


def components_in(page: Page) -> list[str]:
    """In a page about how a system is built, the parts that have a section and that other sections speak of."""
    if not _ARCHITECTURE.search(f"{PurePosixPath(page.path).with_suffix('')} {page.title}"):
        return []
    parts = {re.sub(r"(?i)^the ", "", plain(one.heading)): one for one in page.sections if one.level > 1}
    names = [
        name
        for name, own in parts.items()
        if 2 < len(name) < 40 and not is_generic(name)
        if any(name.lower() in other.prose.lower() for other in page.sections if other is not own)
    ]
    return names if len(names) > 1 else []


def _headings(page: Page) -> list[str]:
    return list(dict.fromkeys(plain(section.heading) for section in page.sections if section.level == 2))


def _with_subsections(sections: list[Section], index: int) -> Section:
    top = sections[index]
    whole = Section(top.heading, top.level, top.source, list(top.blocks))
    for section in sections[index + 1 : index + 6]:
        if section.level <= top.level:
            break
        whole.source += f"\n\n{section.heading}\n{section.source}"
        whole.blocks += section.blocks
    return whole
