"""Trades a token for a cookie."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from syncpoint.access import tokens
from syncpoint.api.context import CurrentService
from syncpoint.web.rendering import on_this_site, render

router = APIRouter()


def cookie_name(request: Request) -> str:
    # Browsers share cookies between ports, and one host may run several servers.
    return f"syncpoint_{request.url.port or 'login'}"


@router.get("/login")
def login_page(
    request: Request, service: CurrentService, token: str | None = None, next: str = "/"
) -> Response:
    if token is None:
        return render(request, "login.html", next=next, error=None)
    return log_in(request, service, token, next)


@router.post("/login")
def log_in(
    request: Request,
    service: CurrentService,
    token: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "/",
) -> Response:
    secret = tokens.log_in(service.database, token.strip())
    if secret is None:
        return render(request, "login.html", 401, next=next, error="This server does not know that token.")
    response = RedirectResponse(on_this_site(next, "/"), 303)
    response.set_cookie(
        cookie_name(request),
        secret,
        max_age=int(tokens.LOGIN_LIFETIME.total_seconds()),
        httponly=True,
        secure=request.url.scheme == "https",
        samesite="lax",
    )
    return response


@router.post("/logout")
def log_out(request: Request, service: CurrentService) -> Response:
    tokens.log_out(service.database, request.cookies.get(cookie_name(request), ""))
    response = RedirectResponse("/login", 303)
    response.delete_cookie(cookie_name(request))
    return response
