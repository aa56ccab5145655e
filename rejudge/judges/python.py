"""`check` and `module` judges: calling the user's Python, and making an answer of what it returns."""

import json
import numbers
from collections.abc import Callable
from decimal import Decimal
from importlib import import_module
from typing import Any

from rejudge.judges.python_source import compile_check
from rejudge.schemas.verdict import Answer, broken

MAX_DATA_CHARACTERS = 1_000_000
_YES, _NO = Answer(flag=True), Answer(flag=False)


def call_check(body: str, outputs: dict[str, Any], arguments: dict[str, Any], **names: Any) -> Any:
    names["annotations"] = outputs["annotations"]
    exec(compile_check(body), names)
    return names["check"](outputs, arguments)


def call_function(module: str, name: str, outputs: dict[str, Any], arguments: dict[str, Any], **names: Any) -> Any:
    function: Callable[..., Any] = getattr(import_module(module), name)
    return function(outputs=outputs, **arguments, **names)


def as_answer(result: Any, has_default: bool) -> Answer:
    if isinstance(result, Answer):
        return result
    if isinstance(result, bool):
        return _YES if result else _NO
    value, reason, evidence = result, None, None
    if isinstance(result, tuple):
        if len(result) not in (2, 3):
            return broken(f"the judge returned {len(result)} values: return value, reason[, events]")
        value, reason, evidence = (*result, None)[:3]
    elif hasattr(result, "value") and hasattr(result, "rationale"):
        value, reason = result.value, result.rationale
    if type(value).__module__ == "numpy" and not value.shape:
        value = value.item()
    reason = None if reason is None else str(reason)
    seqs = [evidence] if isinstance(evidence, int) else evidence or ()
    cited = [seq for seq in map(int, seqs) if 0 < seq < 2**62] or None
    if isinstance(value, bool):
        return Answer(flag=value, reason=reason, evidence=cited)
    answer = Answer(reason=reason, evidence=cited)
    if value is None:
        return answer if has_default else broken(f"the judge returned no value{f': {reason}' if reason else ''}")
    if isinstance(value, numbers.Real | Decimal):
        return answer._replace(number=float(value))
    if not isinstance(value, str | dict | list):
        return broken(f"the judge returned a {type(value).__name__}: return a bool, a number, a label or a dict")
    data = json.dumps(value, default=str, allow_nan=False, ensure_ascii=False)
    if len(data) > MAX_DATA_CHARACTERS:
        return broken(f"the judge's value has more than {MAX_DATA_CHARACTERS:,} characters, the limit")
    return answer._replace(data=data.encode(errors="replace").decode())
