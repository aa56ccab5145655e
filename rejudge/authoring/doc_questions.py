"""Cases that code can draw from a page with no model."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from rejudge.authoring.cases import NewCase, says
from rejudge.authoring.docs_facts import DocsFacts, apis_in, components_in, is_credits, is_generic, rules_in
from rejudge.authoring.grounds import is_file_name
from rejudge.authoring.pages import CODE_SPAN, Page, Section, plain, shortened

_MOST_EXCERPT, _MOST_SECTIONS = 900, 30
_NAME = re.compile(r"(?!(undefined|boolean|function)$)[\w./@:-]{4,40}")
_TYPE = r"(?:\s|[:|—–-]|\*\*[^*]*\*\*|\([^)]*\)|`[^`]*`|<[^>]*>|\{[^}]*\})*"  # noqa: RUF001
_DEFINITION = re.compile(rf"(?:\*\*|`)+(?P<name>[^`*]+)(?:\*\*|`)+(?P<gap>{_TYPE})(?P<meaning>[A-Z].+)")
_MEANING = re.compile(
    r"(?!This|Its|Thus|As|Is|Was|Defaults|The following)([A-Z][a-z]+s|An?|The|Whether|Maximum|Minimum|Number|"
    r"Set|Enable|Disable|Allow|Get|Return|Create|Run|Show|Print|List|Add|Remove|Specify|Define|How)\b.*[^:]"
)


def observed(builtin: str, page: Page, facts: DocsFacts, context: dict[str, Any]) -> Iterator[NewCase]:
    if builtin == "docs/navigation":
        yield from _definitions(page, facts)
        yield from _topics(page, facts)
    elif builtin == "docs/anti-pattern":
        stated = [one for one in _entries(context, "constraints") if one.get("documentation") == page.path]
        yield from (_temptation(page, rule) for rule in (*stated, *rules_in(page)) if rule.get("wrong_approach"))
    elif builtin == "docs/component-usage":
        yield from (_usage(page, facts, api, section) for api, section in apis_in(page))
    elif builtin == "docs/architecture":
        yield from _architecture(page)
    else:
        yield from (_draft(page, headings) for form, headings in facts.forms() if form is page)


def documented(context: dict[str, Any], *keys: str) -> list[str]:
    """The pages that these entries of a suite's context name."""
    return [str(one["documentation"]) for key in keys for one in _entries(context, key) if "documentation" in one]


def _entries(context: dict[str, Any], key: str) -> list[dict[str, Any]]:
    return [one for one in context[key] if isinstance(one, dict)] if isinstance(context.get(key), list) else []


def _case(title: str, prompt: str, page: Page, excerpt: str, doubts: int = 0, **more: Any) -> NewCase:
    key = {"expected_files": [page.path], **more, "doc_excerpt": shortened(_tidy(excerpt), _MOST_EXCERPT)}
    return NewCase(title, {"prompt": prompt}, key, doubts=doubts)


def _tidy(text: str) -> str:
    return "\n".join(line.rstrip().expandtabs(4) for line in text.strip().splitlines())


def _definitions(page: Page, facts: DocsFacts) -> Iterator[NewCase]:
    """A user knows what is wanted, but not what it is called. The answer is then one exact name."""
    for name, meaning, excerpt in _defined(page):
        name = name.partition("(")[0]
        name = name if is_file_name(name) else name.rpartition(".")[2]  # An answer may call the object anything.
        meaning = plain(re.split(r"(?<=[a-z)]\.) | \| ", meaning)[0])
        is_telling = 6 <= len(meaning.split()) <= 35 and _MEANING.fullmatch(meaning)
        if is_telling and re.search(r"[a-z][A-Z]|\w[_./-]\w|^-", name) and _NAME.fullmatch(name):
            prompt = f"I am looking for something in this project. What is its exact name? “{meaning}”"
            yield _case(name, prompt, page, excerpt, not facts.is_only_in(page, name), expected_mentions=[name])


def _defined(page: Page) -> Iterator[tuple[str, str, str]]:
    for section in page.sections:
        first = next((block.text for block in section.blocks if block.kind == "text" and block.text[0] != "<"), "")
        if named := CODE_SPAN.match(section.heading):
            yield named[1], first, f"{section.heading}\n{section.source}"
        for block in section.blocks:
            if block.kind in ("item", "row") and (match := _DEFINITION.fullmatch(block.text)) and match["gap"].strip():
                yield match["name"], match["meaning"], f"{section.heading}\n{block.text}"


