"""Content hashes. Stored ids are made of these, so the recipes never change."""

import hashlib

import msgspec

_canonical = msgspec.json.Encoder(order="sorted").encode


def digest_of(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def id_of(*parts: object) -> str:
    """An 80-bit id for plain JSON values."""
    return digest_of(_canonical(parts))[:20]


EMPTY_DIGEST = digest_of(b"")
