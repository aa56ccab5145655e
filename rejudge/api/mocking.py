"""The methods of `Store` that make MCP mocks."""

from rejudge.api.core import Core


class Mocking(Core):
    pass
