"""Copying the files at a URL into a scratch folder, where layouts find runs as they do anywhere else."""

import os
import posixpath
from typing import Any

from rejudge.errors import RejudgeError
from rejudge.progress import progress
from rejudge.store.folder import STORE_NAME
from rejudge.store.urls import file_system, modified, reaching, side_by_side


def download(url: str, root: str, store: str) -> str:
    """Gives the copy of the file or folder. It lies under `root` as the original lies on its server."""
    system, path = file_system(url)
    listed = _files_at(url, store)
    if not listed:
        raise RejudgeError(f"There is nothing at {url}.")

    def fetch(name: str) -> None:
        os.makedirs(os.path.dirname(copy := _copy_of(name, root)), exist_ok=True)
        with reaching(system.unstrip_protocol(name), "download"):
            system.get_file(name, copy)
        if when := modified(listed[name]):
            os.utime(copy, (when, when))

    with progress("Downloading", len(listed)) as advance:
        for _ in side_by_side(fetch, listed):
            advance(1)
    return _copy_of(path, root)


def _files_at(url: str, store: str) -> dict[str, dict[str, Any]]:
    system, path = file_system(url)
    with reaching(url, "list"):
        found = {path: system.info(path)} if system.isfile(path) else system.find(path, detail=True)
    return {
        name: details
        for name, details in found.items()
        # An empty file whose name ends in a slash stands for a folder.
        if not name.endswith("/")
        and not system.unstrip_protocol(name).startswith(f"{store}/")
        and STORE_NAME not in name.removeprefix(path).split("/")
    }


def _copy_of(name: str, root: str) -> str:
    """The name is the server's text, and a query may hold a signature, which is no part of a file's name."""
    _, is_web, rest = name.rpartition("://")
    if ".." in (parts := (rest.partition("?")[0] if is_web else rest).split("/")):
        raise RejudgeError(f"The name {name} leads out of its folder. Rename that file, or give a URL without it.")
    return posixpath.join(root, *filter(None, parts))
