"""The methods of `Store` that write and check suites."""

from rejudge.api.core import Core


class Authoring(Core):
    pass
