"""Who may use the lab: whoever has its token, and a browser that once had one."""

import os
import secrets
from contextlib import suppress
from functools import partial
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE = "banach-lab"
_COOKIE_SECONDS = 30 * 24 * 3600
_NO_TOKEN = (
    "The lab needs its token. Open the whole address that `banach lab` printed, "
    "and then this page again."
)


def cookie_secret() -> str:
    """The same at every start, so that bookmarks go on working; unless it cannot be kept."""
    secret = secrets.token_hex()
    with suppress(OSError, RuntimeError):
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        path = state / "banach" / "lab-secret"
        private = path.exists() and (os.name == "nt" or not path.stat().st_mode & 0o077)
        if private and len(kept := path.read_text("ascii", "ignore")) == len(secret):
            return kept
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        with open(path, "x", opener=partial(os.open, mode=0o600)) as file:
            file.write(secret)
    return secret


class Guard:
    """Refuses other sites' pages, and any request with neither the token nor the cookie."""

    def __init__(self, app: ASGIApp, token: str, secret: str) -> None:
        self._app, self._token, self._secret = app, token, secret

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                terms = f"Max-Age={_COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Lax"
                MutableHeaders(scope=message)["Set-Cookie"] = f"{COOKIE}={self._secret}; {terms}"
            await send(message)

        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        # Browsers name the origin of every POST, and of any GET that another site could read.
        own, reads = f"http://{request.headers['host']}", scope["method"] in ("GET", "HEAD")
        app, stated = self._app, request.headers.get("authorization", "").removeprefix("token ")
        if request.headers.get("origin", own if reads else None) != own:
            app = PlainTextResponse("The lab answers only its own page.", 403)
        elif _matches(request.query_params.get("token", stated), self._token):
            return await app(scope, receive, with_cookie)
        elif not _matches(request.cookies.get(COOKIE, ""), self._secret):
            app = PlainTextResponse(_NO_TOKEN, 403)
        return await app(scope, receive, send)


def _matches(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
