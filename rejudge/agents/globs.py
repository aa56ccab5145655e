"""Globs as in a .gitignore, from a suite or from a model."""

import re
from collections.abc import Iterable
from typing import Any

from pathspec import GitIgnoreSpec

from rejudge.errors import RejudgeError


def spec_of(globs: Iterable[str]) -> GitIgnoreSpec:
    patterns: list[Any] = []
    for glob in globs:
        try:
            patterns += GitIgnoreSpec.from_lines([glob]).patterns
        except (re.error, ValueError):
            raise RejudgeError(f"'{glob}' is no glob. Write \\[ for a bracket, and \\\\ for a backslash.") from None
    return GitIgnoreSpec(patterns)
