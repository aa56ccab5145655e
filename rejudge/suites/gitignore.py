"""Git's ignore rules, for a walk that never enters an ignored folder.

pathspec translates the patterns. Its own matching lets a rule on a folder decide for the files in it, which git's
does not, and tries each rule on each path, which takes far longer than the walk.
"""

import re
from contextlib import suppress
from typing import NamedTuple

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern


class _Rule(NamedTuple):
    regex: re.Pattern[str]
    ignores: bool
    only_folders: bool
    on_name: bool
    """With no slash in it, a pattern is for a name at any depth."""


class IgnoreFile:
    def __init__(self, folder: str, text: str) -> None:
        """`folder` is its path from the top of the checkout, ending in a slash unless it is empty."""
        self._folder = folder
        self._rules: list[_Rule] = []
        for line in reversed(text.splitlines()):
            if line.strip() and not line.startswith("#"):
                with suppress(ValueError, re.error):  # Git lets a malformed pattern match nothing.
                    self._rules.append(_rule(line))
        self._any_name, self._any_path = (
            re.compile("|".join(rule.regex.pattern for rule in self._rules if rule.on_name == on_name))
            for on_name in (True, False)
        )

    def verdict(self, path: str, name: str, is_folder: bool) -> bool | None:
        path = path[len(self._folder) :]
        if self._any_name.fullmatch(name) or self._any_path.fullmatch(path):
            for rule in self._rules:
                if (is_folder or not rule.only_folders) and rule.regex.fullmatch(name if rule.on_name else path):
                    return rule.ignores
        return None


Rules = tuple[IgnoreFile, ...]
"""The nearest first."""


def ignored(rules: Rules, folder: str, name: str, is_folder: bool = False) -> bool:
    for file in rules:
        if (verdict := file.verdict(folder + name, name, is_folder)) is not None:
            return verdict
    return False


def _rule(line: str) -> _Rule:
    line = line if line.endswith("\\ ") else line.rstrip()
    body = line.removeprefix("!").removesuffix("/")
    # Spelt so, a last `*` or `**` matches a whole name, and not the folder that holds it.
    spelt = re.sub(r"/\*$", "/?*", re.sub(r"/\*\*$", "/**/*", "/" + body.removeprefix("/")))
    regex, _ = GitIgnoreSpecPattern.pattern_to_regex(spelt)
    if regex is None:
        raise ValueError(line)
    return _Rule(re.compile(re.sub(r"\(\?P<\w+>", "(?:", regex)), line[0] != "!", line[-1] == "/", "/" not in body)
