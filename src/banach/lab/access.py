"""Who may use the lab: whoever has its token, and a browser that once had one."""

import os
import secrets
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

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


@dataclass(frozen=True)
class Guard:
    token: str
    secret: str
    """What the cookie holds."""

    def refusal(self, request: Request) -> str | None:
        """For another site's page, and for any request with neither the token nor the cookie."""
        # Browsers name the origin of every POST, and of any GET that another site could read.
        own = f"http://{request.headers['host']}"
        if request.headers.get("origin", None if request.method == "POST" else own) != own:
            return "The lab answers only its own page."
        known = _matches(request.cookies.get(COOKIE, ""), self.secret)
        return None if known or self._has_token(request) else _NO_TOKEN

    def grant_cookie(self, request: Request, response: Response) -> None:
        if self._has_token(request):
            response.set_cookie(COOKIE, self.secret, _COOKIE_SECONDS, httponly=True, samesite="lax")

    def _has_token(self, request: Request) -> bool:
        stated = request.headers.get("authorization", "").removeprefix("token ")
        return _matches(request.query_params.get("token", stated), self.token)


def _matches(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
