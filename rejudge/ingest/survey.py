"""The first look at each file: its digest, and for a trace, its format. This decides what is new."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rejudge.digests import EMPTY_DIGEST, digest_of
from rejudge.ingest import sources
from rejudge.ingest.found import DEFAULT_ARM, File, FoundExperiment, FoundRun, LeftOut, Planned
from rejudge.ingest.layouts.plain import LINE_SUFFIXES
from rejudge.ingest.projection import TraceJob, source_of, trace_id_of
from rejudge.ingest.readers import RECORDS_TO_RECOGNISE, Trace, recognise
from rejudge.ingest.records import Damage, holds_lines, text_of
from rejudge.ingest.sources import PACKED_MARKS, Content, UnreadableError, chunks_of, file_chunks, unpacked_name

_TRACE_ROLES = ("trace", "subagent", "step")
_UNKNOWN = "is not in a trace format that rejudge reads"
_ERROR_LOG = re.compile(r"(std|\b|_)err(ors?)?\.\w+$")
_TYPED_RECORD = re.compile(r'^\W*\{\s*"type"\s*:|\0', re.MULTILINE)


class SurveyedRun(NamedTuple):
    found: FoundRun
    trace: TraceJob
    steps: dict[str, TraceJob]


def survey(experiment: FoundExperiment, advance: Callable[[int], None]) -> list[SurveyedRun]:
    """The runs that can be read. The others are added to the experiment's `left_out`."""
    surveyor = _Surveyor(experiment)
    surveyed, no_traces = [], []
    for run in experiment.runs:
        try:
            if result := surveyor.run(run):
                surveyed.append(result)
        except UnreadableError as error:
            in_folder = run.trace and not unpacked_name(run.slot).endswith(unpacked_name(run.trace.path))
            path = f"{run.slot}/{run.trace.path}" if run.trace and in_folder else run.slot
            experiment.left_out.append(LeftOut(path, str(error)))
            own = Planned(run.case_id, run.arm or DEFAULT_ARM, run.trial or 1)
            experiment.plan = [planned for planned in experiment.plan if planned != own]
        else:
            if result is None:
                no_traces.append(run.slot)
        advance(1)
    # Among traces named *.log, a log that holds none is a run that went wrong.
    suffixes = {os.path.splitext(run.found.slot)[1] for run in surveyed if not run.found.expected} & {".log", ".txt"}
    experiment.left_out += [
        LeftOut(slot, "holds no trace, unlike the files named like it")
        for slot in no_traces
        if os.path.splitext(slot)[1] in suffixes and not _ERROR_LOG.search(slot)
    ]
    experiment.files = surveyor.readable(experiment.files, "")
    return surveyed


class _Surveyor:
    def __init__(self, experiment: FoundExperiment) -> None:
        self._experiment = experiment
        self._formats: dict[str, str | None] = {}

    def run(self, run: FoundRun) -> SurveyedRun | None:
        format = self._format(run.trace, run) if run.trace else "text"
        if format is None:
            return None
        run.files = self.readable(run.files, f"{run.slot}/")
        companions = [file for file in run.files if file.role == "subagent"]
        steps = {
            file.path.split("/")[1]: job_of(self._step_format(file, run), True, [file])
            for file in run.files
            if file.role == "step"
        }
        main = run.trace or File("", "", digest=EMPTY_DIGEST)
        return SurveyedRun(run, job_of(format, run.one_run, [main, *companions]), steps)

    def readable(self, files: list[File], prefix: str) -> list[File]:
        kept = []
        for file in files:
            try:
                with _opening():
                    if not file.digest and _read_small(file) is None:
                        _measure(file, is_one_record=file.role in _TRACE_ROLES)
                kept.append(file)
            except UnreadableError as error:
                self._experiment.left_out.append(LeftOut(prefix + file.path, str(error)))
        return kept

    def _format(self, file: File, run: FoundRun) -> str | None:
        """None for a file that is plainly something else. The runs of a batch share one file, read once."""
        if not file.digest or file.location not in self._formats:
            with _opening():
                data = _read_small(file)
                self._formats[file.location] = (
                    _format_of_large(file, run) if data is None else _format_of(data, file, run)
                )
        return self._formats[file.location]

    def _step_format(self, file: File, run: FoundRun) -> str:
        return self._format(file, run) or "text"


