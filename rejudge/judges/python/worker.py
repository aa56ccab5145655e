"""The worker's side of Python judges: call each one, and turn whatever happens into an answer."""

import copy
import json
import numbers
import os
import resource
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache
from importlib import import_module
from typing import Any

import msgspec

from rejudge.errors import StoreError
from rejudge.judges.conditions import unless_applies
from rejudge.judges.python_source import CHECK_FILE, compile_check
from rejudge.judges.record.outputs import Outputs
from rejudge.judges.record.stored import RunReader, Sources, StoredRun
from rejudge.schemas.verdict import MAX_REASON_CHARACTERS, Answer, broken

MEMORY_BYTES = 4 << 30
MAX_DATA_CHARACTERS = 1_000_000
_compiled = cache(compile_check)
_LIBRARY_PATH = list(sys.path)


class Code(msgspec.Struct, frozen=True):
    condition: str | None
    check: str | None
    module: str | None
    function: str | None
    arguments: dict[str, Any]
    step: str | None
    has_default: bool
    timeout: float
    import_path: list[str]

    @property
    def only_condition(self) -> bool:
        return not self.check and not self.module


class Batch(msgspec.Struct):
    sources: Sources
    workdir: str
    codes: dict[str, Code]
    runs: dict[str, StoredRun]
    work: list[tuple[str, str]]
    """Run id and judge name."""


def run_batch(batch: Batch) -> Iterator[tuple[int, tuple[Any, ...] | None] | None]:
    sys.dont_write_bytecode = True
    with suppress(ValueError, OSError):  # macOS refuses or ignores this limit.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    reader = RunReader(batch.sources)
    yield None
    for index, (run_id, name) in enumerate(batch.work):
        code = batch.codes[name]
        os.chdir(batch.workdir)
        sys.path[:] = [*code.import_path, *_LIBRARY_PATH]
        with Outputs(reader, batch.runs[run_id], code.step) as outputs:
            answer = _answer(code, outputs)
            reason = answer and answer.reason and outputs.without_temporary_paths(answer.reason)
        yield index, answer and tuple(answer._replace(reason=reason))


def _answer(code: Code, outputs: Outputs) -> Answer | None:
    try:
        if code.condition and (
            settled := unless_applies(code.condition, annotations=outputs["annotations"], outputs=outputs)
        ):
            return settled
        return None if code.only_condition else _normalised(_call(code, outputs), code.has_default)
    except StoreError:
        raise
    except BaseException as error:  # SystemExit too: a judge that calls exit() has only broken itself.
        return broken(_text(_describe(error)))


def _call(code: Code, outputs: Outputs) -> Any:
    arguments = copy.deepcopy(code.arguments) if code.arguments else {}
    if code.check:
        names: dict[str, Any] = {"annotations": outputs["annotations"]}
        exec(_compiled(code.check), names)
        return names["check"](outputs, arguments)
    function: Callable[..., Any] = getattr(import_module(code.module or ""), code.function or "")
    return function(outputs=outputs, **arguments)


def _normalised(result: Any, has_default: bool) -> Answer:
    value, reason, evidence = result, None, None
    if isinstance(result, tuple):
        if len(result) not in (2, 3):
            return broken(f"the judge returned {len(result)} values: return value, reason[, events]")
        value, reason, evidence = (*result, None)[:3]
    elif hasattr(result, "value") and hasattr(result, "rationale"):
        value, reason = result.value, result.rationale
    if type(value).__module__ == "numpy" and not value.shape:
        value = value.item()
    reason = None if reason is None else _text(str(reason))
    seqs = [evidence] if isinstance(evidence, int) else evidence or ()
    answer = Answer(reason=reason, evidence=[seq for seq in map(int, seqs) if 0 < seq < 2**62] or None)
    if value is None:
        return answer if has_default else broken(f"the judge returned no value{f': {reason}' if reason else ''}")
    if isinstance(value, bool):
        return answer._replace(flag=value)
    if isinstance(value, numbers.Real | Decimal):
        return answer._replace(number=float(value))
    if not isinstance(value, str | dict | list):
        return broken(f"the judge returned a {type(value).__name__}: return a bool, a number, a label or a dict")
    data = json.dumps(value, default=str, allow_nan=False, ensure_ascii=False)
    if len(data) > MAX_DATA_CHARACTERS:
        return broken(f"the judge's value has more than {MAX_DATA_CHARACTERS:,} characters, the limit")
    return answer._replace(data=data.encode(errors="replace").decode())


def _describe(error: BaseException) -> str:
    """With the innermost line of the judge's own code, rather than of a library that it called."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [one for one in frames if one.filename == CHECK_FILE or one.filename.startswith(tuple(sys.path[:1]))]
    own = [one for one in own if "site-packages" not in one.filename and one.filename != __file__]
    where = ""
    if own:
        file = "the check" if own[-1].filename == CHECK_FILE else os.path.basename(own[-1].filename)
        where = f" (line {own[-1].lineno} of {file})"
    return f"{type(error).__name__}: {error}{where}"


def _text(text: str) -> str:
    return text[:MAX_REASON_CHARACTERS].encode(errors="replace").decode()
