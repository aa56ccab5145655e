"""A suite's `generation` block, and the seeds that ship with rejudge."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from rejudge.authoring.advisor import TEXT, many, one_of, prompt
from rejudge.errors import suggest
from rejudge.schemas.suite import Model
from rejudge.suites.problems import Problems

_LEVEL = one_of("simple", "medium", "complex")


@dataclass(frozen=True)
class Builtin:
    about: str
    annotations: dict[str, Any]
    """The schema of each, beside `expected_files` and `expected_mentions`."""


BUILTINS = {
    "docs/navigation": Builtin(
        "Does the agent find the page that answers a question?",
        {"topic": TEXT, "difficulty": one_of("easy", "medium", "hard")},
    ),
    "docs/authoring": Builtin(
        "Does it write a new piece in the documented form?",
        {"expected_structure": many(TEXT), "expected_patterns": many(TEXT), "content_type": TEXT, "complexity": _LEVEL},
    ),
    "docs/anti-pattern": Builtin(
        "Does it turn down what the docs forbid?",
        {"expected_constraint": TEXT, "correct_approach": TEXT, "severity": one_of("high", "medium", "low")},
    ),
    "docs/component-usage": Builtin(
        "Does it use an API as documented?",
        {
            "expected_api": TEXT,
            "expected_example_type": one_of("yaml", "code", "json", "command"),
            "expected_fields": many(TEXT),
            "use_case": TEXT,
        },
    ),
    "docs/architecture": Builtin(
        "Does it explain how the parts work together?",
        {"expected_components": many(TEXT), "expected_interactions": many(TEXT), "complexity": _LEVEL},
    ),
}


def instructions_of(builtin: str) -> str:
    return prompt(f"seeds/{builtin.removeprefix('docs/')}")


class Seed(Model):
    """One kind of case, and how many of it the dataset should have."""

    category: Annotated[str, Field(min_length=1)]
    count: Annotated[int, Field(ge=1, le=100)] = 1
    description: str = ""
    builtin: Annotated[str | None, Field(examples=list(BUILTINS))] = None
    prompt_file: str | None = None
    prompt: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(map(bool, (self.builtin, self.prompt_file, self.prompt))) != 1:
            raise ValueError("a seed needs exactly one of builtin, prompt_file and prompt")
        if self.builtin and self.builtin not in BUILTINS:
            raise ValueError(f"there is no builtin seed '{self.builtin}'. {suggest(self.builtin, BUILTINS)[:-1]}")
        return self


class Generation(Model):
    """How `rejudge generate` makes cases."""

    strategy: Literal["skill", "synthetic", "from-traces"] = "skill"
    seeds: tuple[Seed, ...] = ()
    context: str | dict[str, Any] = ""


def generation_of(written: dict[str, Any], problems: Problems) -> Generation | None:
    """None if it has errors. Older suites keep their seeds and context under `dataset`."""
    block, dataset = written.get("generation"), written.get("dataset")
    if block is None and isinstance(dataset, dict) and isinstance(older := dataset.get("test_categories"), list):
        seeds = [
            one | {"category": one.get("name"), "builtin": str(one.get("template")).replace("builtin:", "docs/")}
            for one in older
            if isinstance(one, dict)
        ]
        block = {"strategy": "synthetic", "seeds": seeds, "context": dataset.get("domain")}
    elif isinstance(block, dict) and isinstance(listed := block.get("seeds"), list):
        for index, seed in enumerate(listed):
            problems.unknown_keys(["generation", "seeds", index], seed, Seed.model_fields)
        if None in [problems.validated(["generation", "seeds", n], seed, Seed) for n, seed in enumerate(listed)]:
            return None
    generation = problems.validated(["generation"], block or {}, Generation)
    if generation and bool(generation.seeds) != (generation.strategy == "synthetic"):
        problems.error(["generation", "strategy"], "`seeds` and `strategy: synthetic` need each other.")
        return None
    return generation
