"""Checks every request before any route sees it, so that a new route is closed by default."""

from collections.abc import Collection
from urllib.parse import quote, urlsplit

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from syncpoint.access import tokens
from syncpoint.api import sources
from syncpoint.api.errors import error_response
from syncpoint.server.errors import refusal, wants_page
from syncpoint.sources.archive import MAX_ARCHIVE_BYTES
from syncpoint.store.database import Database
from syncpoint.web.login import cookie_name

MAX_BODY_BYTES = 10_000_000

_LOOPBACK = {"localhost", "127.0.0.1", "::1"}
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_HEADERS = {
    # Plotly writes its styles inline, and saves a chart as an image through a blob.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, database: Database, hosts: Collection[str]) -> None:
        self._app, self._database, self._hosts = app, database, _LOOPBACK | set(hosts)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = await run_in_threadpool(self._refuse, Request(scope)) or self._app
        await answer(scope, _limited(receive, _body_limit(scope)), send_with_headers)

    def _refuse(self, request: Request) -> Response | None:
        host, path = request.headers.get("host", ""), request.scope["path"]
        # A page from elsewhere can point its own name at this machine (DNS rebinding).
        if _hostname(host) not in self._hosts:
            return error_response(
                400, f"Host {host!r} is unknown. If it is right, add it to SYNCPOINT_ALLOWED_HOSTS."
            )
        if request.method not in _SAFE_METHODS and _is_from_elsewhere(request, host):
            return refusal(request, 403, "Origin: this request came from another site.")
        if "\0" in path or any("\0" in value for value in request.query_params.values()):
            return error_response(400, "The URL holds a NUL character.")
        # A badge's route answers only for a project that has made its badges public.
        if path in ("/healthz", "/readyz", "/login") or path.startswith(("/static/", "/badges/")):
            return None
        if caller := self._caller(request):
            request.state.caller = caller
            return None
        if wants_page(request) and "authorization" not in request.headers:
            query = request.scope["query_string"].decode("latin-1")
            target = quote(path) + (query and f"?{query}") if request.method == "GET" else "/"
            return RedirectResponse(f"/login?next={quote(target, safe='')}", 303)
        message = "Authorization: give a valid token, as 'Bearer TOKEN'."
        return error_response(401, message, headers={"WWW-Authenticate": "Bearer"})

    def _caller(self, request: Request) -> tokens.Caller | None:
        if "authorization" in request.headers:
            scheme, _, token = request.headers["authorization"].partition(" ")
            return (
                tokens.holder_of_token(self._database, token.strip()) if scheme.lower() == "bearer" else None
            )
        secret = request.cookies.get(cookie_name(request))
        return tokens.holder_of_login(self._database, secret) if secret else None


def _hostname(host: str) -> str | None:
    try:
        parts = urlsplit(f"//{host}")
        _ = parts.port
    except ValueError:
        return None
    return parts.hostname if parts.netloc == host and "@" not in host else None


def _is_from_elsewhere(request: Request, host: str) -> bool:
    """Browsers send Origin with every unsafe request. Other clients cannot be tricked into one."""
    if origin := request.headers.get("origin"):
        return origin.partition("://")[2].lower() != host.lower()
    return request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")


def _body_limit(scope: Scope) -> int:
    takes_a_file = scope["path"] == sources.router.prefix or scope["path"].endswith(("/imports", "/import"))
    return MAX_ARCHIVE_BYTES if takes_a_file else MAX_BODY_BYTES


def _limited(receive: Receive, most_bytes: int) -> Receive:
    received = 0

    async def counted() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > most_bytes:
            raise HTTPException(413, f"The request is larger than the limit of {most_bytes // 10**6} MB.")
        return message

    return counted
