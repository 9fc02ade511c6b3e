"""Checks every request against its route's access rule, before the body is read."""

import contextlib
import ipaddress
import time
from collections.abc import Collection, Mapping, Sequence
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy.exc import SQLAlchemyError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from syncpoint.access import callers, failed_logins, tokens
from syncpoint.access.callers import Caller
from syncpoint.access.errors import ForbiddenError
from syncpoint.api.context import Service, ServiceRequest
from syncpoint.api.errors import error_response
from syncpoint.api.rules import Rule, declared
from syncpoint.server import cross_site, errors, forms, limits
from syncpoint.store import projects
from syncpoint.store.database import Database
from syncpoint.web.login import read_cookie
from syncpoint.web.rendering import this_address

_LOOPBACK = {"localhost", "127.0.0.1", "::1"}
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
# A refused health check would get a healthy server restarted.
_HEALTH_CHECKS = ("/healthz", "/readyz")
# The router can then only answer with a 404, a 405 or a redirect.
_NO_ROUTE = Rule("viewer", "any")


class RouteRules:
    """Finds the rule for a request. Creating it raises StartupError if a route has no rule."""

    def __init__(self, routes: Sequence[BaseRoute]) -> None:
        self._rules = [(route.methods or (), route.path_regex, rule) for route, rule in declared(routes)]

    def find(self, method: str, path: str) -> tuple[Rule, Mapping[str, str]]:
        """Returns the rule and the path's parameters. FastAPI answers HEAD by running the GET route."""
        for methods, pattern, rule in self._rules:
            if (method in methods or (method == "HEAD" and "GET" in methods)) and (
                found := pattern.match(path)
            ):
                return rule, found.groupdict()
        return _NO_ROUTE, {}


class Guard:
    def __init__(self, app: ASGIApp, service: Service, hosts: Collection[str], rules: RouteRules) -> None:
        self._app, self._database, self._rules = app, service.database, rules
        self._hosts = _LOOPBACK | set(hosts)
        self._rate = limits.RequestRate(service.settings.requests_a_minute)
        # By token: when its last use is next written to the database.
        self._next_record: dict[int, float] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in cross_site.HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        request = ServiceRequest(Request(scope))
        try:
            if (refusal := self._check_request(request)) is None:
                rule, path_params = self._rules.find(request.method, scope["path"])
                request.state.rule = rule
                receive = limits.within_size(request, receive, rule.max_bytes)
                refusal = await self._check_caller(request, receive, rule, path_params)
        except errors.EXPECTED as error:
            refusal = errors.response_for(request, error)
        await (refusal or self._app)(scope, receive, send_with_headers)
        await self._record_use(getattr(request.state, "caller", None))

    def _check_request(self, request: ServiceRequest) -> Response | None:
        host = request.headers.get("host", "")
        # Another site can point its own name at this machine (DNS rebinding).
        if cross_site.hostname(host) not in self._hosts and not _is_health_check(request, host):
            return error_response(
                400, f"Host {host!r} is unknown. If it is right, add it to SYNCPOINT_ALLOWED_HOSTS."
            )
        if request.method not in _SAFE_METHODS and cross_site.is_cross_origin(request.headers):
            return errors.refusal(request, 403, "Origin: this request came from another site.")
        if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
            return error_response(400, "The URL contains a NUL character.")
        return None

    async def _check_caller(
        self, request: ServiceRequest, receive: Receive, rule: Rule, path_params: Mapping[str, str]
    ) -> Response | None:
        caller = request.state.caller = (
            await run_in_threadpool(self._authenticate, request) if rule.role else None
        )
        if caller is None:
            if request.scope["path"] not in _HEALTH_CHECKS:
                self._rate.take(failed_logins.network_of(request.client_address))
            return await _ask_for_credentials(request, receive) if rule.role else None
        self._rate.take((caller.user_id, caller.token_id))
        await run_in_threadpool(_authorize, self._database, caller, rule, path_params)
        return None

    def _authenticate(self, request: ServiceRequest) -> Caller | None:
        if (token := _bearer_token(request)) is not None:
            return callers.of_token(self._database, token)
        secret = read_cookie(request)
        return callers.of_login(self._database, secret) if secret else None

    async def _record_use(self, caller: Caller | None) -> None:
        """Records a token's use after the response, so that a busy or full database delays no read."""
        if caller and caller.token_id and time.monotonic() >= self._next_record.get(caller.token_id, 0):
            self._next_record[caller.token_id] = time.monotonic() + tokens.LAST_USE_STEP.total_seconds() + 1
            with contextlib.suppress(SQLAlchemyError):
                await run_in_threadpool(tokens.record_use, self._database, caller.token_id)


def _authorize(database: Database, caller: Caller, rule: Rule, path_params: Mapping[str, str]) -> None:
    if rule.role and not caller.has(rule.role):
        needed = "an admin" if rule.role == "admin" else "a submitter or an admin"
        whose = f"this token of {caller.name}" if caller.token_id else caller.name
        raise ForbiddenError(f"Only {needed} may do this, and {whose} has the role {caller.role}.")
    if caller.project and projects.is_deleted(caller.project):
        name = projects.name_before_deletion(caller.project)
        raise ForbiddenError(
            f"This token's project, {name!r}, has been deleted. An admin may be able to undo that."
        )
    if caller.project and rule.scope == "none":
        raise ForbiddenError(f"This token is only for the API of the project {caller.project!r}.")
    if rule.scope == "project":
        caller.require_access(path_params["project"])
    elif rule.scope not in ("none", "filtered", "any"):
        callers.require_in_project(database, caller, rule.scope, path_params[f"{rule.scope}_id"])
    if rule.creates_project:
        callers.require_existing_or_creatable(database, caller, path_params["project"])


def _is_health_check(request: ServiceRequest, host: str) -> bool:
    """Accepts a load balancer that gives an IP address or no host. DNS rebinding needs a name."""
    if request.scope["path"] not in _HEALTH_CHECKS:
        return False
    with contextlib.suppress(ValueError):
        return not host or bool(ipaddress.ip_address(cross_site.hostname(host) or ""))
    return False


def _bearer_token(request: ServiceRequest) -> str | None:
    """Returns None for any other scheme, since a proxy may ask for a password of its own."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


async def _ask_for_credentials(request: ServiceRequest, receive: Receive) -> Response:
    if errors.wants_page(request) and _bearer_token(request) is None:
        if page := await forms.after_expired_login(request, receive):
            return page
        target = this_address(request) if request.method == "GET" else "/"
        return RedirectResponse(f"/login?next={quote(target, safe='')}", 303)
    message = "Authorization: give a token that has not expired or been revoked, as 'Bearer TOKEN'."
    return error_response(401, message, headers={"WWW-Authenticate": "Bearer"})
