"""The fields that a schema gives a reply: which one an expectation is about, and whether its value could be met."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from rejudge.errors import RejudgeError, nearest, suggest
from rejudge.schemas.verdict import dialect_of
from rejudge.wording import some

_MOST_STEPS = 8
_SHAPE = ("type", "enum", "const", "minimum", "maximum")


class _Field(Struct):
    shapes: list[dict[str, Any]] = []
    """What a value of it, or for a list one item, may be."""
    many: bool = False
    """It is a list, or lies within one."""

    @property
    def choices(self) -> list[Any]:
        return [value for shape in self.shapes for value in shape.get("enum", ())]


class Fields:
    """Its methods raise ValueError with a message for the user."""

    def __init__(self, schema: dict[str, Any], name: str) -> None:
        from jsonschema import SchemaError

        self._validator = dialect_of(schema)
        try:
            self._validator.check_schema(schema)
        except SchemaError as error:
            raise RejudgeError(f"{name}: not a valid JSON Schema at {error.json_path}: {error.message}.") from None
        self._schema, self._name = schema, name
        self._fields: dict[str, _Field] = {}
        self._add("", schema, False, ())
        del self._fields[""]
        if not self._fields:
            raise RejudgeError(f"{name}: it lists no `properties`, so no case can expect anything of a reply.")

    def short_names(self) -> list[str]:
        """All that may follow `expect_`."""
        endings = {"_".join(_words(path)[start:]) for path in self._fields for start in range(len(_words(path)))}
        return sorted(name for name in endings if len(self._ending_in(name)) == 1)

    def named(self, short: str) -> str:
        """The path of the field that `expect_<short>` is about."""
        paths = self._ending_in(short)
        if len(paths) > 1:
            raise ValueError(f"could mean {some(paths, 5)}. Write one in full under `expect`.")
        if not paths:
            meant = nearest(short, self.short_names(), cutoff=0.7)
            raise self._no_field(meant and f"expect_{meant}")
        return paths[0]

    def checked(self, path: str, value: Any) -> str:
        """The path to compare `value` with. In a list of objects, a plain value is of their one enum property."""
        if path not in self._fields:
            alike = (one for one in self._fields if path in one.rpartition(".")[2])
            raise self._no_field(nearest(path, self._fields, cutoff=0.8) or next(alike, None))
        many = self._fields[path].many
        values = (value if isinstance(value, list) else [value]) if many else [value]
        if many and value is None:
            return path
        inner = [one for one in self._fields if one.rpartition(".")[0] == path]
        if many and inner and values and not any(isinstance(one, dict) for one in values):
            if len(enums := [one for one in inner if self._fields[one].choices]) != 1:
                raise ValueError(f"is about a list of objects. Under `expect`, name one of {some(inner, 10)}.")
            [path] = enums
        for one in values:
            self._check_value(path, one, bool(inner))
        return path

    def _no_field(self, meant: str | None) -> ValueError:
        top = some((path for path in self._fields if "." not in path), 10)
        hint = f"Did you mean '{meant}'?" if meant else f"A reply has: {top}."
        return ValueError(f"names no field of the reply's schema, so no reply can meet it. {hint}")

    def _check_value(self, path: str, value: Any, has_fields: bool) -> None:
        own = self._fields[path]
        shapes = [shape for one in own.shapes if (shape := {key: one[key] for key in _SHAPE if key in one})]
        if shapes and not any(self._validator(shape).is_valid(value) for shape in shapes):
            allowed = suggest(str(value), map(str, own.choices)) if own.choices else f"It is {json.dumps(shapes[0])}."
            raise ValueError(f"is {json.dumps(value, ensure_ascii=False):.60}, which {path} can never be. {allowed}")
        for key, item in value.items() if isinstance(value, dict) and has_fields else ():
            self.checked(f"{path}.{key}", item)

    def _ending_in(self, short: str) -> list[str]:
        """The whole path if one has these words, else the shallowest that end in them."""
        wanted = [word.removesuffix("s") for word in _words(short)]
        ranks = {
            path: (_words(path) != _words(short), words != wanted, path.count("."))
            for path in self._fields
            if (words := [word.removesuffix("s") for word in _words(path)])[-len(wanted) :] == wanted
        }
        return [path for path, rank in ranks.items() if rank == min(ranks.values())]

    def _add(self, path: str, node: Any, many: bool, within: tuple[int, ...]) -> None:
        own = self._fields.setdefault(path, _Field())
        own.many |= many
        for shape in self._alternatives(node, 0):
            if id(shape) in within:  # The schema is recursive.
                continue
            if "items" in shape or "array" in shape.get("type", ()):
                self._add(path, shape.get("items"), True, (*within, id(shape)))
                continue
            own.shapes.append(shape)
            for name, child in shape.get("properties", {}).items():
                self._add(f"{path}.{name}" if path else name, child, many, (*within, id(shape)))

    def _alternatives(self, node: Any, steps: int) -> Iterator[dict[str, Any]]:
        if isinstance(node, dict) and steps < _MOST_STEPS:
            yield node
            others = [one for keyword in ("anyOf", "oneOf", "allOf") for one in node.get(keyword, ())]
            for other in [*others, self._target(node["$ref"])] if "$ref" in node else others:
                yield from self._alternatives(other, steps + 1)

    def _target(self, reference: str) -> Any:
        root, *steps = reference.split("/")
        node: Any = self._schema if root == "#" else None
        for step in steps:
            node = (
                node[int(step)] if isinstance(node, list) and step in map(str, range(len(node))) else _get(node, step)
            )
        if node is None:
            raise RejudgeError(f"{self._name}: the $ref '{reference}' is no path in this file. Copy it into $defs.")
        return node


def _get(node: Any, step: str) -> Any:
    return node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
