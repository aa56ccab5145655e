"""The methods of `Store` that look after a store."""

from rejudge.api.core import Core


class Upkeep(Core):
    pass
