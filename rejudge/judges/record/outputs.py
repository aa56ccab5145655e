"""The `outputs` record of one run (docs/judges.md lists its keys)."""

import io
import json
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import yaml

from rejudge.judges.conditions import annotations_from
from rejudge.judges.record import events
from rejudge.judges.record.lazy_dict import LazyDict
from rejudge.judges.record.stored import RunReader, StoredFile, StoredRun
from rejudge.yaml_file import parse_yaml

_MODIFIED = "_modified/"
_METRICS = ("exit_code", "duration_s", "cost_usd", "num_turns", "token_usage")
Parts = dict[str, Callable[["Outputs"], Any]]


class RunRecord:
    """How to make each part of a run's record. Every judge gets its own `Outputs`, so none can change another's."""

    def __init__(self, reader: RunReader, run: StoredRun, step: str | None = None) -> None:
        self.reader = reader
        self.run = run
        self.files = {file.path: file for file in sorted(run.files, key=lambda file: file.path)}
        self.reading_id = next((one.reading_id for one in run.steps if one.step == step), run.reading_id)
        self.labels = {"case_id": run.case_id, "arm": run.arm, "trial": run.trial, "outcome": run.outcome}
        self.labels |= {f"annotation_{key}_content": text for key, text in json.loads(run.key_files or "{}").items()}
        self.parts: Parts = {
            "annotations": lambda _: annotations_from(run.annotations, run.annotations_yaml),
            "record": lambda _: json.loads(run.record or "{}"),
            "case_dir": Outputs.restore,
            "input": lambda _: self._input(),
            "inputs": lambda _: _as_text(self._input()),
            **self._file_parts(),
            **self._log_parts(),
            **self._trace_parts(self.reading_id),
        }
        if run.steps:
            self.parts["steps"] = lambda _: self._steps()
        if "metrics" not in reader.capture.withheld:
            self.parts |= {name: partial(self._metric, step, name) for name in _METRICS}

    def bytes_of(self, file: StoredFile) -> bytes:
        return self.reader.blobs.read(file.digest)

    def _trace_parts(self, reading_id: str) -> Parts:
        reader = self.reader
        withheld = "events" in reader.capture.withheld
        return {
            "events": lambda _: [] if withheld else events.events(reader, self.run, reading_id),
            "conversation": lambda _: events.conversation(reader, reading_id),
            "final_text": lambda _: events.final_text(reader, reading_id),
            "tool_calls": lambda _: events.captured_calls(reader, reading_id) if reader.capture.tools else [],
        }

    @cached_property
    def _stated(self) -> dict[str, Any]:
        return dict(json.loads(self.run.record or "{}"))

    def _metric(self, step: str | None, name: str, _: object = None) -> Any:
        """As the runner recorded it, else as the trace has it."""
        stated: Any = self._stated
        if step:
            steps = stated.get("steps")
            by_id = {one.get("id"): one for one in steps if isinstance(one, dict)} if isinstance(steps, list) else steps
            stated = by_id.get(step) if isinstance(by_id, dict) else None
        value = stated.get(name) if isinstance(stated, dict) else None
        if value is not None or step:
            return dict(value) if isinstance(value, dict) else value
        run = self.run
        counts = (run.input_tokens, run.output_tokens, run.cache_read_tokens, run.cache_write_tokens)
        usage = dict(zip(("input", "output", "cache_read", "cache_create"), counts, strict=True))
        return {
            "exit_code": int(run.outcome == "operational_failure"),
            "duration_s": None if run.duration_ms is None else run.duration_ms / 1000,
            "cost_usd": run.cost_usd,
            "num_turns": run.turns,
            "token_usage": usage if any(count is not None for count in counts) else None,
        }[name]

    def _steps(self) -> dict[str, LazyDict]:
        return {
            one.step: LazyDict(
                {name: self._metric(one.step, name) for name in _METRICS}, self._trace_parts(one.reading_id)
            )
            for one in self.run.steps
        }

    def _log_parts(self) -> Parts:
        trace = next((file for file in self.run.files if file.role == "trace"), None)
        logs = {"stdout": self.files.get("stdout.log", trace), "stderr": self.files.get("stderr.log")}
        withheld = self.reader.capture.withheld
        parts: Parts = {key: partial(self._log, file) for key, file in logs.items() if file and key not in withheld}
        if hooks := self.files.get("hook_outputs.yaml"):
            parts["hook_outputs"] = lambda _: parse_yaml(self.bytes_of(hooks), hooks.path) or {}
        return parts

    def _file_parts(self) -> Parts:
        made = [file for file in self.files.values() if file.role == "output"]
        modified = [file for file in made if file.path.startswith(_MODIFIED)]
        parts: Parts = {}
        collected: list[StoredFile] = []
        # A suite that names no output path sees all that the agent made.
        for folder in (self.reader.capture.paths or (".",)) if made else ():
            inside = [one for one in made if folder == "." or f"{one.path}/".startswith(f"{folder}/")]
            collected += [one for one in inside if not one.path.startswith(_MODIFIED)]
            direct = (one for one in inside if folder in (one.path, posixpath.dirname(one.path) or "."))
            if first := next(direct, None):
                name = "main" if folder == "." else posixpath.basename(folder)
                parts[f"{name}_content"] = partial(self._content, first)
                parts[f"{name}_file"] = partial(_restored_path, first)
        parts["files"] = lambda outputs: {one.path: self._content(one, outputs) for one in (*collected, *modified)}
        if modified:
            parts["modified_files"] = lambda outputs: {
                one.path.removeprefix(_MODIFIED): self._content(one, outputs) for one in modified
            }
        return parts

    def _input(self) -> Any:
        own = self.files.get("input.yaml")
        return parse_yaml(self.bytes_of(own), own.path) if own else json.loads(self.run.input or "null")

    def _log(self, file: StoredFile, _: object) -> str:
        return self.bytes_of(file).decode("utf-8-sig", "replace")

    def _content(self, file: StoredFile, outputs: "Outputs") -> str | dict[str, Any]:
        try:
            return io.TextIOWrapper(io.BytesIO(self.bytes_of(file)), "utf-8-sig").read()
        except UnicodeDecodeError:
            return {"_binary": True, "path": _restored_path(file, outputs), "name": posixpath.basename(file.path)}


