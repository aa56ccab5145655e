"""Times each reader per byte, beside that of Claude Code's stream. docs/traces.md has the method.

usage: python benchmarks/readers.py FOLDER     (any folder of traces, with some Claude Code streams among them)
"""

import io
import sys
import time
import zipfile
from collections import defaultdict
from pathlib import Path

from rejudge.ingest.readers import ZIP_MARK, Reader, Trace, recognise
from rejudge.ingest.records import Damage
from rejudge.ingest.rows import add_event_rows, summary

REPEATS = 15


def read(reader: Reader, files: list[bytes]) -> None:
    for data in files:
        reader.read(Trace(data, {}, False, Damage()))


def project(reader: Reader, files: list[bytes]) -> None:
    """All that an ingest does with a format's own code: recognise, relate, read, and make rows."""
    for data in files:
        trace = Trace(data, {}, False, Damage())
        if recognise(data) and reader.kin:
            reader.kin(trace, "trace")
        for session in reader.read(trace):
            summary(session, trace.damage)
            add_event_rows(defaultdict(list), "key", session)


def unpacked_size(data: bytes) -> int:
    if not data.startswith(ZIP_MARK):
        return len(data)
    return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())


def main(folder: str) -> None:
    traces: dict[Reader, list[bytes]] = defaultdict(list)
    for path in sorted(Path(folder).rglob("*")):
        if path.is_file() and (reader := recognise(data := path.read_bytes())):
            traces[reader].append(data)
    sizes = {reader.format: sum(map(unpacked_size, files)) for reader, files in traces.items()}
    best: dict[tuple[str, str], float] = defaultdict(lambda: float("inf"))
    for _ in range(REPEATS):
        for reader, files in traces.items():
            for work in (read, project):
                began, key = time.process_time(), (reader.format, work.__name__)
                work(reader, files)
                best[key] = min(best[key], (time.process_time() - began) / sizes[reader.format])
    print(f"{'format':16}{'MB':>6}{'read MB/s':>11}{'ratio':>7}{'to rows MB/s':>14}{'ratio':>7}")
    for format, size in sorted(sizes.items()):
        alone, whole = best[format, "read"], best[format, "project"]
        ratios = alone / best["claude-stream", "read"], whole / best["claude-stream", "project"]
        print(f"{format:16}{size / 1e6:6.1f}{1e-6 / alone:11.0f}{ratios[0]:7.1f}{1e-6 / whole:14.0f}{ratios[1]:7.1f}")


if __name__ == "__main__":
    main(sys.argv[1])
