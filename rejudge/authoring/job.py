"""What every way of making cases works with."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rejudge.authoring.advisor import Advisor
from rejudge.authoring.cases import Intake, NewCase
from rejudge.authoring.existing import Config
from rejudge.authoring.generation import Generation
from rejudge.authoring.pages import shortened, slug
from rejudge.suites.repository import Repository, walk
from rejudge.yaml_file import as_json

_MOST_TOLD = 60
_SCHEMA_FIELD = re.compile(r"(?m)^ {2}- (\w+)( \(optional\))?:")


@dataclass
class Job:
    config: Config
    generation: Generation
    intake: Intake
    advisor: Advisor
    notes: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """The model's cases that failed a check, and why."""
    invented: list[str] = field(default_factory=list)

    @cached_property
    def repository(self) -> Repository:
        return walk(self.intake.root)

    @property
    def schema(self) -> str:
        return str(self.config.get("dataset", "schema") or "")

    @cached_property
    def fields(self) -> dict[str, bool]:
        """Of a case's input, and whether each is required: as the templates use them, the cases, or the schema."""
        called = (one.input for one in self.intake.cases.values() if isinstance(one.input, dict))
        sample = next((input for input in called if "raw_prompt" not in input), {})
        of_cases = {str(name): False for name in sample if not str(name).startswith("expected_")}
        lines = _SCHEMA_FIELD.findall(self.schema.partition("\n- ")[0])
        return (
            of_cases | self.config.placeholders or {name: not optional for name, optional in lines} or {"prompt": True}
        )

    @cached_property
    def externals(self) -> dict[str, str]:
        """The value that stands for each field which must exist in another system."""
        found: dict[str, str] = {}
        for mark in re.finditer(r"\[EXTERNAL: *([^\]]+)\]", self.schema):
            before = re.split(r"\n\s*[-*] ", self.schema[: mark.start()])[-1]
            words = re.findall(r"\w+", before)
            named = words[:1] if words and words[0] in self.fields else [one for one in words if one in self.fields]
            found |= {name: f"TODO_{slug(f'{mark[1]} {name}', 9, '_').upper()}" for name in named[-1:]}
        return found

    def told(self) -> dict[str, Any]:
        """What a model should know of the dataset."""
        inputs = [shortened(as_json(case.input), 300) for case in self.intake.cases.values()]
        return {"schema": self.schema, "existing cases": inputs[-_MOST_TOLD:]}

    def take(self, cases: Iterable[NewCase], most: int, stamp: dict[str, Any], by_model: bool = False) -> int:
        """Offer cases to the dataset until it has taken `most`."""
        taken, offered = 0, iter(cases)
        while taken < most and (case := next(offered, None)):
            case.annotations = (
                stamp | case.annotations | stamp | ({"written_by": self.advisor.model} if by_model else {})
            )
            if "raw_prompt" not in case.input:
                case.input |= self.externals
            if not (fault := self.intake.offer(case)):
                taken += 1
            elif by_model:
                self.refused.append(f"'{case.title}': {fault}")
        return taken
