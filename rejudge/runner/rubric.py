from pathlib import Path

from rejudge.llm import Client, Question
from rejudge.schemas.suite import Suite


def questions(suite: Suite, trials: int) -> list[Question]:
    raise NotImplementedError


def make_runs(suite: Suite, client: Client, trials: int, folder: Path, no_llm: bool) -> Path:
    raise NotImplementedError
