"""The mechanical rules for a requirement that is written as an AsciiDoc item."""

import re
from collections.abc import Iterator
from typing import Any

HEADER = re.compile(r'\[#([^\s,\]]+)\s*,\s*item\s*(,("[^"]*"|[^"\]])*)?\]')
LISTING = re.compile(r"-{4,}|\.{4,}")
NOT_PROSE = re.compile(r"^////.*?^////|^//[^\n]*|`[^`\n]*`", re.MULTILINE | re.DOTALL)


def judge(outputs: dict[str, Any]) -> tuple[bool, str]:
    """A case that lists `breaks` must break just those rules. Otherwise only an expected rejection may break any."""
    key, found = outputs["annotations"], broken_rules(outputs["input"]["block"])
    said = f"it breaks {', '.join(found) or 'no rule'}"
    if "breaks" in key:
        return sorted(found) == sorted(key["breaks"]), f"{said}, and should break {', '.join(key['breaks']) or 'none'}"
    return not found or key["expect"].get("overall_pass") is False, said


def broken_rules(text: str) -> list[str]:
    items = list(_items(text))
    bodies = [body for _, body in items if body is not None]
    if not items or len(bodies) < len(items) or len(dict(items)) < len(items):
        return ["invalid_block"]
    return [rule for body in bodies for rule in _broken_by(NOT_PROSE.sub(" ", body).lower())]


def _items(text: str) -> Iterator[tuple[str, str | None]]:
    """Each item's id, and its body if it has one."""
    lines = [line.rstrip() for line in text.splitlines()]
    while lines:
        line = lines.pop(0)
        if LISTING.fullmatch(line):
            lines = lines[lines.index(line) + 1 :] if line in lines else []
        elif header := HEADER.fullmatch(line):
            while lines and not lines[0]:
                lines.pop(0)
            if lines and lines[0] in ("--", "====") and lines[0] in lines[1:]:
                end = lines.index(lines[0], 1)
                yield header[1], "\n".join(lines[1:end])
                lines = lines[end + 1 :]
            else:
                yield header[1], None


def _broken_by(prose: str) -> Iterator[str]:
    conditions, *demands = re.split(r"\bshall\b", prose)
    bans = sum(bool(re.match(r"\s+not\b", demand)) for demand in demands)
    if not demands:
        yield "no_shall"
    elif 0 < bans < len(demands):
        yield "mixed_shall_not"
    elif len(demands) > 1:
        yield "multiple_shall"
    if re.search(r"\bwhen\b.*\bwhile\b", conditions, re.DOTALL):
        yield "clause_order"
