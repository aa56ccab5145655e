"""The members of a .eval file, which is a zip archive."""

import copy
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator

import pyarrow as pa

from rejudge.ingest.records import Damage, Record, RecordDecoder

MAX_MEMBER_BYTES = 512 << 20
MAX_EXPANDED_BYTES = 16 << 30
_ZSTD = 93
_FAULTS = (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, RuntimeError)


def records_in(
    data: bytes, wanted: Callable[[str], bool], decoder: RecordDecoder[Record], damage: Damage
) -> Iterator[Record]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # A sample that is run again is added under the same name, and the last counts.
        members = {member.filename: member for member in archive.infolist() if wanted(member.filename)}
        room = MAX_EXPANDED_BYTES
        for name, member in members.items():
            damage.file = name
            try:
                if member.file_size > min(room, MAX_MEMBER_BYTES):
                    raise ValueError(
                        f"the limits are {MAX_MEMBER_BYTES >> 20} MiB, and {MAX_EXPANDED_BYTES >> 30} GiB in all"
                    )
                room -= member.file_size
                content = _unpacked(archive, member)
            except _FAULTS as error:
                damage.note(1, f"cannot be unpacked ({error})")
            else:
                yield from decoder.decode(content, damage)


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.compress_type != _ZSTD:
        with archive.open(member) as opened:
            return opened.read(member.file_size)
    # zipfile knows zstd only from Python 3.14, but it will hand over a member that it takes to be stored.
    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC
    content: bytes = pa.decompress(archive.read(packed), member.file_size, "zstd", asbytes=True)
    if zlib.crc32(content) != member.CRC:
        raise ValueError("its checksum is wrong")
    return content
