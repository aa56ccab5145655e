"""A case that the project already has, from which a dataset's schema is read."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rejudge.authoring.pages import Page
from rejudge.authoring.skills import Skill
from rejudge.suites.dataset import CASE_FILES
from rejudge.yaml_file import parse_yaml

_INPUTS = ("input.yaml", "input.yml", "input.json", "input.md", "input.txt")
_HOMES = re.compile(r"(^|/)([\w-]*cases|fixtures|examples|datasets?|evals?|tests/data)/")
_MOST_FILES = 40
_KINDS = {str: "text", bool: "true or false", int: "a number", float: "a number", list: "a list", dict: "a map"}


@dataclass
class Sample:
    folder: Path
    pages: list[Page]
    """Every file of it, by its path in the case."""

    @classmethod
    def read(cls, folder: Path) -> "Sample":
        files = sorted(
            (one for one in folder.rglob("*") if one.is_file() and not one.is_symlink() and one.name != ".DS_Store"),
            key=lambda one: (one.name not in CASE_FILES, len(one.parts), one),
        )
        return cls(folder, [Page.read(folder, one.relative_to(folder).as_posix()) for one in files[:_MOST_FILES]])

    @classmethod
    def first_in(cls, dataset: Path) -> "Sample | None":
        return next((cls.read(file.parent) for file in sorted(dataset.glob("*/input.yaml"))), None)

    @classmethod
    def of_skill(cls, skill: Skill, others: Collection[Skill], taken: Collection[Path]) -> "Sample | None":
        """One that lies with the skill or bears its name, else one that no other skill or suite can claim."""
        root, rivals = skill.repository.root, {other.dir_name for other in others} - {skill.dir_name}
        inputs = [
            one for one in map(Path, skill.repository.ending_in(*_INPUTS)) if _HOMES.search(f"{one.parent.parent}/")
        ]
        free = [one for one in inputs if one.name in _INPUTS and (root / one).parents[1] not in taken]
        named = [one for one in free if skill.dir_name in one.parts]
        found = named or [one for one in free if not rivals.intersection(one.parts)]
        return cls.read(root / min(found, key=lambda one: _INPUTS.index(one.name)).parent) if found else None

    @property
    def is_case(self) -> bool:
        """Whether `run` can take it as it is."""
        return bool(self.fields("input.yaml"))

    @property
    def companions(self) -> list[str]:
        """What the agent needs beside its input. A file that holds the answer must stay out of its workspace."""
        keys = {str(value).split("/")[0] for value in self.fields("annotations.yaml").values()}
        tops = dict.fromkeys(page.path.split("/")[0] for page in self.pages)
        answers = re.compile(r"(?i)expect|reference|gold|answer|solution|output|readme")
        return [name for name in tops if name not in (*CASE_FILES, *keys) and not answers.search(name)]

    def fields(self, name: str) -> dict[str, Any]:
        texts = (page.text for page in self.pages if page.path == name and name.endswith((".yaml", ".yml", ".json")))
        value = parse_yaml(next(texts, ""), os.path.relpath(self.folder / name))
        return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {}

    def described(self, marks: dict[str, str]) -> list[str]:
        """A line for each file and field. `marks` follow the fields that they name."""
        lines = []
        for page in self.pages:
            lines.append(f"- {page.path}")
            for name, value in self.fields(page.path).items() if page.path in (*CASE_FILES, *_INPUTS) else ():
                lines.append(f"  - {name}: {_KINDS.get(type(value), 'text')} {marks.get(name, '')}".rstrip())
        return lines
