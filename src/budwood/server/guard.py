"""What every request passes first: its host, origin, key and size."""

import json
from urllib.parse import urlsplit

from pydantic_core import from_json
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from budwood.prompt.messages import MAX_NESTING, nesting
from budwood.server.refusals import RefusalError, busy, dialect_of
from budwood.server.settings import (
    MAX_IN_FLIGHT,
    MAX_JSON_BYTES,
    MAX_UPLOAD_BYTES,
    ServerSettings,
    is_loopback,
)
from budwood.server.tenants import Tenants
from budwood.util.sizes import format_size

_OPEN = ("/", "/health", "/openapi.json")
_OTHER_SITE = "Other sites' pages may not use this. See --allow-origin."
_UPLOADS = ("/api/entries", "/api/documents")
# The page loads its own files and nothing else, and only its one function may turn text into HTML.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types sanitized"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Referrer-Policy": "same-origin",
    "X-DNS-Prefetch-Control": "off",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """It leaves the tenant in the request's state."""

    def __init__(self, app: ASGIApp, settings: ServerSettings, tenants: Tenants) -> None:
        self._app = app
        self._settings = settings
        self._tenants = tenants
        self._in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        self._in_flight += 1
        try:
            request = Request(scope, receive)
            self._admit(request)
            unread = [{"type": "http.request", "body": await _checked_body(request)}]
        except RefusalError as refusal:
            response = refusal.response(dialect_of(scope))
            await response(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        else:
            await self._app(scope, replay, send_with_headers)
        finally:
            self._in_flight -= 1

    def _admit(self, request: Request) -> None:
        headers, settings = request.headers, self._settings
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        try:
            name, origin_host = urlsplit(f"//{host}").hostname or "", urlsplit(origin or "").netloc
        except ValueError:
            name = origin_host = "?"
        # Another site can point its own name at this machine, and then counts as the same origin.
        if is_loopback(settings.host) and not (is_loopback(name) or name in settings.allowed_hosts):
            raise RefusalError(403, "This server has another name. See --allow-host.")
        if origin is not None and origin_host != host and origin not in settings.allowed_origins:
            raise RefusalError(403, _OTHER_SITE)
        path = request.scope["path"]
        if path in _OPEN or path.startswith("/page/"):
            if request.method not in ("GET", "HEAD"):
                raise RefusalError(405, "Only GET is answered here.", headers={"Allow": "GET"})
            return
        # A page's link or picture names no origin, and yet could have a model loaded.
        if origin is None and headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise RefusalError(403, _OTHER_SITE)
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        keys = (headers.get("x-api-key", ""), bearer.strip() * (scheme.lower() == "bearer"))
        tenant = next((t for t in map(self._tenants.find, keys) if t is not None), None)
        if tenant is None:
            message = "The key is missing or wrong. Send one that `budwood serve` was given."
            raise RefusalError(
                401, message, "invalid_api_key", headers={"WWW-Authenticate": "Bearer"}
            )
        if self._in_flight > MAX_IN_FLIGHT:
            raise busy(f"Over {MAX_IN_FLIGHT} requests are open. Try again soon.", 1)
        request.state.tenant = tenant


async def _checked_body(request: Request) -> bytes:
    if request.method not in ("POST", "PUT", "PATCH"):
        return b""
    is_json = request.scope["path"].rstrip("/") not in _UPLOADS
    most, body = MAX_JSON_BYTES if is_json else MAX_UPLOAD_BYTES, bytearray()
    too_large = RefusalError(413, f"The body is over {format_size(most)}. Send less.")
    if (length := request.headers.get("content-length", "")).isdecimal() and int(length) > most:
        raise too_large
    async for piece in request.stream():
        body += piece
        if len(body) > most:
            raise too_large
    if not (is_json and body):
        return bytes(body)
    text = bytes(body).removeprefix(b"\xef\xbb\xbf")
    try:
        # Unlike Python's own parser, this refuses half characters and NaN, and cannot overflow.
        value = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise RefusalError(400, f"The body is not JSON ({error}). Mend it.") from None
    if nesting(value) > MAX_NESTING:
        raise RefusalError(400, f"The body nests over {MAX_NESTING} deep. Flatten its schemas.")
    try:
        json.dumps(value, allow_nan=False)  # 1e999 is JSON, and is read as infinity.
    except ValueError:
        raise RefusalError(400, "The body holds a number that is too large. Take it out.") from None
    # `curl -d` calls it a form.
    MutableHeaders(scope=request.scope)["content-type"] = "application/json"
    return text
