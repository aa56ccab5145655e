"""Writing a suite as YAML that is pleasant to edit, and adding to one without touching a line of it."""

import json
import os
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from rejudge.errors import RejudgeError
from rejudge.masking import masked
from rejudge.yaml_file import YamlFile

_WIDTH = 10_000
"""A long value stays on its line, where it can be searched for."""


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        quoted = "'" in data and not self.analyze_scalar(data).allow_block_plain
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else '"' if quoted else None)

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        is_short = not any(isinstance(item, dict | list) for item in data) and len(str(data)) < 90
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=is_short)

    def represent_dict(self, data: Any) -> yaml.MappingNode:
        is_numbers = all(type(value) in (int, float) for value in data.values())
        return self.represent_mapping("tag:yaml.org,2002:map", data, flow_style=is_numbers and len(data) == 1)


_Dumper.add_representer(dict, _Dumper.represent_dict)
_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(list, _Dumper.represent_list)


def as_yaml(value: Any) -> str:
    return yaml.dump(masked(value), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_WIDTH)


def as_json_file(value: Any) -> str:
    return json.dumps(masked(value), indent=2, ensure_ascii=False) + "\n"


def rendered(blocks: Mapping[str, Any], comments: Mapping[str, str]) -> str:
    """A blank line before each block of several lines, and between judges."""
    text = ""
    for key, value in blocks.items():
        written = as_yaml({key: value})
        if key == "judges":
            written = written.replace("\n  - ", "\n\n  - ").replace(":\n\n", ":\n", 1)
        text += "\n" * isinstance(value, dict | list) + f"# {comments.get(key)}\n" * (key in comments) + written
    return text.lstrip("\n")


def editable_text(file: Path) -> str:
    """With its line endings. Written back, a file in another encoding would lose characters."""
    try:
        return file.read_bytes().decode()
    except UnicodeDecodeError:
        raise RejudgeError(f"{os.path.relpath(file)} cannot be added to: save it as UTF-8.") from None


def with_additions(text: str, name: str, additions: Mapping[str, Any], comments: Mapping[str, str]) -> str:
    """`additions` are by key, or by `block.key` within a block that is there. Lines are only inserted."""
    before = YamlFile(text, name).value
    wanted = dict(before)
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = text.split("\n")
    starts = _top_level(text)
    inserts: dict[int, str] = {}
    for path, value in additions.items():
        block, _, key = path.partition(".")
        if key:
            first = starts[block][1].value[0][0].start_mark
            inserts[first.line] = inserts.get(first.line, "") + textwrap.indent(
                as_yaml({key: value}), " " * first.column
            )
        wanted[block] = {**wanted[block], key: masked(value)} if key else masked(value)
    top = rendered({key: value for key, value in additions.items() if "." not in key}, comments)
    # After a last line with no newline, or in a block of text that keeps blank lines, new lines would change a value.
    ending = [(len(lines) - 1, f"\n{top}" if top else "")] if not lines[-1] else []
    last = above = max((line for line, _ in starts.values()), default=0)
    while above and lines[above - 1].startswith("#"):  # A comment stays with the key below it.
        above -= 1
    for line, added in [*ending, (above, top), (last, top)]:
        placed = inserts | {line: inserts.get(line, "") + added}
        result = "\n".join(placed.get(n, "").replace("\n", newline) + old for n, old in enumerate(lines))
        if _value(result) == wanted:
            return result
    raise RejudgeError(f"{name}: nothing can be added without changing its lines. Add by hand: {', '.join(additions)}.")


def can_add_within(text: str, block: str) -> bool:
    """Not to a block that is written on one line, or that is an alias of another."""
    line, node = _top_level(text).get(block, (0, None))
    return isinstance(node, yaml.MappingNode) and not node.flow_style and node.start_mark.line > line


def _top_level(text: str) -> dict[str, tuple[int, Any]]:
    """Each key's line, and its value's node."""
    root = yaml.compose(text, yaml.CSafeLoader)
    return {key.value: (key.start_mark.line, value) for key, value in (root.value if root else ())}


def _value(text: str) -> Any:
    try:
        return YamlFile(text, "").value
    except RejudgeError:
        return None
