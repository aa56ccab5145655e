"""A file's bytes, unpacked if it is a compressed trace, in pieces of bounded size and within the limits."""

import hashlib
import lzma
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any

import msgspec

from rejudge.errors import RejudgeError
from rejudge.store.segments import ROW_GROUP_BYTES

MAX_FILE_BYTES = 16 << 30
MAX_RECORD_BYTES = 512 << 20
"""For all that is read at once: a line, a JSON document, a subagent's file."""
MAX_EXPANSION = 500
FREE_EXPANSION_BYTES = 256 << 20
WHOLE_BYTES = 32 << 20
"""A file up to this size is read at once."""

ARCHIVE = re.compile(r"\.(zip|tgz|tar(\.(gz|zst|bz2|xz))?)$", re.IGNORECASE)
PACKED_SUFFIXES = (".gz", ".zst", ".bz2", ".xz")
PACKED_MARKS = (b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ\0", *(b"BZh%d1AY" % level for level in range(1, 10)))
UNPACKING_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)


class UnreadableError(RejudgeError):
    """Its message follows a file's name."""


class ChangingError(RejudgeError):
    """A file changed between two looks at it."""


class Content(msgspec.Struct, frozen=True):
    """A file's bytes: in the store already if it has no `location`."""

    path: str
    digest: str
    size: int = 0
    location: str | None = None
    may_be_packed: bool = False


def unpacked_name(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(PACKED_SUFFIXES) else name


def check_size(size: int, packed_size: int | None = None) -> None:
    if size > MAX_FILE_BYTES:
        raise UnreadableError(f"is larger than {MAX_FILE_BYTES >> 30} GiB, the limit for one file")
    if packed_size is not None and size > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed_size):
        raise UnreadableError(f"expands to over {MAX_EXPANSION} times its size, the limit for a compressed file")


def file_chunks(location: str, may_be_packed: bool, wanted: int = ROW_GROUP_BYTES) -> Iterator[bytes]:
    """In the size that the store keeps them, unless less is `wanted`: a large buffer costs more than a small file."""
    with open(location, "rb") as file:
        if not (may_be_packed and (mark := file.peek(8)).startswith(PACKED_MARKS)):
            yield from iter(lambda: file.read(min(wanted, ROW_GROUP_BYTES)), b"")
            return
        size = 0
        try:
            with _unpacking(file, mark) as unpacked:
                while chunk := unpacked.read(ROW_GROUP_BYTES):
                    check_size(size := size + len(chunk), file.tell())
                    yield chunk
        except UNPACKING_ERRORS as error:
            raise UnreadableError(f"cannot be unpacked ({error})") from None


def _unpacking(file: IO[bytes], mark: bytes) -> Any:
    import bz2
    import gzip

    import pyarrow as pa

    if mark.startswith(b"\x28"):
        return pa.CompressedInputStream(file, "zstd")
    return gzip.open(file) if mark.startswith(b"\x1f") else bz2.open(file) if mark[:1] == b"B" else lzma.open(file)


def start_of(chunks: Iterable[bytes], size: int) -> Iterator[bytes]:
    for chunk in chunks:
        yield chunk[:size]
        if (size := size - len(chunk)) <= 0:
            return


def extends(chunks: Iterable[bytes], size: int, digest: str) -> bool:
    """Whether a file starts with the one of this size and digest."""
    start = hashlib.sha256()
    for chunk in start_of(chunks, size):
        start.update(chunk)
    return size > 0 and start.hexdigest() == digest


def chunks_of(content: Content) -> Iterator[bytes]:
    """Only as many bytes as were hashed, since a running agent may have added more."""
    seen = hashlib.sha256()
    for chunk in start_of(file_chunks(content.location or "", content.may_be_packed, content.size), content.size):
        seen.update(chunk)
        yield chunk
    if seen.hexdigest() != content.digest:
        raise ChangingError(f"{content.location} was rewritten while it was being stored. Run the command again.")


def line_blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, cut only at the ends of lines."""
    pieces: list[bytes] = []
    for chunk in chunks:
        if end := chunk.rfind(b"\n") + 1:
            pieces[:] = [chunk[end:], b"".join([*pieces, chunk[:end]])]
            yield pieces.pop()  # Under no name here, so that a very long line is freed as soon as it is decoded.
        else:
            pieces.append(chunk)
    if any(pieces):
        yield b"".join(pieces)