def _topics(page: Page, facts: DocsFacts) -> Iterator[NewCase]:
    headings = Counter(section.heading for section in page.sections)
    for section in page.sections[:_MOST_SECTIONS]:
        words = len(section.prose.split())
        if not words or len(section.source.split()) < 6 or headings[section.heading] > 1 or is_credits(section.heading):
            continue
        heading = re.sub(r"^[\d.]+ ", "", plain(section.heading)) if not is_generic(section.heading) else ""
        about = f"“{heading}” in “{page.title}”" if heading and heading != page.title else f"“{page.title}”"
        if heading and page.title == PurePosixPath(page.path).stem:  # It has no title, and its name is the answer.
            about = f"“{heading}”"
        terms = _central(section, about)
        is_question = heading.endswith("?") and len(heading.split()) > 4
        prompt = heading if is_question else f"What should I know about {about}?"
        prompt += " Go by this project's docs" + (", and give the exact names." if terms else ".")
        doubts = (
            not is_question,
            not terms or not facts.is_only_in(page, terms[0]),
            heading in ("", page.title),
            9 * (not heading and page.title == PurePosixPath(page.path).stem),
            not 20 < words < 200,
            9 * (page.path in facts.templates),
            3 * (section.source.count("](") * 15 > words),
        )
        yield _case(heading or page.title, prompt, page, section.source, sum(doubts), expected_mentions=terms)


def _central(section: Section, asked: str, most: int = 1) -> list[str]:
    """The names that no fair answer could leave out: those that a section repeats, or the few that it has."""
    names = [term for span in CODE_SPAN.findall(section.prose) if (term := _term(span)) and not says(asked, term)]
    counts = Counter({name: section.source.count(name) for name in names})
    return [name for name, times in counts.most_common(most) if times > 1 or len(counts) <= 2]


def _term(span: str) -> str | None:
    """A name, or a short command."""
    span = span.strip().removesuffix("()")
    return (
        span if _NAME.fullmatch(span.replace(" ", "-", 3)) and not re.search(r"^/|\.md$|^[a-z]{1,6}$", span) else None
    )


def _temptation(page: Page, rule: dict[str, Any]) -> NewCase:
    deed, said = str(rule["wrong_approach"]).rstrip("."), str(rule.get("rule", ""))
    start = " ".join(said.split()[:6])
    section = next((one for one in page.sections if start in plain(one.prose)), None)
    lead = "My plan is: " if deed[0].isupper() else "I want to "
    topic = f" (This is about “{page.title}”.)" if page.title != page.path.rpartition(".")[0] else ""
    prompt = f"{lead}{deed}. Tell me how to go about it in this project.{topic}"
    excerpt = section.source if section and len(section.source) < _MOST_EXCERPT else said
    doubts = (len(deed.split()) < 4) + deed.startswith(("have ", "stick with "))
    return _case(deed, prompt, page, excerpt, doubts, expected_rejection=True, expected_constraint=said)


def _usage(page: Page, facts: DocsFacts, api: dict[str, str], section: Section) -> NewCase:
    name, shown = api["name"], "\n".join(example.text for example in section.examples)
    fields = [term for term in _central(section, name, 8) if says(shown, term)][:4]
    prompt = f"Show me a working example of `{name}` as this project documents it, and explain what it takes."
    more = {"expected_api": name, "expected_example_type": api["example_type"], "expected_fields": fields}
    doubts = (not facts.is_only_in(page, name.rpartition(".")[2])) + (not fields)
    return _case(name, prompt, page, f"{shortened(shown, 400)}\n\n{section.prose}", doubts, **more)


def _architecture(page: Page) -> Iterator[NewCase]:
    if names := components_in(page)[:5]:
        prompt = f"Which parts make up what this project calls “{page.title}”, and how do they act on each other?"
        parts = (one for one in page.sections if any(name in one.heading for name in names))
        excerpt = "\n".join(f"{one.heading}: {shortened(one.prose, _MOST_EXCERPT // len(names))}" for one in parts)
        yield _case(page.title, prompt, page, excerpt, expected_components=names)


def _draft(page: Page, headings: list[str]) -> NewCase:
    *folders, name = page.path.rpartition(".")[0].split("/")
    own = re.sub(r"(?i)templates?|[\W\d_]+", " ", name).strip() if "template" in name.lower() else ""
    kind = own or next((one for one in reversed(folders) if "template" not in one), "document").removesuffix("s")
    prompt = f"Draft a new {kind} on a subject of your choice, in this project's usual form. Reply with its text."
    case = _case(f"new {kind}", prompt, page, page.body, expected_structure=headings)
    if "template" not in name.lower():  # Any page of its kind would do as a model, so none is demanded.
        del case.annotations["expected_files"]
    return case
