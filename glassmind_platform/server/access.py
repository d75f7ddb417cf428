"""Who may ask. A browser lets any site's page post to loopback, so the address alone keeps nobody out."""

import base64
import hmac
import ipaddress
import os
import re
from dataclasses import dataclass
from typing import Final

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from glassmind_platform.errors import UsageError
from glassmind_platform.recorder.sending import WRITE_TOKEN
from glassmind_platform.server.answers import refusal

READ_TOKEN: Final = "GLASSMIND_READ_TOKEN"
_SHORTEST_TOKEN: Final = 16
_OPEN_TO_ALL: Final = "/healthz"
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)


@dataclass(frozen=True)
class Tokens:
    write: str
    read: str


def tokens_for(host: str) -> Tokens | None:
    """From the environment, so that neither the config nor the list of processes shows them."""
    tokens = Tokens(*(os.environ.get(name, "").strip() for name in (WRITE_TOKEN, READ_TOKEN)))
    if is_loopback(host) and not tokens.write and not tokens.read:
        return None
    if min(len(tokens.write), len(tokens.read)) < _SHORTEST_TOKEN or tokens.write == tokens.read:
        cause = "One token is set" if is_loopback(host) else f"Other machines can reach {host}"
        raise UsageError(
            f"{cause}, so the service needs both {WRITE_TOKEN} and {READ_TOKEN}.\nSet them to two different "
            f"values of {_SHORTEST_TOKEN} characters or more, such as `openssl rand -hex 24` prints."
        )
    return tokens


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Guard:
    """Stands before every route, so that a new one is closed from the start."""

    app: ASGIApp
    tokens: Tokens | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._require_access(HTTPConnection(scope))
        except HTTPException as error:
            await refusal(HTTPConnection(scope), error)(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    def _require_access(self, request: HTTPConnection) -> None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise HTTPException(403, "The request comes from another site's page. Send it from a program.")
        if self.tokens is None:
            # A page whose own name was pointed at this machine has the right origin, and the wrong host.
            name = _HOST.fullmatch(host)
            if not (name and is_loopback(name[1] or name[2])):
                raise HTTPException(
                    403, "Host is not localhost. To use another name, give the service tokens."
                )
        elif request.scope["path"] != _OPEN_TO_ALL:
            _require_token(request, self.tokens)


def _require_token(request: HTTPConnection, tokens: Tokens) -> None:
    is_reading = request.scope["method"] in ("GET", "HEAD")
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    # A browser sends a password again by itself, so none may allow a post.
    if scheme.lower() == "basic" and is_reading:
        scheme, given = "bearer", _password_in(given)
    reads, writes = (
        scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), each.encode())
        for each in (tokens.read, tokens.write)
    )
    if is_reading and not reads and "text/html" in request.headers.get("accept", ""):
        message = f"Sign in under any name, with the service's {READ_TOKEN} as the password."
        raise HTTPException(401, message, {"WWW-Authenticate": 'Basic realm="Glass Mind", charset="UTF-8"'})
    if not (reads if is_reading else writes):
        message = f"Send the service's {READ_TOKEN if is_reading else WRITE_TOKEN} as the bearer token."
        raise HTTPException(403 if reads or writes else 401, message, {"WWW-Authenticate": "Bearer"})


def _password_in(credentials: str) -> str:
    try:
        return base64.b64decode(credentials.strip(), validate=True).decode().partition(":")[2]
    except ValueError:
        return ""
