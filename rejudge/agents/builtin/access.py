"""What the built-in agent may use and touch. Rules are spelt as Claude Code's are."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from pathspec import GitIgnoreSpec

from rejudge.agents.builtin.tool import DeniedError
from rejudge.agents.globs import spec_of
from rejudge.schemas.work import Setup

_READERS, _WRITERS = ("Read", "Grep", "Glob"), ("Write", "Edit")


def patterns(rules: Iterable[str], *tools: str) -> list[str]:
    """What stands in brackets in the rules for these tools. A rule with no brackets gives `**`."""
    found = []
    for rule in rules:
        name, bracket, rest = rule.strip().partition("(")
        if any(fnmatchcase(tool, name) or tool.startswith(f"{name}__") for tool in tools):
            found.append(rest.removesuffix(")") if bracket else "**")
    return found


def is_granted(tool: str, setup: Setup) -> bool:
    """At least for some input."""
    needs_grant = tool in (*_WRITERS, "Bash") or tool.startswith("mcp__")
    return not is_withheld(tool, setup) and (not needs_grant or bool(allowed(tool, setup)))


def is_withheld(tool: str, setup: Setup) -> bool:
    return bool(patterns((rule for rule in setup.deny if "(" not in rule), tool))


def allowed(tool: str, setup: Setup) -> list[str]:
    mode = setup.permission_mode
    if mode == "bypassPermissions" or (mode == "acceptEdits" and tool in _WRITERS):
        return ["**"]
    # An Edit rule with a path speaks for every tool that writes.
    of_edit = patterns((rule for rule in setup.allow if "(" in rule), "Edit") if tool == "Write" else []
    return patterns(setup.allow, tool) + of_edit


class Access:
    """Paths are judged by where they lead, so a link is no way out."""

    def __init__(self, workspace: Path, readable: Sequence[Path], setup: Setup) -> None:
        self.workspace = workspace.resolve()
        self._roots = [self.workspace, *(folder.resolve() for folder in readable)]
        on_paths = [rule for rule in setup.deny if "(" in rule]
        self._unreadable = self._spec(patterns(on_paths, *_READERS))
        self._unwritable = self._spec([*patterns(on_paths, *_WRITERS), ".git"])
        self._writable = {tool: self._spec(allowed(tool, setup)) for tool in _WRITERS}

    def to_read(self, path: str) -> Path:
        if not self.may_read(named := self.workspace / path):
            raise DeniedError(f"Permission to read {path} was denied.")
        return _real(named)

    def to_write(self, path: str, tool: str) -> Path:
        real = _real(self.workspace / path)
        is_open = real.is_relative_to(self.workspace) and _matches(self._writable[tool], real)
        if not is_open or _matches(self._unwritable, real) or _matches(self._unreadable, real):
            raise DeniedError(f"Permission to write {path} was denied.")
        return real

    def may_read(self, path: Path) -> bool:
        real = _real(path)
        return any(map(real.is_relative_to, self._roots)) and not _matches(self._unreadable, real)

    def files_under(self, top: Path) -> Iterator[Path]:
        """Those that may be read. Links to folders are not followed."""
        if top.is_file():
            yield top
        for folder, children, names in os.walk(top):
            children[:] = sorted(set(children) - {".git", "node_modules"})
            yield from (
                file for name in sorted(names) if (file := Path(folder, name)).is_file() and self.may_read(file)
            )

    def shown(self, path: Path) -> str:
        return str(path.relative_to(self.workspace) if path.is_relative_to(self.workspace) else path)

    def _spec(self, globs: Iterable[str]) -> GitIgnoreSpec:
        """Over absolute paths, in lower case, since a Mac's file names ignore case. `//` begins an absolute glob."""
        here = re.sub(r"[][*?\\]", r"\\\g<0>", str(self.workspace))
        lines = []
        for glob in globs:
            depth = "" if "/" in glob.rstrip("/") else "**/"
            lines.append(glob[1:] if glob.startswith("//") else f"{here}/{depth}{re.sub(r'^[.]?/', '', glob)}")
        return spec_of(line.lower() for line in lines)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _matches(spec: GitIgnoreSpec, path: Path) -> bool:
    return spec.match_file(str(path).lower())
