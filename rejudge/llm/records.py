"""What the client keeps in the store: a file for each good reply, and one for each batch not yet collected."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from rejudge.errors import StoreError
from rejudge.llm.calls import Usage
from rejudge.store.folder import Folder, new_token

_IN_HAND = 1000


class StoredReply(msgspec.Struct):
    value: Any
    model: str
    run_ids: tuple[str, ...]
    usage: Usage | None
    cost_usd: float | None


class Asked(msgspec.Struct):
    """Enough of a question to check and store its reply."""

    schema_text: str
    run_ids: tuple[str, ...]
    worst_usd: float


class OpenBatch(msgspec.Struct):
    id: str
    model: str
    questions: dict[str, Asked]
    file: str = msgspec.field(default_factory=lambda: f"batches/{new_token()}.json")


class Records:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def prepare(self) -> None:
        """Called before any money is spent."""
        self._folder.check_usable()
        try:
            self._folder.prepare("replies", "batches")
        except OSError as error:
            raise StoreError(f"Cannot keep model replies in {self._folder.path}: {error.strerror}.") from None

    def reply(self, key: str) -> StoredReply | None:
        try:
            return msgspec.json.decode(self._folder.read(f"replies/{key}.json"), type=StoredReply)
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
            return None

    def keys(self) -> list[str]:
        return [name.removesuffix(".json") for name in self._folder.names("replies") if name.endswith(".json")]

    def replies(self, keys: Sequence[str]) -> Iterator[tuple[str, StoredReply | None]]:
        for first in range(0, len(keys), _IN_HAND):
            some = keys[first : first + _IN_HAND]
            yield from zip(some, self._folder.each(self.reply, some), strict=True)

    def keep_reply(self, key: str, reply: StoredReply) -> StoredReply:
        """Gives the reply that stands, which is another process's if that one came first."""
        name = f"replies/{key}.json"
        if self._create(name, reply):
            return reply
        if first := self.reply(key):
            return first
        self._folder.delete(name)  # It is damaged.
        self._create(name, reply)
        return reply

    def open_batches(self) -> list[OpenBatch]:
        batches = []
        for name in sorted(name for name in self._folder.names("batches") if name.endswith(".json")):
            try:
                batches.append(msgspec.json.decode(self._folder.read(f"batches/{name}"), type=OpenBatch))
            except FileNotFoundError:  # Another process has just collected it.
                continue
            except msgspec.DecodeError:
                path = f"{self._folder.path}/batches/{name}"
                raise StoreError(f"{path} is damaged. Delete it to ask that batch's questions again.") from None
        return batches

    def keep_batch(self, batch: OpenBatch) -> None:
        self._create(batch.file, batch)

    def close_batch(self, batch: OpenBatch) -> None:
        self._folder.delete(batch.file)

    def _create(self, name: str, record: msgspec.Struct) -> bool:
        try:
            return self._folder.create(name, msgspec.json.encode(record))
        except OSError as error:
            raise StoreError(f"Cannot write {self._folder.path}/{name}: {error.strerror}.") from None
