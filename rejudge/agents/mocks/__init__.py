"""Stand-ins for MCP servers (docs/mocks.md). The MCP SDK loads only when one is served."""

from rejudge.agents.mocks.files import digest
from rejudge.agents.mocks.session import Mocked, mocking

__all__ = ["Mocked", "digest", "mocking"]
