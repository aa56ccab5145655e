"""Rules that a parser can check. Each is a regex, with how often it may match."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rejudge.workers import Lost, new_pool

Rule = dict[str, Any]
_MOST_SECONDS = 5.0

_QUOTED = re.compile(r"`([^`]+)`|\"([^\"]+)\"|“([^”]+)”|(?<!\w)'([^']+)'(?!\w)")
_NUMBERS = {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "ten": 10}
_NUMBER = rf"(\d{{1,5}}|{'|'.join(_NUMBERS)})"
_UNITS = r"(words?|char(?:acter)?s?|lines?|sentences?)\b"
_AT_MOST = re.compile(
    rf"(?i)(at most|no (?:more|longer) than|max(?:imum)?(?: of)?|up to|within|(?:not|never) exceeds?|≤|<="
    rf"|limit\w* .*?to|wrap\w* .*?at|under|(?:fewer|less|shorter) than) ?{_NUMBER} {_UNITS}"
)
_OR_FEWER = re.compile(rf"(?i)(){_NUMBER} {_UNITS} (?:or (?:fewer|less)|max)")
_AT_LEAST = re.compile(rf"(?i)at least {_NUMBER} {_UNITS}")
_EXACTLY = re.compile(rf"(?i:(?:exactly|only) {_NUMBER}) (?:[`\"]([^`\"]+)[`\"]|([A-Z]{{3,}})\b)")
_BANS = re.compile(
    r"(?i)\b(?:no|never|avoid|without|(?:never|not|don't) (?:use|say|write|contain|include)s?)"
    r"(?: (?:[\w-]+ ){0,2}(?:words?|terms?|phrases?)(?: (?:like|such as))?)?:? (?=[`\"“'])"
)
_LISTED = re.compile(rf"(?:(?:{_QUOTED.pattern})(?:,? (?:or|and) |, | ?/ ?)?)+")
_PLACED = re.compile(
    r"(?i)\b(?:(start|begin)s? with|(end)s? with|(?:contain|include|ha[sv])e?s?)(?: an?| the)? (?=[`\"“])"
)
_NO_PERIOD = re.compile(r"(?i)\b(not end (with|in)|no (trailing|final|closing)) (a )?(period|full stop)")
_FIRST_LINE = re.compile(r"(?i)\b(subject|first line|title|headline|summary line)")
_EACH_LINE = re.compile(r"(?i)\b(wrap|(each|every|per|body) lines?|lines (are|must|should))")
_CONDITIONAL = re.compile(r"(?i)\b(if|when|unless|except|prefer|ideally|usually|each|every|per)\b")
_COUNTED = {"word": r"\S+", "char": r"(?s).", "line": r"(?m)^.*\S", "sent": r"[.!?](?:\s|$)"}


def broken(rule: Rule, text: str) -> bool:
    found = len(re.findall(rule["pattern"], text))
    return not rule.get("min", 0) <= found <= rule.get("max", found)


def tried(proposals: list[dict[str, Any]], texts: list[str]) -> dict[str, Rule]:
    """A model's regexes that work, by their rule. They are tried in another process, since one may never finish."""
    with new_pool(_if_it_works, 1) as pool:
        pool.submit((proposed, texts) for proposed in proposals)
        results = pool.results(lambda *_: _MOST_SECONDS)
        return {proposed["rule"]: rule for (proposed, _), rule in results if not isinstance(rule, Lost)}


def _if_it_works(trial: tuple[dict[str, Any], list[str]]) -> Iterator[Rule]:
    """It must tell the model's own two examples apart, and get through the cases' texts."""
    proposed, texts = trial
    rule = {key: proposed[key] for key in ("pattern", "min", "max") if proposed[key] is not None}
    with suppress(re.error, OverflowError, RecursionError, Warning), warnings.catch_warnings(action="error"):
        found = [
            broken(rule, text) for text in (proposed["text_that_breaks_it"], proposed["text_that_keeps_it"], *texts)
        ]
        if found[:2] == [True, False]:
            yield rule


def mechanical(text: str) -> Rule | None:
    """The check for a rule in one of the usual wordings. A rule of several sentences, or with an if, is left whole."""
    is_simple = not re.search(r"[.;] +\w", _QUOTED.sub("x", text)) and not _CONDITIONAL.search(_EACH_LINE.sub("", text))
    return next(_checks(text), None) if is_simple else None


def _checks(text: str) -> Iterator[Rule]:
    first_line = bool(_FIRST_LINE.search(text))
    start = r"\A.*?" if first_line else ""
    if limit := _AT_MOST.search(text) or _OR_FEWER.search(text):
        most, unit = _number(limit[2]) - bool(re.match(r"(?i)under|fewer|less|shorter", limit[1])), limit[3][:4].lower()
        if (first_line or _EACH_LINE.search(text)) and unit in ("char", "word"):
            each = "." if unit == "char" else r"(?:\S+(?:[ \t]+|(?!\S)))"
            yield {"pattern": (r"\A" if first_line else "(?m)^") + f"{each}{{{most + 1}}}", "max": 0}
        elif not re.search(r"(?i)sentences|paragraph|heading|bullet|function|name", text[: limit.start()]):
            yield {"pattern": _COUNTED[unit], "max": most}
    elif least := _AT_LEAST.search(text):
        yield {"pattern": _COUNTED[least[2][:4].lower()], "min": _number(least[1])}
    elif exact := _EXACTLY.search(text):
        yield {"pattern": _any_of([exact[2] or exact[3]]), "min": _number(exact[1]), "max": _number(exact[1])}
    elif _NO_PERIOD.search(text):
        yield {"pattern": r"(?m)\A.*\.[ \t]*$" if first_line else r"\.\s*\Z", "max": 0}
    elif (ban := _BANS.search(text)) and (words := _listed(text, ban.end())):
        yield {"pattern": f"(?i){start}{_any_of(words)}", "max": 0}
    elif (placed := _PLACED.search(text)) and (words := _listed(text, placed.end())):
        options = _any_of(words)
        pattern = rf"\A\s*{options}" if placed[1] else rf"{options}\s*\Z" if placed[2] else start + options
        is_banned = re.search(r"(?i)\b(not|never|don't|no)\b", text[: placed.start()])
        if len(words) == 1 or " and " not in text[placed.end() :]:
            yield {"pattern": pattern, **({"max": 0} if is_banned else {"min": 1})}


def _number(text: str) -> int:
    return _NUMBERS.get(text.lower()) or int(text)


def _listed(text: str, start: int) -> list[str]:
    """The quoted words from there on. One with a placeholder in it is a form, not a word."""
    listed = _LISTED.match(text, start)
    words = ["".join(groups).rstrip(",") for groups in _QUOTED.findall(listed[0])] if listed else []
    return [] if any(re.search(r"[<{].*[>}]|\.\.\.", word) for word in words) else words


def _any_of(words: list[str]) -> str:
    escaped = (re.escape(word).replace("\\ ", " ") for word in words)
    return "(?:" + "|".join(re.sub(r"^(?=\w)|(?<=\w)$", r"\\b", word) for word in escaped) + ")"
