"""Reading YAML that people write: errors that give the line, and the line of any key on request."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import yaml

from rejudge.errors import RejudgeError

MAX_DEPTH = 100
MAX_EXPANDED_NODES = 2_000_000

Place = Sequence[str | int]
_FRONTMATTER = re.compile(r"(---[ \t]*\n.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_STRAYS = {
    r"^ *\t": "Indent with spaces, not tabs",
    r"^```": "Remove the code fence",
    "\xa0": "Replace the no-break space with a plain one",
}


def shown(path: Path) -> str:
    here = Path.cwd().resolve()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def read_text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise RejudgeError(f"{shown(file)}:1: it cannot be read as UTF-8 text ({error}).") from None


def split_frontmatter(markdown: str) -> tuple[str, str]:
    """The YAML, which is empty if there is none and keeps its line numbers, and the trimmed body."""
    front = _FRONTMATTER.match(markdown)
    return (front[1], markdown[front.end() :].strip()) if front else ("", markdown.strip())


def parse_yaml(data: bytes | str, name: str) -> Any:
    return YamlFile(data, name).value


class YamlFile:
    def __init__(self, data: bytes | str, name: str) -> None:
        self.name = name
        try:
            loader = yaml.CSafeLoader(data)
            self._root = loader.get_single_node()
            if self._root is not None:
                self._check_nodes(self._root, 0, {})
            self.value: Any = None if self._root is None else loader.construct_document(self._root)
        except yaml.MarkedYAMLError as error:
            line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
            begun = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
            fix = _stray(data, error.problem_mark.line) if error.problem_mark else ""
            raise RejudgeError(f"{name}{line}: not valid YAML: {error.problem}{begun}.{fix}") from None
        except yaml.reader.ReaderError as error:
            raise RejudgeError(f"{name}: {error.reason} at byte {error.position}. Save the file as UTF-8.") from None
        except ValueError as error:
            raise RejudgeError(f"{name}: not valid YAML: {error}. Put the value in quotes.") from None

    def where(self, place: Place, line_within: int | None = None) -> str:
        """`file:line` of the key at `place` (or its nearest parent), or of a line within its block of text."""
        node, line = self._root, 0
        for step in place:
            if isinstance(node, yaml.MappingNode):
                pair = next((pair for pair in node.value if pair[0].value == str(step)), None)
                if pair is None:
                    break
                line, node = pair[0].start_mark.line, pair[1]
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line = node.start_mark.line
        if line_within and isinstance(node, yaml.ScalarNode) and node.style == "|":
            line += line_within
        return f"{self.name}:{line + 1}"

    def _check_nodes(self, node: yaml.Node, depth: int, sizes: dict[int, int]) -> int:
        """Refuse repeated keys, which PyYAML would drop, and aliases that expand without bound."""
        if isinstance(node, yaml.ScalarNode):
            return 1
        if depth > MAX_DEPTH:
            raise RejudgeError(f"{self.name}: it is nested more than {MAX_DEPTH} levels deep, the limit.")
        if id(node) not in sizes:
            children = node.value
            if isinstance(node, yaml.MappingNode):
                self._check_keys(node)
                children = [value for _, value in node.value]
            sizes[id(node)] = 1 + sum(self._check_nodes(child, depth + 1, sizes) for child in children)
        if sizes[id(node)] > MAX_EXPANDED_NODES:
            raise RejudgeError(f"{self.name}: it holds more than {MAX_EXPANDED_NODES:,} values, the limit.")
        return sizes[id(node)]

    def _check_keys(self, node: yaml.MappingNode) -> None:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                line = key.start_mark.line + 1
                if key.value in lines:
                    raise RejudgeError(
                        f"{self.name}:{line}: '{key.value}' is already set on line {lines[key.value]}. Keep one."
                    )
                lines[key.value] = line


def _stray(data: bytes | str, line: int) -> str:
    """What pasting leaves, on this line or the one before."""
    text = data if isinstance(data, str) else data.decode(json.detect_encoding(data), "replace")
    near = "\n".join(text.splitlines()[max(line - 1, 0) : line + 1])
    return next((f" {fix}." for sign, fix in _STRAYS.items() if re.search(sign, near, re.MULTILINE)), "")


def value_at(value: Any, keys: Iterable[str]) -> Any:
    """None where the mappings do not go so far."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def as_json(value: Any, sort_keys: bool = False, indent: int = -1) -> str:
    """YAML has dates, sets and keys that are not text. JSON gets their nearest form."""
    encoded = msgspec.json.encode(_with_text_keys(value), enc_hook=str, order="sorted" if sort_keys else None)
    return (encoded if indent < 0 else msgspec.json.format(encoded, indent=indent)).decode()


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _with_text_keys(item) for key, item in value.items()}
    if isinstance(value, str):
        return "".join(value) if type(value) is not str else value  # The encoder refuses subclasses.
    if isinstance(value, set):
        return sorted(map(str, value))
    return [_with_text_keys(item) for item in value] if isinstance(value, list) else value