def _format_of(data: bytes, file: File, run: FoundRun) -> str | None:
    if run.format and file is run.trace:
        return run.format
    if reader := recognise(data):
        return reader.format
    text = text_of(data)
    blank = not text.strip()
    if (blank and run.expected) or (run.may_be_text and not _TYPED_RECORD.search(text)):
        return "text"
    name = unpacked_name(file.path.lower())
    fault = _fault_of_document(text) if name.endswith(".json") else None
    if run.expected or run.asked_for or name.endswith(LINE_SUFFIXES) or fault:
        raise UnreadableError("is empty" if blank else fault or _UNKNOWN)
    return None


def _fault_of_document(text: str) -> str | None:
    """A whole JSON document that no reader wants is some tool's settings or results, and no damaged trace."""
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        is_lines = error.msg == "Extra data"
        return _UNKNOWN if is_lines else f"is not valid JSON (line {error.lineno}: {error.msg.removesuffix(' at')})"
    except (ValueError, RecursionError):
        return _UNKNOWN
    return None


def _format_of_large(file: File, run: FoundRun) -> str | None:
    head = b"".join(sources.start_of(file_chunks(file.location, True), sources.WHOLE_BYTES))
    lines = head[: head.rfind(b"\n") + 1]
    if holds_lines(head) and (lines.count(b"\n") >= RECORDS_TO_RECOGNISE or recognise(lines)):
        if format := _format_of(lines, file, run):
            _measure(file, is_one_record=format == "text")
        return format
    _measure(file, is_one_record=True)
    return _format_of(b"".join(chunks_of(content_of(file))), file, run)


@contextmanager
def _opening() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnreadableError(f"cannot be opened ({error.strerror})") from None


def _read_small(file: File) -> bytes | None:
    """Fills in its size and digest too. None for a file that is too large to read at once."""
    with open(file.location, "rb", buffering=0) as opened:
        status = os.fstat(opened.fileno())
        sources.check_size(status.st_size)
        file.modified = status.st_mtime
        if status.st_size > sources.WHOLE_BYTES:
            return None
        data = opened.read()
    if data.startswith(PACKED_MARKS) and file.role in _TRACE_ROLES:
        data = b"".join(sources.start_of(file_chunks(file.location, True), sources.WHOLE_BYTES + 1))
        if len(data) > sources.WHOLE_BYTES:
            return None
    _describe(file, len(data), digest_of(data))
    return data


def _measure(file: File, is_one_record: bool) -> None:
    is_trace, most = file.role in _TRACE_ROLES, sources.MAX_RECORD_BYTES
    seen, size, in_line = hashlib.sha256(), 0, 0
    for chunk in file_chunks(file.location, is_trace):
        size += len(chunk)
        if is_one_record and max(size, os.path.getsize(file.location)) > most:
            raise UnreadableError(f"is larger than {most >> 20} MiB, the limit for a file that must be read at once")
        if is_trace and in_line + (chunk.find(b"\n") + 1 or len(chunk)) > most:
            raise UnreadableError(f"has a line of over {most >> 20} MiB, the limit for one record")
        in_line = len(chunk) - end if (end := chunk.rfind(b"\n") + 1) else in_line + len(chunk)
        seen.update(chunk)
    _describe(file, size, seen.hexdigest())


def _describe(file: File, size: int, digest: str) -> None:
    file.size, file.digest = size, digest
    if file.role in _TRACE_ROLES:
        file.path = unpacked_name(file.path)


def content_of(file: File) -> Content:
    return Content(file.path, file.digest, file.size, file.location or None, file.role in _TRACE_ROLES)


def job_of(format: str, one_run: bool, files: list[File], copied_until: str | None = None) -> TraceJob:
    contents = list(map(content_of, files))
    return TraceJob(trace_id_of(format, one_run, contents, copied_until), format, one_run, contents, 1, copied_until)


def trace_in(file: File) -> Trace:
    """A surveyed file alone, for a second look."""
    return Trace(source_of(content_of(file), chunks_of), {}, False, Damage())
