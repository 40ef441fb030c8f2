"""The lab over HTTP, for its user's own browser, and for no other account or site.

Requests carry numbers and choices from fixed lists. Files are read once, before the first of them.
"""

import asyncio
import secrets
import socket
import threading
import webbrowser
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from banach.errors import ModelError
from banach.lab.access import Guard, cookie_secret
from banach.lab.scene import read_scene
from banach.lab.studio import ALGORITHMS, Studio
from banach.models.numbers import as_between, as_count

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8642
MOST_BYTES = 16_384
REDIRECT = '<meta http-equiv="refresh" content="0; url={}">'

_MEDIA = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def run(studio: Studio, port: int | None, open_browser: bool) -> None:
    token = secrets.token_hex()
    with listen(port) as listener, TemporaryDirectory(prefix="banach-lab-") as private:
        server = server_for(studio, Guard(token, cookie_secret()))
        address = f"http://{LOOPBACK}:{listener.getsockname()[1]}/?token={token}"
        print(f"The lab is at {address}\nPress Ctrl-C to stop it.", flush=True)
        if open_browser:  # which may not return until the browser is closed
            # Every account can read a browser's command line, so that names a file, not the token.
            page = Path(private, "open.html")
            page.write_text(REDIRECT.format(address))
            threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        # A notebook's own thread already has an event loop.
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            studio.rehearse()
            while thread.is_alive():
                thread.join(0.5)
        finally:
            server.should_exit = True
            thread.join(1)


def listen(port: int | None) -> socket.socket:
    if port is None:
        with suppress(ModelError):
            return listen(USUAL_PORT)
        return listen(0)
    port = int(as_between(as_count(port, "port"), "port", 0, 65_535))
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise ModelError(
            f"Port {port} is in use, or is not allowed. Choose another, or 0 for any that is free."
        ) from error
    # Connections inherit this. Without it, an answer's body can wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_for(studio: Studio, guard: Guard) -> uvicorn.Server:
    own, shared = (files(f"banach.{package}") / "assets" for package in ("lab", "views"))
    pages = {"/setup": (_json(studio.setup()), "application/json")}
    for file in *own.iterdir(), shared / "base.css":
        if media := _MEDIA.get(Path(file.name).suffix):
            pages[f"/{file.name.removesuffix('index.html')}"] = file.read_bytes(), media

    async def respond(request: Request) -> Response:
        if refusal := guard.refusal(request):
            return PlainTextResponse(refusal, 403)
        if (request.method, path := request.scope["path"]) == ("POST", "/frame"):
            response = await _frame(studio, request)
        elif path in pages:
            response = Response(pages[path][0], media_type=pages[path][1])
        else:
            response = PlainTextResponse("Not Found", 404)
        response.headers.update(_HEADERS)
        guard.grant_cookie(request, response)
        return response

    app = Starlette(
        routes=[Route("/{path:path}", respond, methods=["GET", "POST"])],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])],
        max_body_size=MOST_BYTES,
    )
    config = uvicorn.Config(app, log_config=None, access_log=False, proxy_headers=False, ws="none")
    return uvicorn.Server(config)


async def _frame(studio: Studio, request: Request) -> Response:
    try:
        scene = read_scene(orjson.loads(await request.body()), ALGORITHMS)
    except (ModelError, orjson.JSONDecodeError, ClientDisconnect) as error:
        return PlainTextResponse(str(error), 400)
    frame = await asyncio.wrap_future(studio.submit(scene))
    return Response(_json(frame), media_type="application/json")


def _json(content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
