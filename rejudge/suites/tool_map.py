"""The `tools:` key of a suite: which argument of which tool names a doc that the call reads."""

import re
from pathlib import Path
from typing import Any

from pydantic import Field

from rejudge.schemas.capture import ToolRead
from rejudge.schemas.suite import Model
from rejudge.suites.problems import Problems
from rejudge.yaml_file import YamlFile

_KEYS = ("argument", "from", "to")


class _Rule(Model):
    argument: str = Field(min_length=1)
    source: str = Field("*", alias="from")
    to: str = "*"


def tool_map(block: Any, problems: Problems) -> tuple[ToolRead, ...]:
    if block is not None and not isinstance(block, dict):
        problems.error(
            ["tools"], "'tools' should give, for each tool, the argument that names a doc: `read_page: path`."
        )
        return ()
    reads = []
    for tool, given in (block or {}).items():
        for index, one in enumerate(given if isinstance(given, list) else [given]):
            place: list[str | int] = ["tools", tool, index] if isinstance(given, list) else ["tools", tool]
            problems.unknown_keys(place, one, _KEYS, vital=_KEYS)
            rule = problems.validated(place, {"argument": one} if isinstance(one, str) else one, _Rule)
            if rule and not rule.to.count("*") <= rule.source.count("*") <= 9:
                problems.error(place, "each * in 'to' stands for a * in 'from', of which there may be nine.")
            elif rule:
                reads.append(_as_read(str(tool), rule))
    return tuple(reads)


def tool_map_in(folder: Path) -> tuple[ToolRead, ...]:
    """Of the folder's rejudge.yaml, which then needs no judges."""
    if not (path := folder / "rejudge.yaml").is_file():
        return ()
    source = YamlFile(path.read_bytes(), str(path))
    problems = Problems(source)
    reads = tool_map(source.value.get("tools") if isinstance(source.value, dict) else None, problems)
    problems.raise_errors()
    return reads


def _as_read(tool: str, rule: _Rule) -> ToolRead:
    pointer = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in rule.argument.split("."))
    pattern = "(.+)".join(re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", part) for part in rule.source.rstrip("/").split("*"))
    first, *rest = rule.to.replace("\\", "/").split("*")
    path = first + "".join(f"\\{number}{part}" for number, part in enumerate(rest, 1))
    return ToolRead(tool, pointer, f"^{pattern}$", path)
