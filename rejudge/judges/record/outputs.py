"""The `outputs` record of one run (docs/judges.md lists its keys)."""

import io
import json
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import yaml

from rejudge.judges.conditions import annotations_from
from rejudge.judges.record import events
from rejudge.judges.record.lazy_dict import LazyDict
from rejudge.judges.record.stored import RunReader, StoredFile, StoredRun
from rejudge.yaml_file import parse_yaml

_MODIFIED = "_modified/"
_METRICS = ("exit_code", "duration_s", "cost_usd", "num_turns", "token_usage")


class Outputs(LazyDict):
    """A context manager, since `case_dir` restores the run's files to a folder that must be removed."""

    def __init__(self, reader: RunReader, run: StoredRun, step: str | None = None) -> None:
        self._reader = reader
        self._run = run
        self._by_path = {file.path: file for file in sorted(run.files, key=lambda file: file.path)}
        self._scratch: str | None = None
        self._record = json.loads(run.record or "{}")
        ready: dict[str, Any] = {"annotations": annotations_from(run.annotations, run.annotations_yaml)}
        ready |= {
            "case_id": run.case_id,
            "arm": run.arm,
            "trial": run.trial,
            "outcome": run.outcome,
            "record": self._record,
        }
        ready |= {f"annotation_{key}_content": text for key, text in json.loads(run.key_files or "{}").items()}
        later = {"case_dir": self._restore, "input": self._input, "inputs": self._inputs, **self._file_parts(), **self._log_parts()}
        self._reading_id = reading_id = next((one.reading_id for one in run.steps if one.step == step), run.reading_id)
        later |= self._trace_parts(reading_id)
        if run.steps:
            later["steps"] = self._steps
        if "metrics" not in reader.capture.withheld:
            ready |= self._step_metrics(step) if step else self._metrics()
        super().__init__(ready, later)

    def __enter__(self) -> "Outputs":
        return self

    def __exit__(self, *_: object) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def raw_file(self, path: str) -> bytes | None:
        """The exact bytes of any of the run's files, without restoring them all."""
        return self._bytes(self._by_path[path]) if path in self._by_path else None

    def said(self) -> list[tuple[int, str, str]]:
        return events.said(self._reader, self._reading_id)

    def paths(self, role: str) -> list[str]:
        return [file.path for file in self._by_path.values() if file.role == role]

    @property
    def last_seq(self) -> int:
        return self._run.last_seq

    def without_temporary_paths(self, text: str) -> str:
        """So that the same verdict has the same reason on every pass."""
        return text.replace(self._scratch + os.sep, "") if self._scratch else text

    def _trace_parts(self, reading_id: str) -> dict[str, Callable[[], Any]]:
        reader = self._reader
        withheld = "events" in reader.capture.withheld
        return {
            "events": list if withheld else partial(events.events, reader, self._run, reading_id),
            "conversation": partial(events.conversation, reader, reading_id),
            "final_text": partial(events.final_text, reader, reading_id),
            "tool_calls": partial(events.captured_calls, reader, reading_id) if reader.capture.tools else list,
        }

    def _metrics(self) -> dict[str, Any]:
        """As the runner recorded them, else as the trace has them."""
        run = self._run
        counts = (run.input_tokens, run.output_tokens, run.cache_read_tokens, run.cache_write_tokens)
        usage = dict(zip(("input", "output", "cache_read", "cache_create"), counts, strict=True))
        traced = {
            "exit_code": int(run.outcome == "operational_failure"),
            "duration_s": None if run.duration_ms is None else run.duration_ms / 1000,
            "cost_usd": run.cost_usd,
            "num_turns": run.turns,
            "token_usage": usage if any(count is not None for count in counts) else None,
        }
        return traced | {name: self._record[name] for name in _METRICS if self._record.get(name) is not None}

    def _step_metrics(self, step: str) -> dict[str, Any]:
        steps = self._record.get("steps")
        by_id = {one.get("id"): one for one in steps if isinstance(one, dict)} if isinstance(steps, list) else steps
        stated = by_id.get(step) if isinstance(by_id, dict) else None
        return {name: stated.get(name) if isinstance(stated, dict) else None for name in _METRICS}

    def _steps(self) -> dict[str, LazyDict]:
        return {
            one.step: LazyDict(self._step_metrics(one.step), self._trace_parts(one.reading_id))
            for one in self._run.steps
        }

    def _log_parts(self) -> dict[str, Callable[[], Any]]:
        trace = next((file for file in self._run.files if file.role == "trace"), None)
        logs = {"stdout": self._by_path.get("stdout.log", trace), "stderr": self._by_path.get("stderr.log")}
        withheld = self._reader.capture.withheld
        parts = {key: partial(self._log, file) for key, file in logs.items() if file and key not in withheld}
        if hooks := self._by_path.get("hook_outputs.yaml"):
            return parts | {"hook_outputs": lambda: parse_yaml(self._bytes(hooks), hooks.path) or {}}
        return dict(parts)

    def _file_parts(self) -> dict[str, Callable[[], Any]]:
        made = [file for file in self._by_path.values() if file.role == "output"]
        modified = [file for file in made if file.path.startswith(_MODIFIED)]
        parts: dict[str, Callable[[], Any]] = {}
        collected: list[StoredFile] = []
        # A suite that names no output path sees all that the agent made.
        for folder in self._reader.capture.paths or (".",):
            inside = [one for one in made if folder == "." or f"{one.path}/".startswith(f"{folder}/")]
            collected += [one for one in inside if not one.path.startswith(_MODIFIED)]
            direct = (one for one in inside if folder in (one.path, posixpath.dirname(one.path) or "."))
            if first := next(direct, None):
                name = "main" if folder == "." else posixpath.basename(folder)
                parts[f"{name}_content"] = partial(self._content, first)
                parts[f"{name}_file"] = partial(self._restored_path, first)
        parts["files"] = lambda: {file.path: self._content(file) for file in (*collected, *modified)}
        if modified:
            parts["modified_files"] = lambda: {one.path.removeprefix(_MODIFIED): self._content(one) for one in modified}
        return parts

    def _input(self) -> Any:
        own = self._by_path.get("input.yaml")
        return parse_yaml(self._bytes(own), own.path) if own else json.loads(self._run.input or "null")

    def _inputs(self) -> str:
        input = self._input()
        if not isinstance(input, dict):
            return "" if input is None else _as_text(input)
        return "\n\n".join(f"**{key}**: {_as_text(value)}" for key, value in input.items())

    def _bytes(self, file: StoredFile) -> bytes:
        return self._reader.blobs.read(file.digest)

    def _log(self, file: StoredFile) -> str:
        return self._bytes(file).decode("utf-8-sig", "replace")

    def _content(self, file: StoredFile) -> str | dict[str, Any]:
        try:
            return io.TextIOWrapper(io.BytesIO(self._bytes(file)), "utf-8-sig").read()
        except UnicodeDecodeError:
            return {"_binary": True, "path": self._restored_path(file), "name": posixpath.basename(file.path)}

    def _restored_path(self, file: StoredFile) -> str:
        return os.path.join(self["case_dir"], file.path)

    def _restore(self) -> str:
        self._scratch = os.path.realpath(tempfile.mkdtemp(prefix="rejudge-"))
        name = re.sub(r"^\.*$|\0", "_", posixpath.basename(self._run.case_id))[:100]
        folder = os.path.join(self._scratch, "cases", name)
        os.makedirs(folder)
        for file in self._run.files:
            path = os.path.normpath(os.path.join(folder, file.path))
            if path.startswith(folder + os.sep):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "wb") as restored:
                    restored.write(self._bytes(file))
        return folder


def _as_text(value: Any) -> str:
    if isinstance(value, dict | list):
        return yaml.safe_dump(value, allow_unicode=True, sort_keys=False).strip()
    return str(value)
