"""The suites that a project already has, and where a new one goes."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rejudge.authoring.pages import slug
from rejudge.authoring.skills import Skill, Skills
from rejudge.errors import RejudgeError
from rejudge.suites.project import Project
from rejudge.suites.repository import Repository
from rejudge.yaml_file import YamlFile, value_at

_USUAL = re.compile(r"(^|/)(eval(-[^/]+)?\.yaml|evals?/[^/]+\.yaml)$")
_NEVER = re.compile(r"(^|/)(tests?|fixtures|[\w-]*cases|runs)/|(^|/)rejudge\.yaml$")


@dataclass(frozen=True)
class Config:
    """An eval.yaml as it is written, which need not load."""

    path: Path
    file: YamlFile

    @classmethod
    def read(cls, path: Path) -> "Config":
        file = YamlFile(path.read_bytes(), os.path.relpath(path))
        if not isinstance(file.value, dict):
            raise RejudgeError(f"{file.name} is not a suite: it should hold `key: value` lines. Give another file.")
        return cls(path.parent.resolve() / path.name, file)

    def get(self, *keys: str) -> Any:
        return value_at(self.file.value, keys)

    def listed(self, *keys: str) -> list[Any]:
        value = self.get(*keys)
        return value if isinstance(value, list) else [value] if value else []

    @property
    def skills(self) -> list[str]:
        """Without their plugins' prefixes."""
        steps = [step.get("skill") for step in self.listed("execution", "steps") if isinstance(step, dict)]
        names = [self.get("execution", "skill") or self.get("skill"), *steps]
        return [str(name).rpartition(":")[2] for name in names if name]

    def tested(self, skills: Skills) -> list[Skill]:
        """Of several skills with the name that it gives, those that its agent is given."""
        alike = [skill for name in self.skills for skill in skills.called(name)]
        named = [*self.listed("runner", "plugin_dirs"), *self.listed("runner", "skill_dirs")] or [".claude/skills"]
        homes = {home.resolve() for name in named if (home := self.file_named(str(name)))}
        return [one for one in alike if homes.intersection((one.repository.root / one.page.path).parents)] or alike

    @property
    def is_docs(self) -> bool:
        in_repo = self.get("runner", "workspace_mode") == "repo" or self.get("generation", "seeds")
        return bool(in_repo) and not self.skills

    @property
    def subject(self) -> str:
        return f"the skill '{self.skills[0]}'" if self.skills else "the docs" if self.is_docs else "no skill"

    @property
    def placeholders(self) -> dict[str, bool]:
        """The input fields that its prompts and arguments use, and whether each is required."""
        blocks = [self.get("execution"), *self.listed("execution", "steps")]
        texts = [str(one.get(key) or "") for one in blocks if isinstance(one, dict) for key in ("prompt", "arguments")]
        found: dict[str, bool] = {}
        for text in texts:
            if "{{" in text or "{%" in text:
                found |= dict.fromkeys(re.findall(r"\binput(?:\.get\(['\"]|\[['\"]|\.)(\w+)", text), False)
                found |= dict.fromkeys(re.findall(r"\{\{ *input\.(\w+) *\}\}", text) if "{%" not in text else (), True)
            else:
                found |= {name: not mark for name, mark in re.findall(r"\{(\w+)(\?)?\}", text)}
        return found

    @property
    def workspace_files(self) -> list[Any]:
        return self.listed("dataset", "workspace", "files")

    def file_named(self, name: str) -> Path | None:
        """Beside the suite, or in a folder above it."""
        return next((base / name for base in Project.of(self.path).search_path if os.path.exists(base / name)), None)

    @property
    def dataset(self) -> Path | None:
        """Its folder, or where that would be made."""
        if not (given := self.get("dataset", "path")):
            return None
        return self.file_named(str(given)) or self.path.parent / str(given)


def configs_in(repository: Repository) -> list[Config]:
    """The nearest to the root first."""
    found = []
    for path in sorted(repository.ending_in(".yaml"), key=lambda path: path.count("/")):
        if _USUAL.search(path) and not _NEVER.search(path):
            with suppress(RejudgeError):
                found.append(Config.read(repository.root / path))
    return [one for one in found if any(map(one.get, ("judges", "execution", "skill")))]


def new_place(root: Path, name: str, others: list[Config]) -> Path:
    """The first suite is eval.yaml. Later ones get a folder in eval/, or a file beside those that have none."""
    if not others and not (root / "eval.yaml").exists():
        return root / "eval.yaml"
    is_flat = any(one.path.parent == root / "eval" and one.path.stem != "eval" for one in others)
    return root / "eval" / (f"{slug(name, 8) or 'skill'}.yaml" if is_flat else f"{slug(name, 8) or 'skill'}/eval.yaml")
