"""Plain search over a docs folder: what a docs server must beat. The web tools imitate a site, with no network."""

import math
import re
from collections import Counter
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, unquote

from rejudge.agents.builtin.access import Access
from rejudge.agents.builtin.files import texts_under
from rejudge.agents.builtin.tool import Tool, ToolError
from rejudge.schemas.work import Setup

LOCAL, WEB = ("search_raw_docs", "read_raw_doc"), ("web_search", "fetch_webpage")
SITE = "https://docs.invalid/"
PAGE_CHARACTERS = 12_000
_WORD = re.compile(r"[^\W_]+")


def tools(folder: Path | None) -> list[Tool]:
    corpus = _Corpus(folder) if folder else None
    return [Tool.of(name, getattr(corpus, name)) for name in LOCAL + WEB if corpus]


class _Corpus:
    def __init__(self, folder: Path) -> None:
        self._access = Access(folder, (), Setup())

    def search_raw_docs(self, query: str, limit: int = 5) -> str:
        """Search the documentation by keywords. It gives each page's path, and its lines that match best."""
        return self._results([(path, path) for path in self._ranked(query, limit)], query)

    def read_raw_doc(self, path: str, offset: int = 0) -> str:
        """Read a page of the documentation by its path, from the character `offset`."""
        if (text := self._pages.get(path.removeprefix("./"))) is None:
            raise ToolError("There is no such page.")
        end = max(offset, 0) + PAGE_CHARACTERS
        return text[max(offset, 0) : end] + f"\n[The page goes on at offset {end}.]" * (end < len(text))

    def web_search(self, query: str, limit: int = 5) -> str:
        """Search the web. It gives each page's URL, and a snippet."""
        return self._results([(SITE + quote(path), path) for path in self._ranked(query, limit)], query)

    def fetch_webpage(self, url: str, offset: int = 0) -> str:
        """Fetch a page that web_search gave, from the character `offset`."""
        return self.read_raw_doc(unquote(url.partition("#")[0].removeprefix(SITE)), offset)

    @cached_property
    def _pages(self) -> dict[str, str]:
        return {self._access.shown(file): text for file, text in texts_under(self._access, self._access.workspace)}

    @cached_property
    def _counts(self) -> dict[str, Counter[str]]:
        return {path: Counter(_words(f"{path} {text}")) for path, text in self._pages.items()}

    def _ranked(self, query: str, limit: int) -> list[str]:
        """By BM25, so that a docs server gains nothing from a control that is merely bad."""
        sizes = {path: counts.total() for path, counts in self._counts.items()}
        usual = sum(sizes.values()) / (len(sizes) or 1)
        scores: dict[str, float] = {}
        for word in sorted(set(_words(query))):
            holding = {path: counts[word] for path, counts in self._counts.items() if word in counts}
            rarity = math.log(1 + (len(sizes) - len(holding) + 0.5) / (len(holding) + 0.5))
            for path, times in holding.items():
                scores[path] = scores.get(path, 0) + rarity * times / (times + 0.3 + 0.9 * sizes[path] / usual)
        return sorted(scores, key=lambda path: (-scores[path], path))[: min(max(limit, 1), 20)]

    def _results(self, found: list[tuple[str, str]], query: str) -> str:
        wanted, results = set(_words(query)), []
        for name, path in found:
            hits = [(len(wanted.intersection(_words(line))), line.strip()) for line in self._pages[path].split("\n")]
            best = [f"  {line[:200]}" for words, line in sorted(hits, key=lambda hit: -hit[0])[:3] if words]
            results.append("\n".join([name, *best]))
        return "\n\n".join(results) or "No results."


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())
