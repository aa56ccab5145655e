"""eval.md: what an analysis found, and the hashes by which it is known to be fresh."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rejudge.authoring.pages import Page
from rejudge.authoring.suite_text import as_yaml, editable_text
from rejudge.digests import digest_of
from rejudge.masking import masked
from rejudge.yaml_file import split_frontmatter

_START, _END = "<!-- rejudge analyze rewrites from here -->", "<!-- to here -->"
# A start whose end was deleted must not reach over the user's text to the next end.
_OURS = re.compile(f"{_START}(?:(?!{_START}).)*?{_END}", re.DOTALL)
_OF_ANY_MODE = ("skill", "skill_hash", "type", "documentation_hash", "doc_list_hash", "recipe", "repo_type", "sample")


def short_hash(data: bytes) -> str:
    return digest_of(data)[:12]


def hashes(root: Path, paths: Iterable[str]) -> dict[str, str]:
    return {path: short_hash((root / path).read_bytes()) for path in paths}


@dataclass
class Memo:
    path: Path
    front: dict[str, Any]
    page: Page
    newline: str

    @classmethod
    def read(cls, path: Path) -> "Memo":
        text = editable_text(path) if path.is_file() else ""
        page = Page(path.name, text.removeprefix("\ufeff").replace("\r\n", "\n"))
        return cls(path, page.front, page, "\r\n" if "\r\n" in text else "\n")

    def mapping(self, key: str) -> dict[str, Any]:
        return value if isinstance(value := self.front.get(key), dict) else {}

    def changes(self, now: dict[str, Any]) -> list[str]:
        """Why it is stale, if it is."""
        if "sources" not in self.front:
            return [f"{self.path.name} has no hashes of what it is about" if self.front else f"no {self.path.name}"]
        then, sources = self.mapping("sources"), now["sources"]
        moved = [path for path in {**sources, **then} if then.get(path) != sources.get(path)]
        words = {(True, True): "changed", (False, True): "is new", (True, False): "is gone"}
        reasons = [f"{path} {words[path in then, path in sources]}" for path in moved]
        return reasons or [f"its {key} differs" for key, value in now.items() if self.front.get(key) != value]

    def wrote(self, file: Path) -> bool:
        """Whether the file is still just as `analyze` left it, so that no work of the user's is in it."""
        return self.mapping("written").get(file.name) == short_hash(file.read_bytes())

    def text(self, front: dict[str, Any], findings: dict[str, list[str]]) -> str:
        """The user's own keys, comments and paragraphs stay."""
        stamp = {"analyzed_at": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
        sections = (
            f"## {heading}\n\n" + "".join(f"- {' '.join(line.replace('<!--', '').split())}\n" for line in lines)
            for heading, lines in findings.items()
            if lines
        )
        ours = "\n".join([f"{_START}\n", *map(masked, sections), _END])
        body, replaced = _OURS.subn(lambda _: ours, self.page.body, count=1)
        body = (body if replaced else f"{body}\n\n{ours}").strip()
        own = _without(split_frontmatter(self.page.text)[0] or "---\n", [*_OF_ANY_MODE, *stamp, *front])
        return f"{own}{as_yaml(stamp | front)}---\n{body}\n".replace("\n", self.newline)


def _without(frontmatter: str, keys: list[str]) -> str:
    """Less these keys and their values, but not the comment lines among them."""
    entry = rf"(?m)^(?:{'|'.join(keys)}):.*\n(?:(?:[ #-].*)?\n)*"
    return re.sub(entry, lambda match: "".join(re.findall(r"(?m)^#.*\n", match[0])), frontmatter)
