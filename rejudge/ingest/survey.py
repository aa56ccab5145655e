"""The first look at each file: its digest, and for a trace, its format. This decides what is new."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rejudge.digests import EMPTY_DIGEST, digest_of, id_of
from rejudge.ingest.found import DEFAULT_ARM, File, FoundExperiment, FoundRun, LeftOut, Planned
from rejudge.ingest.layouts.plain import LINE_SUFFIXES
from rejudge.ingest.projection import Content, TraceJob
from rejudge.ingest.readers import Trace, recognise
from rejudge.ingest.records import Damage, text_of

MAX_FILE_BYTES = 512 << 20
_ERROR_LOG = re.compile(r"(std|\b|_)err(ors?)?\.\w+$")
_TYPED_RECORD = re.compile(r'^\W*\{\s*"type"\s*:|\0', re.MULTILINE)


class SurveyedRun(NamedTuple):
    found: FoundRun
    trace: TraceJob
    steps: dict[str, TraceJob]


class _UnreadableError(Exception):
    pass


def survey(experiment: FoundExperiment, advance: Callable[[int], None]) -> list[SurveyedRun]:
    """The runs that can be read. The others are added to the experiment's `left_out`."""
    surveyor = _Surveyor(experiment)
    surveyed, no_traces = [], []
    for run in experiment.runs:
        try:
            if result := surveyor.run(run):
                surveyed.append(result)
        except _UnreadableError as error:
            in_folder = run.trace and not run.slot.endswith(run.trace.path)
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
                if not file.digest:
                    _read(file)
                kept.append(file)
            except _UnreadableError as error:
                self._experiment.left_out.append(LeftOut(prefix + file.path, str(error)))
        return kept

    def _format(self, file: File, run: FoundRun) -> str | None:
        """None for a file that is plainly something else. The runs of a batch share one file, read once."""
        if not file.digest or file.location not in self._formats:
            self._formats[file.location] = _format_of(_read(file), file, run)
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
    name = file.path.lower()
    damaged_json = name.endswith(".json") and not _is_document(text)
    if run.expected or run.asked_for or name.endswith(LINE_SUFFIXES) or damaged_json:
        raise _UnreadableError("is empty" if blank else "is not in a trace format that rejudge reads")
    return None


def _is_document(text: str) -> bool:
    """A whole JSON document that no reader wants is some tool's settings or results, and no damaged trace."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _read(file: File) -> bytes:
    try:
        with open(file.location, "rb", buffering=0) as opened:
            status = os.fstat(opened.fileno())
            if status.st_size > MAX_FILE_BYTES:
                raise _UnreadableError(f"is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for one file")
            data = opened.read()
    except OSError as error:
        raise _UnreadableError(f"cannot be opened ({error.strerror})") from None
    file.size, file.digest, file.modified = len(data), digest_of(data), status.st_mtime
    return data


def content_of(file: File) -> Content:
    return Content(file.path, file.digest, file.size, file.location or None)


def job_of(format: str, one_run: bool, files: list[File], copied_until: str | None = None) -> TraceJob:
    companions = [(file.path, file.digest) for file in files[1:]]
    trace_id = id_of(format, one_run, files[0].digest, companions, *filter(None, [copied_until]))
    return TraceJob(trace_id, format, one_run, [content_of(file) for file in files], copied_until=copied_until)


def trace_in(file: File) -> Trace:
    """A surveyed file alone, for a second look."""
    return Trace(Path(file.location).read_bytes(), {}, False, Damage())
