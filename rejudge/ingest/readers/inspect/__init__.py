"""Inspect's logs, as .eval or .json. Each sample in each epoch is a run."""

from collections.abc import Iterable
from itertools import islice, product
from typing import Any

from rejudge.ingest.readers import ZIP_MARK, Kin, Reader, Trace
from rejudge.ingest.readers.inspect.archive import records_in
from rejudge.ingest.readers.inspect.sample import read_sample
from rejudge.ingest.readers.inspect.shapes import HEADERS, LOGS, SAMPLES, Header, Sample
from rejudge.ingest.session import NO_TOKENS, Session, total_tokens

_HEADERS = ("header.json", "_journal/start.json")
_MOST_PLANNED = 1_000_000


def recognises(record: dict[str, Any]) -> bool:
    return isinstance(spec := record.get("eval"), dict) and "task" in spec and "version" in record


def read(trace: Trace) -> list[Session]:
    logs: Iterable[tuple[Header, Iterable[Sample]]]
    if trace.data.startswith(ZIP_MARK):
        logs = [
            (_header(trace), records_in(trace.data, lambda name: name.startswith("samples/"), SAMPLES, trace.damage))
        ]
    else:
        logs = ((log, log.samples or ()) for log in trace.records(LOGS))
    sessions = []
    for header, samples in logs:
        runs = [read_sample(sample, header.eval) for sample in samples]
        if len(runs) == 1 and runs[0].tokens == NO_TOKENS and header.status == "success":
            runs[0].tokens = total_tokens([usage.tokens for usage in header.stats.model_usage.values()])
        sessions += runs
    return sessions


def _header(trace: Trace) -> Header:
    if not trace.data.startswith(ZIP_MARK):
        return next(trace.records(HEADERS), Header())
    return [Header(), *records_in(trace.data, _HEADERS.__contains__, HEADERS, trace.damage)][-1]


def _kin(trace: Trace, path: str) -> Kin:
    """A log that was cancelled, or is still being written, lacks runs that a gate must not pass without."""
    header = _header(trace)
    samples = header.eval.dataset.sample_ids or () if header.status != "success" else ()
    epochs = range(1, min(header.eval.config.epochs or 1, _MOST_PLANNED) + 1)
    return Kin((), plan=tuple(islice(product(map(str, samples), epochs), _MOST_PLANNED)))


READER = Reader("inspect", 1, recognises, read, _kin, zip_members=_HEADERS, rewritten=True)
