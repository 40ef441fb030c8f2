"""The lab over HTTP, for its user's own browser, and for no other account or site.

Requests carry numbers and choices from fixed lists. Files are read once, before the first of them.
"""

import asyncio
import secrets
import socket
import threading
import webbrowser
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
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
        server = server_for(studio, token, cookie_secret(), rehearse=True)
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


def server_for(studio: Studio, token: str, secret: str, rehearse: bool = False) -> uvicorn.Server:
    app = application(studio, Middleware(Guard, token, secret), rehearse)
    config = uvicorn.Config(app, log_config=None, access_log=False, proxy_headers=False, ws="none")
    return uvicorn.Server(config)


def application(studio: Studio, guard: Middleware, rehearse: bool) -> Starlette:
    worker = ThreadPoolExecutor(1, "banach-lab")

    async def frame(request: Request) -> Response:
        try:
            scene = read_scene(orjson.loads(await request.body()), ALGORITHMS)
        except (ModelError, orjson.JSONDecodeError, ClientDisconnect) as error:
            return PlainTextResponse(str(error), 400, _HEADERS)
        found = await asyncio.wrap_future(worker.submit(studio.frame, scene))
        return Response(_json(found), headers=_HEADERS, media_type="application/json")

    async def rehearsing() -> None:
        for scene in studio.rehearsal() if rehearse else ():  # one at a time, so requests cut in
            try:
                played = worker.submit(studio.frame, scene)
            except RuntimeError:  # Ctrl-C came first, and Python is closing its thread pools
                return
            await asyncio.wrap_future(played)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        task = asyncio.create_task(rehearsing())
        yield
        task.cancel()
        worker.shutdown(wait=False, cancel_futures=True)

    own = files("banach.lab") / "assets"
    assets = [*own.iterdir(), files("banach.views") / "assets" / "base.css"]
    routes = [
        Route("/frame", frame, methods=["POST"]),
        Route("/setup", _constant(_json(studio.setup()), "application/json")),
        *(
            Route(f"/{file.name.removesuffix('index.html')}", _constant(file.read_bytes(), media))
            for file in assets
            if (media := _MEDIA.get(Path(file.name).suffix))
        ),
    ]
    guards = [Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"]), guard]
    return Starlette(routes=routes, middleware=guards, lifespan=lifespan, max_body_size=MOST_BYTES)


def _constant(body: bytes, media: str) -> Callable[[Request], Awaitable[Response]]:
    async def respond(_: Request) -> Response:
        return Response(body, headers=_HEADERS, media_type=media)

    return respond


def _json(content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
