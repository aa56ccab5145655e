"""The worker's side of judges that take one run at a time: whatever happens to one becomes its answer."""

import copy
import os
import resource
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from rejudge.errors import JudgeError, StoreError
from rejudge.judges import command, python
from rejudge.judges.conditions import unless_applies
from rejudge.judges.model.prompt import Prompt, render, render_with_files
from rejudge.judges.python_source import CHECK_FILE
from rejudge.judges.record.outputs import Outputs, RunRecord
from rejudge.judges.record.stored import RunReader, Sources, StoredRun
from rejudge.schemas.verdict import MAX_REASON_CHARACTERS, Answer, broken

MEMORY_BYTES = 4 << 30
_LIBRARY_PATH = list(sys.path)


class Code(msgspec.Struct, frozen=True):
    """What a worker needs of a judge. With no check, module, command or template, only the condition is tested."""

    name: str
    arguments: dict[str, Any]
    step: str | None
    has_default: bool
    timeout: float
    import_path: list[str]
    condition: str | None = None
    check: str | None = None
    module: str | None = None
    function: str | None = None
    command: str | None = None
    template: str | None = None
    staged: tuple[str, ...] | None = None
    """For an agent judge, the folders whose files it may open."""


class Batch(msgspec.Struct):
    sources: Sources
    workdir: str
    suite_dir: str
    codes: dict[int, Code]
    runs: dict[str, StoredRun]
    work: list[tuple[str, int]]
    """Run id and judge's slot."""
    frames: dict[tuple[str, int], bytes]
    """For a judge with `sql` beside its Python: the query's rows for the run, as an Arrow stream."""


Result = Answer | Prompt | None


def run_batch(batch: Batch) -> Iterator[tuple[int, Prompt | tuple[Any, ...] | None] | None]:
    sys.dont_write_bytecode = True
    with suppress(ValueError, OSError):  # macOS refuses or ignores this limit.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    reader = RunReader(batch.sources)
    record_of = lru_cache(maxsize=2)(lambda run_id, step: RunRecord(reader, batch.runs[run_id], step))
    yield None
    for index, (run_id, slot) in enumerate(batch.work):
        code = batch.codes[slot]
        os.chdir(batch.workdir)
        sys.path[:] = [*code.import_path, *_LIBRARY_PATH]
        with Outputs(record_of(run_id, code.step)) as outputs:
            result = _guarded(batch, code, outputs, batch.frames.get((run_id, slot)))
            if isinstance(result, Answer) and result.reason:
                reason = outputs.without_temporary_paths(result.reason[:MAX_REASON_CHARACTERS])
                result = result._replace(reason=reason.encode(errors="replace").decode())
        # A plain tuple crosses to the other process in a fraction of the time.
        yield index, tuple(result) if isinstance(result, Answer) else result


def _guarded(batch: Batch, code: Code, outputs: Outputs, frame: bytes | None) -> Result:
    try:
        return _judge(batch, code, outputs, frame)
    except StoreError:
        raise
    except JudgeError as error:
        return broken(str(error))
    except BaseException as error:  # SystemExit too: a judge that calls exit() has only broken itself.
        return broken(_describe(error))


def _judge(batch: Batch, code: Code, outputs: Outputs, frame: bytes | None) -> Result:
    if code.condition and (
        ruled := unless_applies(code.condition, annotations=outputs["annotations"], outputs=outputs)
    ):
        return ruled
    arguments = copy.deepcopy(code.arguments) if code.arguments else {}
    names = {}
    if frame is not None:
        import polars

        names["frame"] = polars.read_ipc_stream(frame)
    if code.check:
        returned = python.call_check(code.check, outputs, arguments, **names)
    elif code.module:
        returned = python.call_function(code.module, code.function or "", outputs, arguments, **names)
    elif code.command:
        returned = command.run(code.command, batch.suite_dir, outputs, arguments)
    elif code.template is None:
        return None
    else:
        returned = {}
    if code.template is None or isinstance(returned, Answer):
        return python.as_answer(returned, code.has_default)
    if code.staged is not None:
        return render_with_files(code.template, outputs, arguments, returned | names, code.staged)
    return render(code.template, outputs, arguments, returned | names)


def _describe(error: BaseException) -> str:
    """With the innermost line of the judge's own code, rather than of a library that it called."""
    if isinstance(error, MemoryError):
        return f"the judge needed more than {MEMORY_BYTES >> 30} GiB of memory, the limit"
    frames = traceback.extract_tb(error.__traceback__)
    own = [one for one in frames if one.filename == CHECK_FILE or one.filename.startswith(sys.path[0])]
    own = [one for one in own if "site-packages" not in one.filename and "rejudge/judges/" not in one.filename]
    where = ""
    if own:
        file = "the check" if own[-1].filename == CHECK_FILE else os.path.basename(own[-1].filename)
        where = f" (line {own[-1].lineno} of {file})"
    return f"{type(error).__name__}: {error}{where}"
