"""A mock's body, with arguments and files put in."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rejudge.agents.mocks.guards import argument, as_text

_FIELD = re.compile(r"\{\{\s*(?:input\.(?P<input>[^{}\s]+)|file:(?P<file>(?:[^{}]|\{input\.[^{}]+\})+?))\s*\}\}")
_IN_NAME = re.compile(r"\{input\.([^{}]+)\}")


def filled(body: str, folders: Sequence[Path], arguments: dict[str, Any]) -> str:
    """One pass, so that nothing which the agent sent is itself filled in. Raises FileNotFoundError."""

    def value(field: re.Match[str]) -> str:
        if field["input"]:
            return as_text(argument(arguments, field["input"]))
        return _fixture(field["file"].strip(), folders, arguments)

    return _FIELD.sub(value, body)


def with_files(body: str, folders: Sequence[Path]) -> str:
    """Only those that no argument chooses. Raises FileNotFoundError."""

    def value(field: re.Match[str]) -> str:
        return _fixture(name, folders, {}) if (name := (field["file"] or "").strip()) and "{" not in name else field[0]

    return _FIELD.sub(value, body)


def places(body: str) -> Iterator[str]:
    """The files that it names, and the folders from which an argument chooses one."""
    for name in (field["file"].strip() for field in _FIELD.finditer(body) if field["file"]):
        yield _folder_of(name) if "{" in name else name


def _folder_of(template: str) -> str:
    return os.path.dirname(template.partition("{")[0])


def _fixture(template: str, folders: Sequence[Path], arguments: dict[str, Any]) -> str:
    """A file that the agent chooses must lie in the folder that the fixed part names, and be no mock's own."""
    name = _IN_NAME.sub(lambda field: as_text(argument(arguments, field[1])), template)
    fixed = _folder_of(template)
    for folder in (folder for folder in reversed(folders) if os.path.isfile(folder / name)):
        file = (folder / name).resolve()
        is_mock = file.parent == folder.resolve() and file.suffix.lower() == ".md"
        if "{" not in template or (file.is_relative_to((folder / fixed).resolve()) and not is_mock):
            return file.read_text("utf-8-sig", "replace")
    raise FileNotFoundError(name.removeprefix(f"{fixed}/"))
