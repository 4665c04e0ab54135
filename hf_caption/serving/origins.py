"""Keep other sites' pages, which the user's own browser runs, away from a server on this machine."""

import ipaddress
import re
from collections.abc import Sequence

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ..core.errors import InputError

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")
_ORIGIN = re.compile(rf"[a-z][a-z0-9+.-]*://{_HOST.pattern}")
_RESERVED = (".localhost", ".internal")  # nobody can register these. Docker's name for its host is under the second


class OriginGuard:
    """ASGI middleware that answers 403 to a foreign `Host` or `Origin`: `app.add_middleware(OriginGuard)`.

    Args:
        allowed: The other origins whose pages may call, from `parse_origins`. Their names are accepted as `Host` too.
        any_host: For a server that faces a network, and so cannot know by which names it is reached.
    """

    def __init__(self, app: ASGIApp, allowed: Sequence[str] = (), any_host: bool = False) -> None:
        self.app = CORSMiddleware(app, allowed, allow_methods=["*"], allow_headers=["*"]) if allowed else app
        self.allowed, self.any_host = allowed, any_host
        self.names = {"localhost", *(_name(origin.partition("://")[2]) for origin in allowed if origin != "*")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        fault = None if scope["type"] == "lifespan" else self._fault(Headers(scope=scope))
        respond = JSONResponse({"error": fault}, 403) if fault else self.app
        await respond(scope, receive, send)

    def _fault(self, headers: Headers) -> str | None:
        host, origin = headers.get("host", "localhost").lower(), headers.get("origin", "").lower()
        if not (self.any_host or self._is_ours(_name(host))):  # a site can point its own name at this machine
            return f"This server does not answer to the name {host}: call it as localhost."
        if origin:
            is_allowed = origin.partition("://")[2] == host or origin in self.allowed or "*" in self.allowed
            return None if is_allowed else f"This server does not answer pages from {origin}."
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if is_foreign and headers.get("sec-fetch-dest") != "document":  # an <img> or a frame sends no Origin
            return "This server does not answer other sites' pages."
        return None

    def _is_ours(self, name: str) -> bool:
        try:
            return not ipaddress.ip_address(name).is_global
        except ValueError:
            return name in self.names or name.endswith(_RESERVED)


def _name(host: str) -> str:
    found = _HOST.fullmatch(host)
    return (found[1] or found[2]).removesuffix(".") if found else ""


def parse_origins(origins: str | Sequence[str]) -> list[str]:
    """Origins as a user types them, in the form in which a browser sends them."""
    parsed = []
    for text in [origins] if isinstance(origins, str) else origins:
        origin = re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", text.strip().lower().removesuffix("/"))
        if origin != "*" and not _ORIGIN.fullmatch(origin):
            raise InputError(f"An origin is a scheme, a host and any port, as in http://localhost:3000, unlike {text}.")
        parsed.append(origin)
    return parsed
