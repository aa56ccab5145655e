"""Times each reader per byte, beside that of Claude Code's stream. docs/traces.md has the method.

usage: python benchmarks/readers.py FOLDER     (any folder of traces, with some Claude Code streams among them)
"""

import io
import sys
import tempfile
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path

from rejudge.digests import digest_of
from rejudge.ingest.projection import Batch, TraceJob, project
from rejudge.ingest.readers import ZIP_MARK, Reader, Trace, recognise
from rejudge.ingest.records import Damage
from rejudge.ingest.sources import Content
from rejudge.store.folder import Folder

REPEATS = 7
LEAST_BYTES = 8 << 20


def read(reader: Reader, files: list[bytes]) -> None:
    for data in files:
        reader.read(Trace(data, {}, False, Damage()))


def store(reader: Reader, files: list[bytes], batch: Batch) -> None:
    """All that an ingest does with a trace's bytes."""
    for data in files:
        if recognise(data) and reader.kin:
            reader.kin(Trace(data, {}, False, Damage()), "trace")
    list(project(batch))


def batch_of(reader: Reader, files: list[bytes], scratch: Path) -> Batch:
    batch = Batch(Folder.locate(scratch / "store"), datetime.now())
    batch.folder.prepare()
    for data in files:
        (path := scratch / digest_of(data)).write_bytes(data)
        batch.new_blobs.append(content := Content("trace", path.name, len(data), str(path)))
        batch.traces.append(TraceJob(path.name, reader.format, False, [content]))
    return batch


def unpacked_size(data: bytes) -> int:
    if not data.startswith(ZIP_MARK):
        return len(data)
    return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())


def cpu_seconds(work: Callable[[], None]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def main(folder: Path, scratch: Path) -> None:
    traces: dict[Reader, list[bytes]] = defaultdict(list)
    for path in sorted(folder.rglob("*")):
        if path.is_file() and (reader := recognise(data := path.read_bytes())):
            traces[reader].append(data)
    rates = {}
    for reader, found in traces.items():
        size = sum(map(unpacked_size, found))
        copies = -(-LEAST_BYTES // size)
        files = [data + b"\n" * copy for copy in range(copies) for data in found]
        works = partial(read, reader, files), partial(store, reader, files, batch_of(reader, files, scratch))
        rates[reader.format] = [size * copies / min(cpu_seconds(work) for _ in range(REPEATS)) for work in works]
    print(f"{'format':16}{'read MB/s':>12}{'ratio':>7}{'stored MB/s':>12}{'ratio':>7}")
    for format, own in sorted(rates.items()):
        pairs = zip(own, rates["claude-stream"], strict=True)
        print(f"{format:16}" + "".join(f"{rate / 1e6:12.0f}{yardstick / rate:7.1f}" for rate, yardstick in pairs))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
