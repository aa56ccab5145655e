"""The store as one encrypted file. Pull requests from forks can read a repository's Actions cache."""

import hashlib
import os
import shutil
import tarfile
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from rejudge.errors import RejudgeError

LEAST_SECRET = 32
_NONCE, _TAG, _CHUNK = 12, 16, 1 << 20


class Sealer:
    """A sealed file is a nonce, a GCM tag, and a tar archive under AES-256."""

    def __init__(self, secret: str, history: str) -> None:
        if len(secret) < LEAST_SECRET:
            raise RejudgeError(
                f"The input `history-key` needs {LEAST_SECRET} characters or more. Make one: openssl rand -hex 32"
            )
        derived = hashlib.scrypt(secret.encode(), salt=f"rejudge 1 {history}".encode(), n=1 << 14, r=8, p=1, dklen=40)
        self._key = algorithms.AES(derived[:32])
        self.fingerprint = derived[32:].hex()
        """Names the cache entry, so that a job with another secret neither finds it nor takes its place."""

    def seal(self, store: Path, sealed: Path) -> None:
        nonce = os.urandom(_NONCE)
        encryptor = Cipher(self._key, modes.GCM(nonce)).encryptor()
        with TemporaryFile(dir=sealed.parent) as plain, sealed.open("wb") as target:
            with tarfile.open(fileobj=plain, mode="w") as archive:
                archive.add(store, ".")
            plain.seek(0)
            target.seek(_NONCE + _TAG)
            _pipe(plain, encryptor, target)
            target.seek(0)
            target.write(nonce + encryptor.tag)

    def unseal(self, sealed: Path, store: Path) -> None:
        """Nothing is unpacked until the whole file has proved genuine."""
        with sealed.open("rb") as source, TemporaryFile(dir=sealed.parent) as plain:
            try:
                _pipe(source, Cipher(self._key, modes.GCM(source.read(_NONCE), source.read(_TAG))).decryptor(), plain)
            except (InvalidTag, ValueError):
                raise RejudgeError("The cached history is damaged, or was not made with this key.") from None
            plain.seek(0)
            shutil.rmtree(store, ignore_errors=True)
            store.mkdir(mode=0o700)
            with tarfile.open(fileobj=plain) as archive:
                archive.extractall(store, filter="data")


def _pipe(source: IO[bytes], cipher: CipherContext, target: IO[bytes]) -> None:
    while chunk := source.read(_CHUNK):
        target.write(cipher.update(chunk))
    target.write(cipher.finalize())
