"""A repository's files, docs and skills, from one walk that leaves out what git ignores."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from rejudge.errors import RejudgeError
from rejudge.store.folder import STORE_NAME, nearest_holding
from rejudge.suites.gitignore import IgnoreFile, Rules, ignored
from rejudge.yaml_file import split_frontmatter

SKILL_FILE = "SKILL.md"
ENTRY_POINTS = frozenset(
    {"CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md", "GEMINI.md", "copilot-instructions.md"}
)
"""What agents load without being asked."""
FORMATS = {
    **dict.fromkeys((".md", ".markdown", ".mdc"), "markdown"),
    ".mdx": "mdx",
    **dict.fromkeys((".rst", ".rest"), "rst"),
    **dict.fromkeys((".adoc", ".asciidoc"), "asciidoc"),
    ".txt": "text",
}
_SUFFIXES = tuple(FORMATS)
_PROSE = re.compile(r"(^|/)([\w-]*docs?|documentation|guides?|references?)/|(^|/)(llms(-full)?|readme)\.txt$", re.I)
_NEVER_WALKED = frozenset({".git", ".hg", ".svn", STORE_NAME, "node_modules", "__pycache__"})
_NAME = re.compile(r"^name:[ \t]*[\"']?([^\s\"']+)[\"']?[ \t]*(?:#.*)?$", re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    name: str
    """Its frontmatter's `name` if that is one word, else its folder's."""
    path: str
    """Of its SKILL.md."""


@dataclass
class Repository:
    """Paths are from `root`, with forward slashes, and sorted."""

    root: Path
    prefix: str = ""
    """The path of `root` in its git checkout, ending in a slash unless it is empty."""
    links: dict[str, str] = field(default_factory=dict)
    """Where each symbolic link leads, if that is inside `root`. No link is listed as a file, or followed."""
    _folders: list[tuple[str, list[str], Rules]] = field(default_factory=list, repr=False)

    @cached_property
    def files(self) -> list[str]:
        """Slower than `docs`: each file is matched with the ignore rules."""
        return self.ending_in("")

    def ending_in(self, *suffixes: str) -> list[str]:
        """The files whose names, in lower case, end so."""
        return self._select(("",), suffixes)

    def under(self, *folders: str) -> list[str]:
        """The files in these folders, each ending in a slash, and below them."""
        return self._select(folders, ("",))

    def _select(self, folders: tuple[str, ...], suffixes: tuple[str, ...]) -> list[str]:
        return sorted(
            folder + name
            for folder, names, rules in self._folders
            if folder.startswith(folders)
            for name in names
            if name.lower().endswith(suffixes) and not ignored(rules, self.prefix + folder, name)
        )

    @cached_property
    def docs(self) -> list[str]:
        """Every file with a `doc_format`, entry points and skills' files included."""
        return [path for path in self.ending_in(*_SUFFIXES) if doc_format(self.prefix + path)]

    @cached_property
    def entry_points(self) -> list[str]:
        return [path for path in self.docs if path.rpartition("/")[2] in ENTRY_POINTS]

    @cached_property
    def skills(self) -> list[Skill]:
        paths = (path for path in self.docs if path.rpartition("/")[2] == SKILL_FILE)
        return [Skill(skill_name(self.root / path), path) for path in paths]


def skill_name(file: Path) -> str:
    # Agents accept frontmatter that is not valid YAML, such as a description with a colon in it.
    named = _NAME.search(split_frontmatter(text_of(file))[0])
    return named[1] if named else file.parent.name


def doc_format(path: str) -> str | None:
    """None for a file that is no doc. A .txt file is one only where docs are kept."""
    format = FORMATS.get(PurePosixPath(path).suffix.lower())
    return None if format == "text" and (not _PROSE.search(path) or "requirements" in path) else format


def walk(root: Path) -> Repository:
    """Also leaves out node_modules, virtual environments and work trees. It needs no git checkout."""
    if not root.is_dir():
        raise RejudgeError(f"{root} is not a folder. Give a repository, or a folder of docs or skills.")
    root = root.resolve()
    top = nearest_holding(root, ".git") or root
    found = Repository(root, "".join(f"{part}/" for part in root.relative_to(top).parts))
    rules = _with_rules((), "", top / ".git/info/exclude")
    above = ""
    for part in root.relative_to(top).parts:
        rules = _with_rules(rules, above, top / above / ".gitignore")
        if ignored(rules, above, part, is_folder=True):
            rules = ()  # It was asked for by name.
        above += f"{part}/"
    waiting = [("", rules)]
    while waiting:
        waiting += _enter(found, *waiting.pop())
    return found


def _enter(found: Repository, folder: str, rules: Rules) -> Iterator[tuple[str, Rules]]:
    """Note a folder's files, and give the folders in it."""
    files: list[str] = []
    folders: list[str] = []
    with suppress(PermissionError, FileNotFoundError), os.scandir(f"{found.root}/{folder}") as entries:
        for entry in entries:
            if entry.is_file(follow_symlinks=False):
                files.append(entry.name)
            elif entry.is_dir(follow_symlinks=False):
                folders.append(entry.name)
            elif entry.is_symlink() and (target := Path(os.path.realpath(entry))).is_relative_to(found.root):
                found.links[folder + entry.name] = target.relative_to(found.root).as_posix()
    is_work_tree = ".git" in files and "/worktrees/" in text_of(found.root / folder / ".git")
    if folder and (is_work_tree or "pyvenv.cfg" in files):
        return
    if ".gitignore" in files:
        rules = _with_rules(rules, found.prefix + folder, found.root / folder / ".gitignore")
    found._folders.append((folder, files, rules))
    for name in folders:
        if name not in _NEVER_WALKED and not ignored(rules, found.prefix + folder, name, is_folder=True):
            yield f"{folder}{name}/", rules


def _with_rules(rules: Rules, folder: str, file: Path) -> Rules:
    return (IgnoreFile(folder, text_of(file)), *rules)


def text_of(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", errors="replace")
    except OSError:
        return ""
