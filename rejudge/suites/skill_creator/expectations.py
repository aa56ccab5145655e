"""skill-creator's expectations, each a sentence that a model holds a run to, as judges."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from rejudge.digests import id_of
from rejudge.schemas.suite import Judge

LIST_KEYS = ("expectations", "assertions", "assertion_results")
_TEXT_KEYS = ("text", "assertion", "description", "name")
_NAME_CHARACTERS = 36
_PROMPT = """\
Decide whether the agent's work meets one expectation. It passes only if the work shows that it does, in substance
and not just in form. There is no partial credit: if in doubt, it fails.

## The expectation

{{ arguments.expectation }}

## The task

{{ inputs }}
{% if annotations.expected_output %}
## What a good result is

{{ annotations.expected_output }}
{% endif %}{% if 'stdout' in outputs %}
## What the agent said

{{ outputs.conversation }}
{% endif %}
## Files that it made

{{ outputs }}"""


class Expectation(NamedTuple):
    text: str
    digest: str
    passed: Any = None
    evidence: Any = None

    @property
    def name(self) -> str:
        """From the text alone, so that a grading and a suite agree on it in whatever order they list it."""
        words = "-".join(re.findall(r"[^\W_]+", self.text.lower()))
        if len(words) > _NAME_CHARACTERS:
            words = words[: _NAME_CHARACTERS + 1].rpartition("-")[0] or words[:_NAME_CHARACTERS]
        return f"{words or 'expectation'}-{self.digest[:6]}"

    def judge(self, cases: Collection[str], condition: str | None = None) -> Judge:
        fields = {"name": self.name, "description": self.text, "if": condition, "cases": sorted(cases)}
        asks = {"prompt": _PROMPT, "arguments": {"expectation": self.text}, "feedback_type": "bool"}
        return Judge.model_validate(fields | asks | {"recorded_as": self.digest})


def expectations_in(record: dict[str, Any]) -> list[Expectation]:
    """Of an eval, its metadata or a grading. Raises ValueError."""
    key = next((key for key in LIST_KEYS if record.get(key)), None)
    if key and not isinstance(record[key], list):
        raise ValueError(f"`{key}` should be a list")
    expectations: list[Expectation] = []
    seen: Counter[str] = Counter()
    for number, entry in enumerate(record[key] if key else (), 1):
        fields = entry if isinstance(entry, dict) else {"text": entry}
        text = next((fields[name] for name in _TEXT_KEYS if name in fields), None)
        if not isinstance(text, str) or not (text := text.strip()):
            raise ValueError(f"entry {number} of `{key}` has no text")
        expectations.append(Expectation(text, id_of(text, seen[text]), fields.get("passed"), fields.get("evidence")))
        seen[text] += 1
    return expectations
