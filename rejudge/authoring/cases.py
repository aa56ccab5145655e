"""A new case, the checks that it must pass, and the dataset that takes it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from rejudge.authoring.grounds import strings
from rejudge.authoring.pages import slug
from rejudge.authoring.suite_text import as_yaml
from rejudge.schemas.suite import Suite
from rejudge.suites.repository import text_of
from rejudge.wording import some

NEAR = 0.8
"""The share of their words that two inputs must have in common to be one case."""
TODO = re.compile(r"\bTODO_[A-Z0-9_]+")
_COMMON = re.compile(r"\b(an?|the|i|we|you|my|our|is|are|do|does|can|to|of|in|on|for|and|it|this|please|how|what)\b")


@dataclass
class NewCase:
    title: str
    input: dict[str, Any]
    annotations: dict[str, Any]
    files: dict[str, bytes] = field(default_factory=dict)
    doubts: int = 0
    """How many things speak against it, as a case that code drew from a page."""


def listed(value: Any) -> list[str]:
    return [str(one) for one in (value if isinstance(value, list) else [value]) if one is not None]


def says(text: str, phrase: str) -> bool:
    """Whether it has the phrase as whole words, in any case."""
    words = r"\s+".join(map(re.escape, phrase.split()))
    return re.search(rf"(?i)(?<!\w){words}(?!\w)", text) is not None


def absent_files(annotations: dict[Any, Any], root: Path) -> list[str]:
    return [path for path in listed(annotations.get("expected_files")) if not os.path.isfile(root / path)]


def unfair(input: Any, annotations: dict[Any, Any], root: Path) -> Iterator[str]:
    """What would make a right answer fail, or a wrong one pass."""
    asked = _asked(input)
    files, mentions = listed(annotations.get("expected_files")), listed(annotations.get("expected_mentions"))
    if files and not absent_files(annotations, root):
        text = " ".join(" ".join(text_of(root / path) for path in files).lower().split())
        if unfounded := [word for word in mentions if " ".join(word.lower().split()) not in text]:
            yield f"its expected files never mention {some(map(repr, unfounded))}"
    if given := [word for word in (*mentions, *(Path(path).name for path in files)) if says(asked, word)]:
        yield f"its input gives away {some(map(repr, given))}"


class Inputs:
    """Finds near-duplicates. Inputs that quote different names are about different things, however alike they are."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[set[str], set[str]]] = {}

    def add(self, name: str, input: Any) -> None:
        self._known[name] = _words_and_names(input)

    def like(self, input: Any) -> str | None:
        words, names = _words_and_names(input)
        for id, (other, other_names) in self._known.items():
            if names <= other and other_names <= words and len(words & other) >= NEAR * len(words | other):
                return id
        return None


def _asked(input: Any) -> str:
    """The text of an input, less any key that was put there."""
    if isinstance(input, dict):
        input = [value for name, value in input.items() if not str(name).startswith("expected_")]
    return " ".join(strings(input))


def _words_and_names(input: Any) -> tuple[set[str], set[str]]:
    def words(text: str) -> set[str]:
        return {word.removesuffix("s") for word in re.findall(r"\w+", _COMMON.sub("", text.lower()))}

    text = _asked(input)
    return words(text), words(" ".join(re.findall(r"`[^`]{1,80}`|“[^”]{1,80}”", text)))


class Intake:
    """A suite's cases, and those that are to join them."""

    def __init__(self, suite: Suite, folder: Path) -> None:
        self.root, self.folder = suite.workdir, folder
        loaded = {id: source.load() for id, source in suite.cases.items()}
        self.cases = {id: NewCase(id, case.input, case.annotations) for id, case in loaded.items()}
        self.new: dict[str, NewCase] = {}
        self._inputs = Inputs()
        for id, case in self.cases.items():
            self._inputs.add(id, case.input)
        numbers = (int(match[1]) for id in self.cases if (match := re.match(r"(?:case-)?(\d+)", id)))
        self._number = max(numbers, default=0)

    def having(self, key: str, value: Any) -> int:
        return sum(case.annotations.get(key) == value for case in self.cases.values())

    def expected_files(self) -> set[str]:
        return {path for case in self.cases.values() for path in listed(case.annotations.get("expected_files"))}

    def offer(self, case: NewCase, may_repeat: bool = False) -> str | None:
        """Why it is refused, if it is."""
        whole = [*case.input.values(), *(data.decode(errors="replace") for data in case.files.values())]
        if not any(text.strip() for text in strings(whole)):
            return "it has no input"
        if absent := absent_files(case.annotations, self.root):
            return f"there is no {some(absent)}"
        if fault := next(unfair(case.input, case.annotations, self.root), None):
            return fault
        if not may_repeat and (twin := self._inputs.like(whole)):
            return f"it is nearly the same as {twin}"
        self._number += 1
        id = f"case-{self._number:03}-{slug(case.title, 6)}".rstrip("-")
        self.cases[id] = self.new[id] = case
        self._inputs.add(id, whole)
        return None

    def write(self) -> None:
        """A case appears whole, and a rename never replaces a folder that has files."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for id, case in self.new.items():
            key = {name: value for name, value in case.annotations.items() if value not in ("", [], None)}
            texts = {"input.yaml": as_yaml(case.input), "annotations.yaml": as_yaml(key)}
            scratch = Path(mkdtemp(prefix=".new-", dir=self.folder))
            for name, data in (case.files | {name: text.encode() for name, text in texts.items()}).items():
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / name).write_bytes(data)
            scratch.chmod(self.folder.stat().st_mode)
            scratch.rename(self.folder / id)
