"""Serving the notebooks as one app, on loopback, to whoever has the token."""

import os
import secrets
import shutil
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rejudge.errors import RejudgeError
from rejudge.notebooks import PAGES

HOST = "127.0.0.1"
_HOME = f"/{next(iter(PAGES))}"
BUNDLED = Path(__file__).with_name("pages")
# Whatever a page came to hold, the browser would fetch nothing from another host.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'; frame-ancestors 'none'"


def serve(folder: Path, port: int, announce: Callable[[str], None]) -> None:
    """Until interrupted. `announce` gets the address, with its token, once the port is open."""
    import marimo
    import uvicorn

    os.environ.setdefault("MARIMO_DISPLAY_THEME", "system")
    # With one address for marimo's scripts, the browser fetches and compiles them once for all the pages.
    builder = marimo.create_asgi_app(quiet=True, asset_url=_HOME)
    for name in PAGES:
        own = folder / f"{name}.py"
        builder = builder.with_app(path=f"/{name}", root=str(own if own.is_file() else BUNDLED / own.name))
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise RejudgeError(f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Leave out --port.") from None
    guarded = _Guard(builder.build(), listener.getsockname()[1])
    announce(guarded.address)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(guarded, log_level="warning", timeout_graceful_shutdown=1)).run([listener])


def copy_pages(folder: Path) -> list[Path]:
    """Gives the new files. A copy that is there already may have been changed, so it stays."""
    # marimo keeps a notebook's last outputs beside it, and they hold text from traces.
    (folder / "__marimo__").mkdir(parents=True, exist_ok=True)
    (folder / "__marimo__/.gitignore").write_text("*\n")
    lacking = [page for page in sorted(BUNDLED.glob("*.py")) if not (folder / page.name).exists()]
    return [shutil.copyfile(page, folder / page.name) for page in lacking]


def edit(folder: Path, port: int, open_browser: bool) -> NoReturn:
    """Become marimo's editor, which has a token of its own."""
    flags = ["--host", HOST, "--token", "--skip-update-check", "--no-sandbox"]
    flags += ["--config", "runtime.auto_instantiate=true"]
    flags += ["--port", str(port)] * bool(port) + ["--headless"] * (not open_browser)
    os.execv(sys.executable, [sys.executable, "-P", "-m", "marimo", "edit", *flags, str(folder.absolute())])


class _Guard:
    """marimo's own token would be asked for again by each notebook, and its sockets accept any origin."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        self._token = secrets.token_urlsafe(24)
        self._cookie = f"rejudge_{port}"
        self.address = f"http://{HOST}:{port}/?token={self._token}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = _POLICY
            await send(message)

        app = self._app if scope["type"] == "lifespan" else self._route(HTTPConnection(scope))
        await app(scope, receive, send_with_policy)

    def _route(self, request: HTTPConnection) -> ASGIApp:
        given = request.query_params.get("token") or request.cookies.get(self._cookie, "")
        # A page on another port of this host would be sent our cookie too.
        own_origin = f"http://{request.headers.get('host')}"
        admitted = secrets.compare_digest(given.encode(), self._token.encode())
        # Browsers ask for the manifest, a file of marimo's own, without cookies.
        is_manifest = request.url.path == f"{_HOME}/manifest.json"
        if not (admitted or is_manifest) or request.headers.get("origin", own_origin) != own_origin:
            return PlainTextResponse("Open the address that `rejudge ui` printed, with its token.", 403)
        if request.url.path != "/":
            return self._app
        welcome = RedirectResponse(f"{_HOME}/")
        welcome.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
        return welcome
