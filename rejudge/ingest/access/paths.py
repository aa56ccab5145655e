"""Path arithmetic on text alone: the trace's machine is not this one."""

import re
from collections.abc import Sequence

from rejudge.ingest.checkouts import INNER_WORKTREE

Row = tuple[str | None, str, bool]
"""A resolved path (None if it cannot be known), the operation, and whether it succeeded."""

UNKNOWN = "\0"
"""Stands for the part of a word that only the shell knew: a glob, an unset variable, a command's output."""

MAX_PATH = 4096

_NEVER_IN_A_PATH = re.compile(r"[\x00-\x1f\ud800-\udfff]")
_HOME = re.compile(r"(?:/home|(?:[A-Z]:)?/Users)/[^/]+|/root(?=/|$)")
_GIT_BASH_DRIVE = re.compile(r"^/([A-Za-z])(?=/|$)")
_MACOS_ALIASES = ("/private/tmp/", "/private/var/", "/private/etc/")


class Project:
    """Resolves the paths of one run. With no known root, relative paths stay relative."""

    def __init__(self, root: str | None, worktrees: Sequence[str] = ()) -> None:
        self._windows = False
        self._home = "~"
        self.root = self.resolve(root, ".") or "."
        self._windows = self.root[1:2] == ":"
        self._folders: dict[str, str | None] = {}
        checkouts = {self.root, *(self.resolve(path, self.root) or self.root for path in worktrees)}
        checkouts |= {path[: inner.start()] for path in checkouts if (inner := INNER_WORKTREE.search(path))}
        self._prefixes = sorted((path.rstrip("/") + "/" for path in checkouts), key=len, reverse=True)
        if home := _HOME.match(self.root):
            self._home = home[0]

    def resolve(self, path: object, cwd: str | None) -> str | None:
        if not isinstance(path, str) or not 0 < len(path) <= MAX_PATH:
            return None
        if not path.isprintable() and _NEVER_IN_A_PATH.search(path):
            return None
        path = path.replace("\\", "/").removeprefix("//?/") or "."
        if self._windows:
            path = _GIT_BASH_DRIVE.sub(r"\1:", path)
        if path[0] == "/":
            pass
        elif path[1:3] in (":", ":/"):
            path = path[0].upper() + path[1:]
        elif path[:2] in ("~", "~/"):
            path = self._home + path[1:]
        elif cwd is None:
            return None
        else:
            path = f"{cwd}/{path}"
        if "./" in path or "//" in path or path[-1] in "./":
            path = _collapse(path)
        return path.removeprefix("/private") if (path + "/").startswith(_MACOS_ALIASES) else path

    def folder(self, path: str) -> str | None:
        """Where a call started. A run has few such, and many calls."""
        if path not in self._folders:
            self._folders[path] = self.resolve(path, self.root)
        return self._folders[path]

    def relative(self, path: str) -> str:
        """From the root of whichever checkout of the project holds it."""
        for prefix in self._prefixes:
            start = (path + "/")[: len(prefix)]
            if start == prefix or (self._windows and start.lower() == prefix.lower()):
                inner = INNER_WORKTREE.match(path, len(prefix) - 1)
                return path[inner.end() + 1 if inner else len(prefix) :] or "."
        return path


def known_part(word: str) -> str:
    """The word itself, or the folder above its first unknown part: `docs/` for `docs/*.md`."""
    if UNKNOWN not in word:
        return word
    before = word[: word.index(UNKNOWN)]
    return before[: before.rfind("/") + 1]


def could_expand_to(word: str, name: str) -> bool:
    return name.startswith(word.partition(UNKNOWN)[0]) and name.endswith(word.rpartition(UNKNOWN)[2])


def _collapse(path: str) -> str:
    absolute = path[0] == "/"
    parts: list[str] = []
    for part in path.split("/"):
        if part != "..":
            if part and part != ".":
                parts.append(part)
        elif parts and parts[-1] not in ("..", "~"):
            if parts[-1][1:] != ":":
                parts.pop()
        elif not absolute:
            parts.append(part)
    return "/" + "/".join(parts) if absolute else "/".join(parts) or "."
