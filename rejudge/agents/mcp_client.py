"""Talking to an MCP server, given as in a .mcp.json, from code that is not async."""

from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO

import anyio
import httpx2
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from rejudge.errors import RejudgeError

START_SECONDS = 60


class Connection:
    def __init__(self, portal: BlockingPortal, client: Client, tools: list[types.Tool]) -> None:
        self._portal, self._client = portal, client
        self.tools = tools

    def call(self, tool: str, arguments: dict[str, Any]) -> Future[tuple[str, bool]]:
        """The answer's text, and whether it is an error."""
        return self._portal.start_task_soon(self._call, tool, arguments)

    async def _call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        try:
            result = await self._client.call_tool(tool, arguments)
        except MCPError as error:
            return str(error), True
        texts = (one.text if isinstance(one, types.TextContent) else f"[{one.type}]" for one in result.content)
        return "\n".join(texts), bool(result.is_error)


@contextmanager
def connected(name: str, config: Mapping[str, Any], cwd: Path) -> Iterator[Connection]:
    if not (isinstance(config, Mapping) and isinstance(config.get("url", config.get("command")), str)):
        raise RejudgeError(f"The MCP server '{name}' needs a `command` or a `url`, as text.")
    with ExitStack() as stack:
        complaints = stack.enter_context(TemporaryFile("w+", errors="replace"))
        portal = stack.enter_context(start_blocking_portal())
        opening = portal.wrap_async_context_manager(_opened(config, cwd, complaints))
        try:
            client, tools = opening.__enter__()
        except Exception as error:
            complaints.seek(0)
            said = f"{_cause(error)} {complaints.read()[-500:]}".strip()
            raise RejudgeError(f"The MCP server '{name}' did not start: {said}") from None
        try:
            yield Connection(portal, client, tools)
        finally:
            with suppress(Exception):  # A server that has gone cannot be parted from, and need not be.
                opening.__exit__(None, None, None)
            portal.call(portal.stop, True)


@asynccontextmanager
async def _opened(
    config: Mapping[str, Any], cwd: Path, complaints: TextIO
) -> AsyncIterator[tuple[Client, list[types.Tool]]]:
    with anyio.fail_after(START_SECONDS) as starting:
        async with AsyncExitStack() as stack:
            transport = await _transport(config, cwd, complaints, stack)
            client = await stack.enter_async_context(Client(transport, validate_tool_results=False))
            page = await client.list_tools()
            tools = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                tools += page.tools
            starting.deadline = float("inf")
            yield client, tools


async def _transport(config: Mapping[str, Any], cwd: Path, complaints: TextIO, stack: AsyncExitStack) -> Any:
    if "url" not in config:
        return stdio_client(StdioServerParameters.model_validate({"cwd": cwd, **config}), complaints)
    url, headers = config["url"], config.get("headers")
    if config.get("type") == "sse":
        return sse_client(url, headers)
    # A mock needs no proxy and no certificates, and loading those takes longer than its whole run.
    is_remote = not url.startswith("http://127.0.0.1:")
    http = httpx2.AsyncClient(headers=headers, timeout=None, trust_env=is_remote, verify=is_remote)
    return streamable_http_client(url, http_client=await stack.enter_async_context(http))


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    return f"no answer in {START_SECONDS} s" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
