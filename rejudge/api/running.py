"""The methods of `Store` that make runs."""

from rejudge.api.core import Core


class Running(Core):
    pass
