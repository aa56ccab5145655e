"""Listing a folder that is being ingested, without ever leaving it."""

import os
from collections.abc import Iterator

from msgspec import Struct

from rejudge.ingest.found import LeftOut

NEVER_RUNS = {".git", ".rejudge", ".venv", "__pycache__", "node_modules", ".DS_Store", "__MACOSX"}


class Tree(Struct):
    location: str
    files: dict[str, str] = {}
    """Name to location."""
    folders: dict[str, "Tree"] = {}
    refused: dict[str, str] = {}
    """Name to the reason why it cannot be opened. The folder itself is `.`."""

    @property
    def name(self) -> str:
        return storable(os.path.basename(self.location))

    def walk(self, prefix: str = "") -> Iterator[tuple[str, "Tree"]]:
        """This folder and all below it, each with the prefix of its files' relative paths."""
        pending = [(prefix, self)]
        while pending:
            prefix, tree = pending.pop()
            yield prefix, tree
            pending += [(f"{prefix}{name}/", child) for name, child in reversed(tree.folders.items())]

    def all_files(self) -> Iterator[tuple[str, str]]:
        return ((prefix + name, location) for prefix, tree in self.walk() for name, location in tree.files.items())

    def all_refused(self, prefix: str = "") -> Iterator[LeftOut]:
        for inner, tree in self.walk(prefix):
            yield from (LeftOut(os.path.normpath(inner + name), cause) for name, cause in tree.refused.items())


def storable(name: str) -> str:
    """A file name may hold bytes that are not text, and Parquet may not."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def scan(location: str, store: str) -> Tree:
    root = Tree(location)
    pending = [root]
    while pending:
        tree = pending.pop()
        try:
            with os.scandir(tree.location) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            tree.refused["."] = f"cannot be listed ({error.strerror})"
            continue
        for entry in entries:
            name = storable(entry.name)
            if name in NEVER_RUNS or name.startswith("._") or entry.path == store:
                continue
            if entry.is_dir(follow_symlinks=False):
                tree.folders[name] = Tree(entry.path)
                pending.append(tree.folders[name])
            elif entry.is_file(follow_symlinks=False):
                tree.files[name] = entry.path
            elif entry.is_symlink():
                _follow(tree, name, entry.path, location)
            else:
                tree.refused[name] = "is not a regular file"
    return root


def _follow(tree: Tree, name: str, link: str, root: str) -> None:
    target = os.path.realpath(link)
    if os.path.commonpath([root, target]) != root:
        tree.refused[name] = "is a link to a place outside the folder being ingested"
    elif os.path.isfile(target):
        tree.files[name] = target
    elif not os.path.isdir(target):  # A folder inside the root, such as `latest`, is found under its own name.
        tree.refused[name] = "is a broken link"
