"""Filling a prompt from a case's input: strict Jinja, or `{field}` and `{field?}`."""

import re
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from rejudge.errors import suggest
from rejudge.yaml_file import as_json

if TYPE_CHECKING:
    from jinja2 import Template

_FIELD = re.compile(r"(?<!\$)\{([A-Za-z_][\w-]*)(\??)\}")


def rendered(template: str, input: Any, steps: Mapping[str, Any]) -> str:
    """Raises ValueError."""
    if "{{" in template or "{%" in template:
        return _by_jinja(template, input, steps)
    fields = input if isinstance(input, dict) else {}

    def value(named: re.Match[str]) -> str:
        if not (text := text_of(fields.get(named[1]))).strip() and not named[2]:
            others = [str(name) for name in fields if name != named[1]]
            raise ValueError(f"its input has no value for {named[0]}. {suggest(named[1], others) if others else ''}")
        return text

    return _FIELD.sub(value, template).strip()


def text_of(value: Any) -> str:
    return "" if value is None else as_json(value) if isinstance(value, dict | list | bool) else str(value)


def _by_jinja(template: str, input: Any, steps: Mapping[str, Any]) -> str:
    from jinja2 import TemplateError

    try:
        return _compiled(template).render(input=input or {}, steps=steps).strip()
    except (TemplateError, TypeError, ArithmeticError) as error:
        raise ValueError(f"its prompt cannot be filled in: {error}.") from None


@cache
def _compiled(template: str) -> "Template":
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class KeysFirst(ImmutableSandboxedEnvironment):
        def getattr(self, obj: Any, attribute: str) -> Any:
            """So that a field named `items` or `values` is that field, and no method."""
            return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)

    return KeysFirst(undefined=StrictUndefined).from_string(template)
