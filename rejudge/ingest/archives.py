"""Archives, URLs and standard input, brought into a scratch folder that the rest of an ingest reads like any other."""

import os
import re
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, NamedTuple

from rejudge.digests import digest_of
from rejudge.errors import RejudgeError
from rejudge.ingest.found import FoundExperiment, LeftOut
from rejudge.ingest.layouts.tree import storable
from rejudge.ingest.sources import ARCHIVE, UNPACKING_ERRORS, UnreadableError, check_size, file_chunks
from rejudge.store.blobs import as_file
from rejudge.store.folder import is_url

STDIN = "-"
MAX_MEMBERS = 1_000_000
MAX_NESTING = 3
_BLOCK = 1 << 20


class _Member(NamedTuple):
    name: str
    size: int
    modified: float
    open: Callable[[], IO[bytes] | None] | None
    """None for a link or a device."""


class Unpacked(ExitStack):
    def __init__(self, store: str) -> None:
        super().__init__()
        self._store = store
        self._scratch = ""
        self._origins: dict[str, str] = {}
        """Each scratch folder, and its archive or its server."""
        self._passed_over: list[str] = []
        self._stdin: str | None = None
        self._size = self._packed_size = self._members = 0

    def paths(self, given: Sequence[str | os.PathLike[str]]) -> list[str]:
        return [path for one in dict.fromkeys(os.fspath(one) for one in given) for path in self._opened(one, 0)]

    def name_places(self, found: Sequence[FoundExperiment]) -> None:
        """Give what was found the places that a user knows, such as `runs.zip/a.jsonl`."""
        for experiment in found if self._scratch else ():
            if self._stdin and experiment.location == storable(os.path.dirname(self._stdin)):
                experiment.name = "stdin"
            for run in experiment.runs:
                if run.source_path == storable(self._stdin or ""):
                    # The file's name is its own, so that the next one joins a named experiment, replacing none.
                    run.case_id, run.source_path = "stdin", "stdin"
                run.source_path = self._known_as(run.source_path)
            experiment.location = self._known_as(experiment.location)
            experiment.notes = [note.replace(self._scratch, "") for note in experiment.notes]
            inside = f"{experiment.location}/"
            for path in self._passed_over:
                if path.startswith(inside):
                    experiment.notes.append(f"{path} is a link or lies outside its archive, so it was not stored.")
                    if re.search(r"\.(jsonl|ndjson|log)$", path):
                        experiment.left_out.append(LeftOut(path.removeprefix(inside), "is no file of its archive"))

    def _known_as(self, place: str) -> str:
        for folder, archive in reversed(self._origins.items()):
            if f"{place}/".startswith(f"{storable(folder)}/"):
                place = storable(archive) + place.removeprefix(storable(folder))
        return place.removeprefix(self._scratch) or "/"

    def _opened(self, path: str, depth: int) -> list[str]:
        if path == STDIN:
            return self._opened(self._save_stdin(), depth)
        if is_url(path := path.removeprefix("file://")):
            return self._opened(self._download(path), depth)
        if os.path.isdir(path):
            # A folder of downloaded artifacts stands for its archives.
            with suppress(PermissionError):
                inside = [os.path.join(path, name) for name in sorted(os.listdir(path)) if not name.startswith(".")]
                if inside and all(_is_archive(one) and not os.path.islink(one) for one in inside):
                    return [opened for one in inside for opened in self._opened(one, depth)]
        elif _is_archive(path):
            archive = os.path.realpath(path)
            try:
                if depth == MAX_NESTING:
                    raise UnreadableError(f"lies {MAX_NESTING} archives deep, which is the limit")
                self._packed_size += os.path.getsize(archive) * (depth == 0)
                folder = self._unpack(archive, os.path.basename(path))
            except UnreadableError as error:
                raise RejudgeError(f"{self._known_as(archive)} {error}. Unpack it, and ingest the folder.") from None
            return self._opened(folder, depth + 1)
        return [path]

    def _mirror(self, place: str) -> str:
        """Scratch files keep the relative places of their archives, from which experiments and cases are named."""
        self._scratch = self._scratch or os.path.realpath(self.enter_context(TemporaryDirectory(prefix="rejudge-")))
        return self._scratch + place.removeprefix(self._scratch)

    def _download(self, url: str) -> str:
        from rejudge.ingest.downloads import download

        server = url[: url.rindex("://") + 2]
        root = self._mirror(f"/{digest_of(server.encode())[:8]}")
        self._origins[root] = server
        return download(url, root, self._store)

    def _save_stdin(self) -> str:
        if sys.stdin.isatty():
            raise RejudgeError("`-` reads a trace from standard input. Pipe one in.")
        os.makedirs(folder := self._mirror(os.path.join(os.getcwd(), "stdin")), exist_ok=True)
        with open(saved := f"{folder}/stdin", "wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file, _BLOCK)
            if not file.tell():
                raise RejudgeError("Standard input was empty. Pipe in a trace or an archive.")
        self._stdin = f"{folder}/stdin{_suffix_by_content(saved)}"
        os.rename(saved, self._stdin)
        return self._stdin

    def _unpack(self, archive: str, name: str) -> str:
        import tarfile
        import zipfile

        root = self._mirror(os.path.join(os.path.dirname(archive), ARCHIVE.sub("", name) or "archive"))
        root = root if not os.path.exists(root) else f"{root}-{len(self._origins)}"
        self._origins[root] = archive
        os.makedirs(root)
        try:
            for member in self._zip_members(archive) if name.lower().endswith(".zip") else _tar_members(archive):
                self._extract(member, root)
        except (*UNPACKING_ERRORS, zipfile.BadZipFile, tarfile.TarError, RuntimeError, ValueError) as error:
            raise UnreadableError(f"cannot be unpacked ({getattr(error, 'strerror', None) or error})") from None
        # `zip -r out.zip out` holds the folder, and a CI artifact only what was in it. Both are that folder.
        inside = [name for name in os.listdir(root) if name != "__MACOSX"]
        is_wrapped = len(inside) == 1 and os.path.isdir(f"{root}/{inside[0]}") and inside[0] == os.path.basename(root)
        return f"{root}/{inside[0]}" if is_wrapped else root

    def _zip_members(self, archive: str) -> Iterator[_Member]:
        import zipfile

        with zipfile.ZipFile(archive) as opened:
            entries = [entry for entry in opened.infolist() if not entry.filename.endswith(("/", "\\"))]
            self._check(sum(entry.file_size for entry in entries), len(entries))
            for entry in entries:
                is_link = stat.S_ISLNK(entry.external_attr >> 16)
                modified = time.mktime((*entry.date_time, 0, 0, -1))
                yield _Member(
                    entry.filename, entry.file_size, modified, None if is_link else partial(opened.open, entry)
                )

    def _check(self, more_bytes: int, more_members: int) -> None:
        check_size(self._size + more_bytes, self._packed_size)
        if self._members + more_members > MAX_MEMBERS:
            raise UnreadableError(f"has over {MAX_MEMBERS:,} files, the limit for an archive")

    def _extract(self, member: _Member, root: str) -> None:
        self._check(member.size, 1)
        self._size, self._members = self._size + member.size, self._members + 1
        # PowerShell's archives have backslashes.
        parts = [part for part in member.name.replace("\\", "/").split("/") if part not in ("", ".")]
        if ".." in parts or not parts or member.open is None or (source := member.open()) is None:
            self._passed_over.append(self._known_as(storable("/".join([root, *parts]))))
            return
        (target := Path(root, *parts)).parent.mkdir(parents=True, exist_ok=True)
        with source, target.open("xb") as file:
            shutil.copyfileobj(source, file, _BLOCK)
        with suppress(OverflowError, OSError):
            os.utime(target, (member.modified, member.modified))


def _is_archive(path: str) -> bool:
    return ARCHIVE.search(path) is not None and os.path.isfile(path)


def _tar_members(archive: str) -> Iterator[_Member]:
    import tarfile

    with tarfile.open(fileobj=as_file(file_chunks(archive, True)), mode="r|", bufsize=_BLOCK) as opened:
        for entry in opened:
            if not entry.isdir():
                source = partial(opened.extractfile, entry) if entry.isfile() else None
                yield _Member(entry.name, entry.size, entry.mtime, source)


def _suffix_by_content(location: str) -> str:
    from rejudge.ingest.readers import ZIP_MARK, recognise

    head = b""
    with suppress(UnreadableError):
        head = next(file_chunks(location, True), b"")
    if head.startswith(ZIP_MARK) and not recognise(Path(location).read_bytes()):
        return ".zip"
    if head[257:262] == b"ustar":
        return ".tar"
    return f"-{digest_of(head)[:8]}.jsonl"
