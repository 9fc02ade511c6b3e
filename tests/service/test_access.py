import re

import httpx2
import pytest

from syncpoint.api.context import Service
from syncpoint.server.app import create_app

JOB = {"project": "access", "benchmarks": [{"name": "b", "stmt": "pass", "budget": 0.01}]}


@pytest.fixture
def stranger(embedded):
    with httpx2.Client(base_url=embedded.url) as client:
        yield client


def every_route(routes):
    for route in routes:
        if included := getattr(route, "original_router", None):
            yield from every_route(included.routes)
        else:
            yield from ((method, route.path) for method in route.methods)


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}], ids=["no token", "wrong token"])
def test_only_health_login_assets_and_badges_are_open(stranger, headers):
    routes = set(every_route(create_app(Service(None, None), ()).routes))
    assert len(routes) > 15
    answered = set()
    for method, path in routes:
        response = stranger.request(method, re.sub(r"{\w+}", "x", path), headers=headers)
        if response.status_code != 401 and not response.headers.get("location", "").startswith(
            "/login?next="
        ):
            answered.add(path)
    assert answered == {"/healthz", "/login", "/static/{name}", "/badges/{series_id}.svg"}


def test_the_login_url_trades_the_token_for_a_cookie_until_logging_out(embedded, stranger):
    response = stranger.get(embedded.login_url)
    cookie = response.headers["set-cookie"]
    assert response.headers["location"] == "/" and "HttpOnly" in cookie and embedded.token not in cookie
    assert stranger.get("/jobs").status_code == 200
    stranger.post("/logout")
    assert stranger.get("/api/v1/jobs", headers={"Cookie": cookie.split(";")[0]}).status_code == 401


@pytest.mark.parametrize(
    ("asked", "sent"), [("/jobs?status=failed",) * 2, ("//example.test", "/"), ("/\\example.test", "/")]
)
def test_logging_in_leads_only_to_this_site(embedded, stranger, asked, sent):
    assert stranger.post("/login", data={"token": embedded.token, "next": asked}).headers["location"] == sent


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_another_site_cannot_submit_with_a_users_cookie(embedded, stranger, headers):
    stranger.get(embedded.login_url)
    assert stranger.post("/api/v1/jobs", json=JOB, headers=headers).status_code == 403
    assert stranger.post("/examples/matmul", headers=headers).status_code == 403


@pytest.mark.parametrize(
    "host", ["example.test", "localhost.example.test", "example.test@localhost", "localhost/healthz?"]
)
def test_an_unknown_host_is_refused_even_with_a_token(embedded, host):
    response = embedded.http.get("/api/v1/jobs", headers={"Host": host})
    assert response.status_code == 400 and "SYNCPOINT_ALLOWED_HOSTS" in response.json()["message"]


def test_the_database_holds_no_token(embedded):
    stored = b"".join(path.read_bytes() for path in (embedded.folder / ".syncpoint").iterdir())
    assert embedded.token.encode() not in stored
