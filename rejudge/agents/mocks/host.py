"""One HTTP server on loopback, in a thread of this process, for the mocks of every run.

A process for each mock would add a second to each run, and put mock files and model keys within the agent's reach.
"""

import asyncio
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock, Thread
from typing import Any

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from rejudge.agents.background import in_background
from rejudge.agents.mocks.calls import Answer
from rejudge.agents.mocks.files import MockServer

Responder = Callable[[str, dict[str, Any]], Answer]
_served: dict[str, tuple[MockServer, Responder]] = {}
"""By path, which is a secret of one run."""
_starting = Lock()


@contextmanager
def serving(server: MockServer, respond: Responder) -> Iterator[str]:
    """Gives the URL."""
    with _starting:
        port = _port()
    path = f"/{secrets.token_hex(16)}"
    _served[path] = server, respond
    try:
        yield f"http://127.0.0.1:{port}{path}"
    finally:
        del _served[path]


@cache
def _port() -> int:
    """Connections queue on the socket until the thread is ready for them."""
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    Thread(target=asyncio.run, args=(_serve(listener),), daemon=True).start()
    return int(listener.getsockname()[1])


async def _serve(listener: socket.socket) -> None:
    server: Server[Any] = Server("server", on_list_tools=_list_tools, on_call_tool=_call_tool)
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        scope["mock"] = _served.get(scope["path"])
        await (manager.handle_request if scope["mock"] else Response(status_code=404))(scope, receive, send)

    config = uvicorn.Config(app, lifespan="off", ws="none", log_config=None, log_level="critical")
    async with manager.run():
        await uvicorn.Server(config).serve([listener])


async def _list_tools(context: Any, _: object) -> types.ListToolsResult:
    server: MockServer = context.request.scope["mock"][0]
    return types.ListToolsResult(
        tools=[
            types.Tool(name=one.name, description=one.description, input_schema=one.input_schema | {"type": "object"})
            for one in map(server.description, server.mocks)
        ]
    )


async def _call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
    respond: Responder = context.request.scope["mock"][1]
    answered = in_background(lambda: respond(params.name, params.arguments or {}))
    verdict, output = await asyncio.wrap_future(answered)
    return types.CallToolResult(content=[types.TextContent(text=output)], is_error=verdict != "ok")
