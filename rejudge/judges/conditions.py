"""A judge's `if`: a Python expression that says whether the judge applies to a run."""

import json
from typing import Any

import yaml

from rejudge.judges.python_source import compile_condition
from rejudge.schemas.verdict import Answer, broken


def annotations_from(as_json: str | None, exact: str | None) -> dict[Any, Any]:
    """A fresh copy each time, so that no judge can change what the next one sees."""
    annotations: dict[Any, Any] = yaml.load(exact, yaml.CSafeLoader) if exact else json.loads(as_json or "{}")
    return annotations


def unless_applies(condition: str, **names: Any) -> Answer | None:
    """The answer that stands in for the judge's own, or None if the judge applies."""
    try:
        if eval(compile_condition(condition), names):
            return None
    except Exception as error:
        return broken(f"its `if` raised {type(error).__name__}: {error}")
    return Answer("skipped", reason=f"its `if` is false: {condition.strip()}", by_case="outputs" not in names)
