"""The regexes of graders, which are JavaScript's, and their globs."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from rejudge.errors import JudgeError

if TYPE_CHECKING:
    from regress import Regex

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@cache
def compiled(pattern: str, flags: str = "") -> "Regex":
    from regress import Regex, RegressError

    try:
        if len(set(flags)) < len(flags) or {"u", "v"} <= set(flags):
            raise RegressError("Invalid flags")
        return Regex(pattern, flags)
    except RegressError as error:
        raise JudgeError(f"/{pattern}/{flags} is not a JavaScript regex ({error})") from None


def matches(pattern: str, flags: str, text: str) -> Iterator[str]:
    data, end = text.encode(errors="replace"), 0
    for match in compiled(pattern, flags).find_iter(data.decode()) or ():
        span = match.range()  # In bytes.
        if "y" in flags and span.start != end:  # regress ignores the sticky flag.
            return
        end = span.stop
        yield data[span].decode()


def glob_matches(glob: str, path: str) -> bool:
    pieces = re.findall(r"\*\*/|\*\*|.", glob, re.DOTALL)
    return bool(re.fullmatch("".join(_WILDCARDS.get(one) or re.escape(one) for one in pieces), path, re.DOTALL))
