"""What `analyze` is about, and which suite it writes, where the user left that out."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rejudge.authoring.docs_facts import DocsFacts
from rejudge.authoring.docs_suite import DocsMode
from rejudge.authoring.draft import Home
from rejudge.authoring.existing import Config, configs_in, new_place
from rejudge.authoring.memo import Memo
from rejudge.authoring.other_suite import OtherMode
from rejudge.authoring.rubric_suite import RubricMode
from rejudge.authoring.samples import Sample
from rejudge.authoring.skill_facts import SkillFacts
from rejudge.authoring.skill_suite import SkillMode
from rejudge.authoring.skills import Skill, Skills
from rejudge.errors import RejudgeError
from rejudge.suites import ADDITIONS
from rejudge.suites.repository import Repository
from rejudge.wording import count, some

Mode = SkillMode | DocsMode | RubricMode | OtherMode


@dataclass(frozen=True)
class Request:
    skill: str | None = None
    docs: bool = False
    recipe: Path | None = None
    rubric: bool = False
    config: Path | None = None
    update: bool = False

    @property
    def wants_docs(self) -> bool:
        return self.docs or self.recipe is not None


@dataclass
class Chooser:
    repository: Repository
    request: Request

    @cached_property
    def _skills(self) -> Skills:
        return Skills(self.repository)

    @cached_property
    def _configs(self) -> list[Config]:
        return configs_in(self.repository)

    def mode(self) -> Mode:
        request = self.request
        if request.wants_docs and (request.skill or request.rubric):
            raise RejudgeError("A suite is about a skill or about the docs. Give --skill, or --docs, but not both.")
        if request.recipe and not request.recipe.is_file():
            raise RejudgeError(f"There is no recipe {request.recipe}. For ours to copy: rejudge analyze --show-recipe")
        if request.rubric:
            return self._rubric_mode()
        if request.config and request.config.suffix not in (".yaml", ".yml"):
            raise RejudgeError(
                f"--config is the suite's file, so it should end in .yaml: {request.config.name} does not."
            )
        if existing := self._existing():
            return self._mode_of(existing)
        if request.wants_docs or not (request.skill or self._skills.all):
            return self._docs_mode(self._new_home("docs"))
        skill = self._skill()
        return self._skill_mode(skill, self._new_home(skill.name))

    def _new_home(self, name: str) -> Home:
        root = self.repository.root
        if (place := self.request.config or new_place(root, name, self._configs)).exists():
            taken = Config.read(place)
            raise RejudgeError(f"{taken.file.name} tests {taken.subject}. Give --config a file for the new suite.")
        return Home(root, place)

    def _existing(self) -> Config | None:
        """The suite that is about what was asked for."""
        request = self.request
        first = request.config or self.repository.root / "eval.yaml"
        among = [Config.read(first)] if first.exists() else []
        among += [one for one in self._configs if one.path != first] if not request.config else []
        is_meant = request.config is not None or request.update
        fitting = among
        if request.skill:
            fitting = [one for one in among if self._tests(one, request.skill)]
            if is_meant and len(among) == 1 and not any(map(among[0].get, ("execution", "skill", "generation"))):
                fitting = among  # It has only judges so far.
        elif request.wants_docs:
            fitting = [one for one in among if one.is_docs or (is_meant and len(among) == 1 and not one.skills)]
        if among and not fitting and is_meant:
            wanted = f"'{request.skill}'" if request.skill else "the docs"
            raise RejudgeError(
                f"{among[0].file.name} tests {among[0].subject}, not {wanted}, and was left as it is. "
                "For a new suite, drop --update and give no --config, or a new one."
            )
        if len(fitting) > 1 and fitting[0].path != first:
            raise RejudgeError(f"Give --config one of these suites: {some((one.file.name for one in fitting), 10)}.")
        return next(iter(fitting), None)

    def _tests(self, config: Config, wanted: str) -> bool:
        if not (texts := {skill.page.text for skill in self._skills.matching(wanted)}):
            return wanted in config.skills
        return any(skill.page.text in texts for skill in config.tested(self._skills))

    def _mode_of(self, config: Config) -> Mode:
        home = Home(self.repository.root, config.path)
        if self.request.wants_docs or config.is_docs:
            return self._docs_mode(home, config)
        wanted = self.request.skill or next(iter(config.skills), None)
        if wanted and (found := self._skills.matching(wanted)):
            own = [skill for skill in config.tested(self._skills) if skill in found]
            return self._skill_mode(own[0] if len(own) == 1 else self._skills.find(wanted), home, config)
        return OtherMode(config, home)

    def _skill(self) -> Skill:
        if self.request.skill:
            return self._skills.find(self.request.skill)
        if len(tops := self._skills.tops()) == 1:
            return tops[0]
        if not tops:
            raise RejudgeError(f"There is no SKILL.md under {self.repository.root}. Run this in your project's root.")
        raise RejudgeError(
            f"There are {count(len(self._skills.all), 'skill')}: {some((one.name for one in self._skills.all), 8)}. "
            "Give one with --skill NAME, see which need a suite with --assess, or test the docs with --docs."
        )

    def _skill_mode(self, skill: Skill, home: Home, config: Config | None = None) -> SkillMode:
        if config is None:
            sample = Sample.of_skill(skill, self._skills.all, [one.dataset for one in self._configs if one.dataset])
        elif (noted := Memo.read(home.memo).front).get("sources") and not noted.get("sample"):
            sample = None  # Its cases were made from the schema, and have nothing to add to it.
        else:
            sample = Sample.first_in(config.dataset) if config.dataset else None
        return SkillMode(SkillFacts(self._skills.chain(skill), sample), home)

    def _docs_mode(self, home: Home, config: Config | None = None) -> Mode:
        earlier = Memo.read(home.memo).front.get("recipe")
        recipe = self.request.recipe or (home.root / str(earlier) if earlier else None)
        facts = DocsFacts(self.repository, home.from_root(recipe) if recipe else None)
        if not facts.guides and config:
            return OtherMode(config, home)
        if not facts.guides:
            raise RejudgeError(f"There are no docs or skills under {home.root}. Run this in your project's root.")
        return DocsMode(facts, home, recipe if recipe and recipe.is_file() else None)

    def _rubric_mode(self) -> RubricMode:
        skill, root, given = self._skill(), self.repository.root, self.request.config
        folder = given.parent if given and given.suffix else given or root / "evals" / skill.dir_name
        if (folder / "eval.yaml").exists() or folder == root:
            raise RejudgeError("A rubric suite needs a folder of its own. Give --config one, such as evals/NAME.")
        home = Home(root, folder / ADDITIONS)
        if (other := Memo.read(home.memo).front.get("skill")) not in (None, skill.name):
            raise RejudgeError(f"{os.path.relpath(folder)} tests the skill '{other}'. Give another --config.")
        return RubricMode(skill, home)
