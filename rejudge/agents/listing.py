"""Which files an agent may be given: those of a folder, less the answer key and the user's own settings."""

import os
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from rejudge.agents.globs import spec_of
from rejudge.digests import digest_of
from rejudge.store.folder import STORE_NAME
from rejudge.suites.repository import walk
from rejudge.supervision import callers_environment

Value = TypeVar("Value")
_PRIVATE = (STORE_NAME, "**/.claude/settings.local.json", "**/.claude/worktrees", "CLAUDE.local.md", "__pycache__")


@dataclass(frozen=True)
class Link:
    target: str


Listing = dict[str, str | bytes | Link]
"""By its path in the copy: where a file is, or what it holds."""


class Hidden:
    def __init__(self, root: Path, paths: Iterable[Path] = (), globs: Iterable[str] = ()) -> None:
        """`globs` are from `root`, as in a .gitignore."""
        self.root = root
        self.paths = frozenset(spelt for path in paths for spelt in (os.path.abspath(path), os.path.realpath(path)))
        self.globs = tuple(globs)
        self._folders = tuple(f"{path}/" for path in self.paths)
        self._spec = spec_of((*_PRIVATE, ".DS_Store", *self.globs))

    def covers(self, location: str) -> bool:
        return f"{location}/".startswith(self._folders) or self._spec.match_file(location.removeprefix(f"{self.root}/"))


def listed(source: Path, hidden: Hidden, dest: str = ".", by_git: bool = True) -> Listing:
    """With `by_git`, what git ignores is left out, unless that is everything."""
    top = os.path.realpath(source)
    if not os.path.isdir(top):
        return {dest: top} if os.path.isfile(top) else {}
    if hidden.covers(top) or hidden.covers(f"{top}/*"):  # A part of the suite that it hands out on purpose.
        below = [Path(path) for path in hidden.paths if path.startswith(f"{top}/")]
        hidden = Hidden(Path(top), below, ["/annotations.yaml"])
    files: Listing = {}
    prefix = "" if dest == "." else f"{dest}/"
    for path in list(_known_to_git(top)) or _not_ignored(top) if by_git else _walked(top):
        if hidden.covers(location := f"{top}/{path}"):
            continue
        if os.path.islink(location):
            files |= _through_link(location, top, hidden, prefix + path)
        elif os.path.isfile(location):
            files[prefix + path] = location
    return files


def without(files: dict[str, Value], globs: Iterable[str]) -> dict[str, Value]:
    spec = spec_of(globs)
    return {path: source for path, source in files.items() if not spec.match_file(path)} if len(spec) else files


def digests(files: Listing) -> dict[str, str]:
    """By path, in which bytes that are not text are written out."""
    return {
        os.fsencode(path).decode(errors="backslashreplace"): digest_of(content_of(at)) for path, at in files.items()
    }


def content_of(source: str | bytes | Link) -> bytes:
    if isinstance(source, str):
        with open(source, "rb", buffering=0) as file:
            return file.read()
    return os.fsencode(source.target) if isinstance(source, Link) else source


def git(folder: str | Path, *arguments: str) -> bytes | None:
    """What it printed, or None if there is no git or no repository."""
    try:
        command = ["git", "-C", str(folder), "--no-optional-locks", *arguments]
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=callers_environment(), check=True
        ).stdout
    except (OSError, subprocess.CalledProcessError):
        return None


def _known_to_git(top: str) -> Iterator[str]:
    """Unlike the ignore rules alone, git knows the files that were added in spite of them."""
    printed = git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard") or b""
    # A name that ends in a slash is another checkout, such as a work tree, with a key of its own.
    for path in (path for path in os.fsdecode(printed).split("\0") if path and not path.endswith("/")):
        if os.path.exists(f"{top}/{path}/.git") and not os.path.islink(f"{top}/{path}"):
            yield from (f"{path}/{inner}" for inner in _known_to_git(f"{top}/{path}"))
        else:
            yield path


def _not_ignored(top: str) -> list[str]:
    """Outside a checkout, a .gitignore still says what is no part of the project, such as a .env."""
    links = (path for path in _walked(top, (".git", ".venv", "node_modules")) if os.path.islink(f"{top}/{path}"))
    return [*(path for path in walk(Path(top)).files if os.path.basename(path) != ".git"), *links]


def _walked(top: str, skipped: tuple[str, ...] = ()) -> Iterator[str]:
    for folder, children, names in os.walk(top):
        children[:] = [name for name in children if name not in skipped]
        links = (name for name in children if os.path.islink(f"{folder}/{name}"))
        yield from (f"{folder}/{name}"[len(top) + 1 :] for name in (*names, *links))


def _through_link(location: str, top: str, hidden: Hidden, dest: str) -> Listing:
    """No link may lead out of the copy: it could be written through, and what it holds would be in no hash."""
    target = os.path.realpath(location)
    if hidden.covers(target) or not os.path.exists(target):
        return {}
    if f"{target}/".startswith(f"{top}/"):
        return {dest: Link(os.path.relpath(target, os.path.dirname(location)))}
    if any(f"{inner}/".startswith(f"{target.rstrip('/')}/") for inner in (top, hidden.root)):
        return {}
    # Hiding where we came from ends any circle of links.
    return listed(Path(target), Hidden(hidden.root, map(Path, {*hidden.paths, top}), hidden.globs), dest)
