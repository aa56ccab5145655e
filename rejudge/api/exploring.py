"""The methods of `Store` that search and browse a store."""

from rejudge.api.core import Core


class Exploring(Core):
    pass
