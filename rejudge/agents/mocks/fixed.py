"""A fixed mock's answer: its body, with arguments and files put in."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rejudge.agents.mocks.calls import Answer
from rejudge.agents.mocks.files import Mock
from rejudge.agents.mocks.guards import argument, as_text

_FIELD = re.compile(r"\{\{\s*(?:input\.(?P<input>[^{}\s]+)|file:(?P<file>(?:[^{}]|\{input\.[^{}]+\})+?))\s*\}\}")
_IN_NAME = re.compile(r"\{input\.([^{}]+)\}")


def answer(mock: Mock, folders: Sequence[Path], arguments: dict[str, Any]) -> Answer:
    """One pass, so that nothing which the agent sent is itself filled in."""

    def filled(field: re.Match[str]) -> str:
        if field["input"]:
            return as_text(argument(arguments, field["input"]))
        return _fixture(field["file"].strip(), folders, arguments)

    try:
        return Answer("tool_error" if mock.is_error else "ok", _FIELD.sub(filled, mock.body))
    except FileNotFoundError as error:
        return Answer("tool_error", f"Not found: {error}")


def _fixture(template: str, folders: Sequence[Path], arguments: dict[str, Any]) -> str:
    """The agent chooses part of the name, so the file must lie in the folder that the fixed part names."""
    name = _IN_NAME.sub(lambda field: as_text(argument(arguments, field[1])), template)
    fixed = os.path.dirname(template.partition("{")[0])
    for folder in reversed(folders):
        file = folder / name
        if os.path.isfile(file) and file.resolve().is_relative_to((folder / fixed).resolve()):
            return file.read_text("utf-8-sig", "replace")
    raise FileNotFoundError(name.removeprefix(f"{fixed}/"))
