"""A doc or a SKILL.md as frontmatter and sections, and the sentences and names in them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from markdown_it import MarkdownIt

from rejudge.errors import RejudgeError
from rejudge.suites.repository import doc_format
from rejudge.yaml_file import parse_yaml, split_frontmatter

MOST_CHARACTERS = 200_000
"""Of a page, that are parsed."""
CODE_SPAN = re.compile(r"`+([^`\n]+)`+")
_FRONT_LINE = re.compile(r"^([\w-]+):[ \t]*(?:[>|]-?\n)?(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_LINK = re.compile(r"!?\[((?:[^\[\]\n]|\[[^\]\n]*\])*)\](?:\([^)\n]*\)|\[[^\]\n]*\])")
_SENTENCE_END = re.compile(r"(?<!e\.g\.)(?<!i\.e\.)(?<=[.!?])\s+(?=[A-Z*`\"'(\[/])")
_AS_MARKDOWN = {
    "asciidoc": (
        (r"^(=+) ", lambda match: "#" * len(match[1]) + " "),
        (r"^(?:\[source,? *(\w*).*\]\n)?----$", lambda match: f"```{match[1] or ''}"),
    ),
    "rst": (
        (r"^([~^\"*#+])\1{2,}$", lambda _: "---"),
        (r"^\.\. code(?:-block)?::.*", lambda _: "\n<!-- -->\n"),
        (r"^\.\. .*", lambda _: ""),
        (r":[\w:]+:`~?([^`<]+?)(?: <[^`]*>)?`", lambda match: f"`{match[1]}`"),
    ),
}
_PARSER = MarkdownIt("commonmark").enable("table").disable("inline")


Kind = Literal["text", "item", "row", "code"]


class Block(NamedTuple):
    kind: Kind
    text: str
    language: str = ""


@dataclass
class Section:
    heading: str
    level: int
    source: str = ""
    """As written, without its heading and its subsections."""
    blocks: list[Block] = field(default_factory=list)

    @property
    def examples(self) -> list[Block]:
        return [block for block in self.blocks if block.kind == "code"]

    @property
    def prose(self) -> str:
        return "\n".join(block.text for block in self.blocks if block.kind != "code")

    def sentences(self) -> Iterator[str]:
        for line in self.prose.splitlines():
            yield from _SENTENCE_END.split(line)


@dataclass
class Page:
    path: str
    text: str

    @classmethod
    def read(cls, root: Path, path: str) -> "Page":
        return cls(path, (root / path).read_text("utf-8-sig", "replace"))

    @cached_property
    def body(self) -> str:
        return split_frontmatter(self.text)[1]

    @cached_property
    def front(self) -> dict[str, Any]:
        """Agents accept frontmatter that is not valid YAML, such as `argument-hint: [a] [b]`."""
        written = split_frontmatter(self.text)[0]
        with suppress(RejudgeError):
            if isinstance(value := parse_yaml(written, self.path), dict):
                return value
        return {key: " ".join(value.split()).strip("\"'") for key, value in _FRONT_LINE.findall(written)}

    @property
    def title(self) -> str:
        headings = (section.heading for section in self.sections[:2] if section.level == 1)
        name = Path(self.path).parent.name if Path(self.path).stem.lower() in ("readme", "index") else ""
        return plain(str(self.front.get("title") or next(headings, name or Path(self.path).stem)))

    @cached_property
    def sections(self) -> list[Section]:
        """The first has no heading: it holds what comes before any."""
        text = self.body[:MOST_CHARACTERS]
        for pattern, replacement in _AS_MARKDOWN.get(doc_format(self.path) or "", ()):
            text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
        lines, tokens = text.split("\n"), _PARSER.parse(text)
        sections, start, depth = [Section("", 0)], 0, 0
        for before, token in zip([None, *tokens], tokens, strict=False):
            depth += token.nesting * token.type.startswith("list_item")
            if token.type in ("fence", "code_block"):
                sections[-1].blocks.append(Block("code", token.content, token.info.partition(" ")[0].lower()))
            elif token.type == "inline" and before and token.content:
                content = " ".join(_LINK.sub(r"\1", token.content).split())
                if before.type == "heading_open" and before.map:
                    sections[-1].source, start = "\n".join(lines[start : before.map[0]]).strip(), before.map[1]
                    sections.append(Section(re.sub(r"<a .*?</a>|\{ ?#.*\}", "", content).strip(), int(before.tag[1])))
                else:
                    _add(
                        sections[-1].blocks,
                        content,
                        "row" if before.tag in ("td", "th") else "item" if depth else "text",
                    )
            elif token.type == "tr_open":
                sections[-1].blocks.append(Block("row", ""))
        sections[-1].source = "\n".join(lines[start:]).strip()
        return sections

    def sentences(self) -> Iterator[str]:
        for section in self.sections:
            yield from section.sentences()


def _add(blocks: list[Block], text: str, kind: Kind) -> None:
    if kind == "row":
        text = f"{blocks.pop().text} | {text}".removeprefix(" | ")
    blocks.append(Block(kind, text))


def plain(text: str) -> str:
    """Without Markdown's bold marks and backslashes."""
    return re.sub(r"\*\*|\\(?=[_*\[\]<>])", "", text).strip()


def slug(text: str, most_words: int = 5, joiner: str = "-") -> str:
    return joiner.join(re.findall(r"[^\W_]+", text.lower())[:most_words])[:48].strip(joiner)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else "".join(text[:most].rsplit(None, 1)[:1]) + " ..."