class Outputs(LazyDict):
    """A context manager, since `case_dir` restores the run's files to a folder that must be removed."""

    def __init__(self, record: RunRecord) -> None:
        super().__init__(record.labels, record.parts)
        self._record = record
        self._scratch: str | None = None

    def __enter__(self) -> "Outputs":
        return self

    def __exit__(self, *_: object) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    @property
    def last_seq(self) -> int:
        return self._record.run.last_seq

    def raw_file(self, path: str) -> bytes | None:
        """The exact bytes of any of the run's files, without restoring them all."""
        file = self._record.files.get(path)
        return self._record.bytes_of(file) if file else None

    def paths(self, role: str) -> list[str]:
        return [file.path for file in self._record.files.values() if file.role == role]

    def said(self) -> list[tuple[int, str, str]]:
        return events.said(self._record.reader, self._record.reading_id)

    def without_temporary_paths(self, text: str) -> str:
        """So that the same verdict has the same reason on every pass."""
        return text.replace(self._scratch + os.sep, "") if self._scratch else text

    def restore(self) -> str:
        run = self._record.run
        self._scratch = os.path.realpath(tempfile.mkdtemp(prefix="rejudge-"))
        folder = os.path.join(self._scratch, "cases", re.sub(r"^\.*$|\0", "_", posixpath.basename(run.case_id))[:100])
        os.makedirs(folder)
        for file in run.files:
            path = os.path.normpath(os.path.join(folder, file.path))
            if path.startswith(folder + os.sep):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "wb") as restored:
                    restored.write(self._record.bytes_of(file))
        return folder


def _restored_path(file: StoredFile, outputs: Outputs) -> str:
    return os.path.join(outputs["case_dir"], file.path)


def _as_text(input: Any) -> str:
    def shown(value: Any) -> str:
        nested = isinstance(value, dict | list)
        return yaml.safe_dump(value, allow_unicode=True, sort_keys=False).strip() if nested else str(value)

    if isinstance(input, dict):
        return "\n\n".join(f"**{key}**: {shown(value)}" for key, value in input.items())
    return "" if input is None else shown(input)
