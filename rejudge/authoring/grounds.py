"""Telling a path that was observed from one that a model made up."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from rejudge.suites.repository import Repository

Value = TypeVar("Value")

_SUFFIXES = "md|mdx|rst|adoc|txt|ya?ml|jsonl?|toml|ini|cfg|csv|tsv|xml|html|css|pdf|png|svg|log|sql|py|sh|rb|go|rs|java"
_FILE = re.compile(rf".*/.*\w\.[A-Za-z]\w*|.*\w\.(?i:{_SUFFIXES})|[^A-Z]*\w\.([cm]?[jt]sx?|c|h|cpp)")
_URL = re.compile(r"\b\w+://\S+")


def is_file_name(word: str) -> bool:
    return _FILE.fullmatch(word) is not None


@dataclass
class Grounds:
    """A path is grounded if the repository has it, or if a text that was read from the repository names it."""

    repository: Repository
    observed: str
    invented: list[str] = field(default_factory=list)
    """All that were found."""

    def is_doc(self, path: str) -> bool:
        """A field that names a doc needs the file itself: a page may well link to one that is gone."""
        if path not in self.repository.docs:
            self.invented.append(path)
        return path in self.repository.docs

    def holds(self, value: Any) -> bool:
        invented = [path for text in strings(value) for path in self._paths(text) if not self._exists(path)]
        self.invented += invented
        return not invented

    def kept(self, values: Iterable[Value]) -> list[Value]:
        """A value that names an invented path goes whole, since the rest of it rests on that."""
        return [value for value in values if self.holds(value)]

    def _paths(self, text: str) -> Iterator[str]:
        for found in re.findall(r"[\w./-]+", _URL.sub(" ", text).replace("\\", "/")):
            word = re.sub(r"^(\.*/)+", "", found.rstrip("."))
            top, slash, rest = word.partition("/")
            is_folder = slash and (not rest or word.endswith("/") or (self.repository.root / top[:200]).is_dir())
            if is_file_name(word) or (is_folder and re.search(r"[A-Za-z]{2}", word)):
                yield word

    def _exists(self, path: str) -> bool:
        if re.search(rf"(?<![\w.-]){re.escape(path.rstrip('/'))}(?![\w-]|\.\w)", self.observed):
            return True
        if is_file_name(path):
            named = self.repository.ending_in(path.rpartition("/")[2].lower())
            return any(f"/{file}".endswith(f"/{path}") for file in named)
        return len(path) < 200 and (self.repository.root / path).exists()


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for part in (*value, *value.values()) if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from strings(part)
