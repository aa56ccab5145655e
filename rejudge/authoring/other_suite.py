"""A suite whose skill or docs are not in the project: only what its own cases show can be added to it."""

from dataclasses import dataclass
from typing import Any

from rejudge.authoring import draft
from rejudge.authoring.advisor import Advisor
from rejudge.authoring.draft import Draft, Home
from rejudge.authoring.existing import Config
from rejudge.authoring.samples import Sample


@dataclass
class OtherMode:
    config: Config
    home: Home
    would_add = ""

    def __post_init__(self) -> None:
        self.subject: dict[str, Any] = {}
        self.main_source: str | None = None
        self.sources: list[str] = []

    def draft(self, advisor: Advisor) -> Draft:
        config = self.config
        blocks: dict[str, Any] = {"models": draft.models()} if config.skills or config.is_docs else {}
        if config.dataset and (sample := Sample.first_in(config.dataset)):
            lines = [f"Each case is like {sample.folder.name}:", *sample.described({})]
            blocks["dataset"] = {"schema": "".join(f"{line}\n" for line in lines)}
        absent = f"{config.subject}, which cannot be found here" if "models" in blocks else "no skill and no docs"
        return Draft(blocks, warnings=[f"{config.file.name} tests {absent}, so only its cases were read."])
