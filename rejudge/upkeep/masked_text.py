"""Masking whole files and columns, in a way that leaves JSON readable."""

import codecs
import io
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, groupby
from typing import Any, BinaryIO

import pyarrow as pa

from rejudge.masking import masked

Mask = Callable[[str], str]
_MOST_LEVELS = 100
_BLOCK = 1 << 20
_LONGEST_SECRET = 1 << 15


def json_value(text: str) -> Any:
    """Stored JSON as a value, or as text where it is nested more deeply than it could be written again."""
    with suppress(RecursionError):
        level = [value := json.loads(text)]
        for _ in range(_MOST_LEVELS):
            nested = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
            if not (level := list(chain.from_iterable(nested))):
                return value
    return text


def masked_value(text: str, mask: Mask) -> str:
    """A private key with no end line would take the rest of a JSON record with it, so JSON is masked by its strings."""
    if (plain := mask(text)) == text or not text.lstrip().startswith(("{", "[")):
        return plain
    try:
        # Masked once more as text, since a name such as `api_key` may be all that marks a value as secret.
        return mask(json.dumps(masked(json.loads(text)), ensure_ascii=False)) + text[len(text.rstrip()) :]
    except (ValueError, RecursionError):
        return plain


def masked_batch(batch: pa.RecordBatch, mask: Mask) -> pa.RecordBatch:
    def column(values: pa.Array) -> pa.Array:
        if pa.types.is_nested(values.type):
            return pa.array(masked(values.to_pylist()), values.type)
        if not pa.types.is_string(values.type):
            return values
        texts = values.to_pylist()
        safe = {text: text and masked_value(text, mask) for text in set(texts)}
        return pa.array([safe[text] for text in texts], values.type)

    return pa.RecordBatch.from_arrays(list(map(column, batch.columns)), schema=batch.schema)


def masked_file(file: "io.BufferedReader[io.RawIOBase]", mask: Mask) -> Iterator[bytes] | None:
    """None for a file that is not text, in which no secret could be found."""
    head = file.peek(_BLOCK)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return _masked_text(file, json.detect_encoding(head), "replace", mask)
    return None if b"\0" in head else _masked_text(file, "utf-8", "surrogateescape", mask)


def _masked_text(file: BinaryIO, encoding: str, errors: str, mask: Mask) -> Iterator[bytes]:
    encode = codecs.getincrementalencoder(encoding)(errors).encode
    text = io.TextIOWrapper(file, encoding, errors, newline="\n")
    while lines := (more := text.readlines(_BLOCK)):
        # A key that spans lines must not be cut in two.
        while "PRIVATE KEY" in "".join(more)[-_LONGEST_SECRET:]:
            lines = lines + (more := text.readlines(_LONGEST_SECRET))
        for are_records, same in groupby(lines, lambda line: line.startswith(('{"', "[{"))):
            yield encode("".join(masked_value(part, mask) for part in (same if are_records else ["".join(same)])))
