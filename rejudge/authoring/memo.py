"""eval.md: what an analysis found, and the hashes by which it is known to be fresh."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rejudge.authoring.pages import Page
from rejudge.authoring.suite_text import as_yaml
from rejudge.digests import digest_of
from rejudge.masking import masked

_START, _END = "<!-- rejudge analyze rewrites from here -->", "<!-- to here -->"
_OURS = re.compile(f"{_START}.*?{_END}", re.DOTALL)


def short_hash(data: bytes) -> str:
    return digest_of(data)[:12]


def hashes(root: Path, paths: Iterable[str]) -> dict[str, str]:
    return {path: short_hash((root / path).read_bytes()) for path in paths}


@dataclass
class Memo:
    path: Path
    front: dict[str, Any]
    body: str

    @classmethod
    def read(cls, path: Path) -> "Memo":
        page = Page.read(path.parent, path.name) if path.is_file() else Page("", "")
        return cls(path, page.front, page.body)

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
        """The user's own keys and paragraphs stay."""
        stamp = {"analyzed_at": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
        sections = (
            f"## {heading}\n\n" + "".join(f"- {' '.join(line.replace('<!--', '').split())}\n" for line in lines)
            for heading, lines in findings.items()
            if lines
        )
        ours = "\n".join([f"{_START}\n", *map(masked, sections), _END])
        body, replaced = _OURS.subn(lambda _: ours, self.body, count=1)
        return (
            f"---\n{as_yaml(self.front | stamp | front)}---\n"
            + (body if replaced else f"{body}\n\n{ours}").strip()
            + "\n"
        )
