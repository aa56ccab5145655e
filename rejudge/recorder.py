"""Writing a trace from a home-made agent."""

import json
import os
import threading
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from rejudge.schemas import event


class Recorder:
    """Appends one run to a trace file, a line at a time, so that a crash keeps all that came before it.

    with Recorder("runs/case-1/trace.jsonl") as run:
        run.message("user", question)
        run.tool("Read", {"file_path": "docs/api.md"}, text)
        run.message("assistant", answer)

    Under `rejudge run`, give it nothing: the path and the labels come from the variables that the runner sets.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        case: str | None = None,
        arm: str | None = None,
        trial: int | None = None,
        model: str | None = None,
        cwd: str | os.PathLike[str] | None = None,
    ) -> None:
        if path is None:
            if not (path := os.environ.get("REJUDGE_TRACE")):
                raise TypeError("Recorder needs a path, unless `rejudge run` started this program")
            case, arm = case or os.environ.get("REJUDGE_CASE"), arm or os.environ.get("REJUDGE_ARM")
            trial = trial or int(os.environ.get("REJUDGE_TRIAL") or 1)
            model = model or os.environ.get("REJUDGE_MODEL") or None
            cwd = cwd or os.environ.get("REJUDGE_WORKSPACE")
        self._path = Path(path).absolute()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = threading.Lock()
        self._ended = False
        if self._path.exists() and self._path.stat().st_size:
            self._append("\n")  # The last run may have been killed in mid-line.
        labels = {"case_id": case, "arm": arm, "trial": trial, "model": model}
        root = os.path.abspath(cwd or ".")
        self._write("run_start", format=event.FORMAT, session_id=str(uuid.uuid4()), cwd=root, **labels)

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        if not self._ended:
            clean = error is None or (isinstance(error, SystemExit) and not error.code)
            self.end(failure_code=None if clean else "crashed")

    def message(self, role: str, text: str, *, agent_id: str | None = None) -> None:
        self._write("message", role=role, text=text, agent_id=agent_id)

    def thinking(self, text: str, *, agent_id: str | None = None) -> None:
        self._write("thinking", text=text, agent_id=agent_id)

    def tool(
        self,
        name: str,
        input: Any,
        output: Any,
        *,
        is_error: bool = False,
        denied: bool = False,
        agent_id: str | None = None,
    ) -> None:
        """Record a tool call together with its result, which is kept as JSON if it is not text."""
        output = output if isinstance(output, str) else json.dumps(output, default=str)
        call_id = uuid.uuid4().hex[:12]
        self._write("tool_call", id=call_id, tool=name, input=input, agent_id=agent_id)
        self._write("tool_result", id=call_id, output=output, is_error=is_error, denied=denied, agent_id=agent_id)

    def model_call(self, **fields: Any) -> None:
        """Record one reply's `model`, tokens and `cost_usd`, named as in the `model_call` event."""
        self._write("model_call", **fields)

    def end(self, *, failure_code: str | None = None, **fields: Any) -> None:
        """Close the run, with any fields of the `run_end` event. Leaving the `with` block does this for you."""
        outcome = "operational_failure" if failure_code else "completed"
        self._write("run_end", **{"outcome": outcome, "failure_code": failure_code, **fields})
        self._ended = True

    def _write(self, type: str, **fields: Any) -> None:
        record = {"type": type, "timestamp": datetime.now(UTC).isoformat()}
        record |= {name: value for name, value in fields.items() if value is not None}
        checked = msgspec.convert(record, event.Event)
        if unknown := fields.keys() - set(checked.__struct_fields__):
            raise TypeError(f"a {type} event has no field {min(unknown)!r}")
        self._append(json.dumps(record, default=str) + "\n")

    def _append(self, text: str) -> None:
        with self._lock, self._path.open("a", encoding="utf-8") as file:
            file.write(text)
