"""A rubric suite's judge: whether the model's reply has the values that its case expects."""

import json
from collections.abc import Iterator
from typing import Any

from rejudge.schemas.verdict import Answer


def judge(outputs: dict[str, Any]) -> Answer:
    expected, text = outputs["annotations"].get("expect"), outputs["final_text"]
    if not expected:
        return Answer("skipped", reason="the case expects nothing of the reply", by_case=True)
    if outputs["outcome"] != "completed":
        return Answer("missing", reason=f"there is no reply: {text or 'the run did not complete'}")
    if not text:
        return Answer("skipped", reason="the model was not asked")
    try:
        reply = json.loads(text)
    except ValueError:
        return Answer("missing", reason="the run's final text is not JSON")
    unmet = list(_unmet(expected, reply))
    return Answer(flag=not unmet, reason="; ".join(unmet) or f"as expected: {_shown(expected)}")


def _unmet(expected: dict[str, Any], reply: Any) -> Iterator[str]:
    for path, wanted in expected.items():
        if not _meets(found := _at(reply, path), wanted):
            among = isinstance(found, list) and not isinstance(wanted, list)
            should = (
                ("be empty" if wanted is None else f"include {_shown(wanted)}") if among else f"be {_shown(wanted)}"
            )
            yield f"{path} should {should}, but is {_shown(found)}"


def _at(value: Any, path: str) -> Any:
    """A path through a list gives a list, of what it leads to in each item. An absent field is null."""
    if isinstance(value, list):
        each = (_at(item, path) for item in value)
        return [one for found in each for one in (found if isinstance(found, list) else [found]) if one is not None]
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    first, dot, rest = path.partition(".")
    return _at(value.get(first), rest) if dot else None


def _meets(found: Any, wanted: Any) -> bool:
    if isinstance(found, list):
        if not isinstance(wanted, list):
            return not found if wanted is None else any(_meets(item, wanted) for item in found)
        all_found = all(any(_meets(item, one) for item in found) for one in wanted)
        return all_found and all(any(_meets(item, one) for one in wanted) for item in found)
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(_meets(_at(found, key), item) for key, item in wanted.items())
    if wanted == []:
        return found is None
    return bool(found == wanted) and isinstance(found, bool) == isinstance(wanted, bool)


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
