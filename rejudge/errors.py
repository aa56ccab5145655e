"""Errors that a user can act on. The command line prints them without a traceback and exits with 2."""

from collections.abc import Iterable

OUR_FAULT = "This is a fault in rejudge. Please report it."


class RejudgeError(Exception):
    """Bad usage or bad input. The message names the place, the cause and what to do next."""


class StoreError(RejudgeError):
    """The store cannot be read or written."""


class JudgeError(RejudgeError):
    """A judge cannot give a verdict on one run. The message becomes that verdict's reason."""


class QueryError(RejudgeError):
    """A query was refused, or failed."""


class QueryTimeoutError(QueryError):
    """A query passed its time limit."""


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    by_lower = {choice.lower(): choice for choice in choices}
    return next((by_lower[match] for match in get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)), None)


def suggest(word: str, choices: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest right one, else the choices."""
    names = list(choices)
    if match := nearest(word, names):
        return f"Did you mean '{match}'?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
