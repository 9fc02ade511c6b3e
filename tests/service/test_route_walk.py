"""Every route of the app, with every kind of caller."""

import re

import pytest
from fastapi import APIRouter, FastAPI

from syncpoint.api import workers
from syncpoint.api.rules import PUBLIC, allow
from syncpoint.server.guard import RouteRules
from syncpoint.settings import StartupError
from tests.support import accounts
from tests.support.histories import points
from tests.support.routes import PROJECT, every_route, new_app, running_site

# The least role that may use a route, and what a project's token gets of it: `own` for its own project only,
# `any` whichever project it is for, or `none`. A new route fails the walk until it is named here.
EXPECTED = {
    ("anyone", "any"): """
        GET /healthz /readyz /static/{name} /badges/{series_id}.svg /login /invitation/{secret}
            /shared/{secret}
        POST /login /invitation/{secret}""",
    ("viewer", "any"): """
        GET /openapi.json ~/client ~/me ~/jobs ~/projects ~/workers ~/sources/{source_id}
        HEAD /openapi.json""",
    ("submitter", "any"): "POST ~/sources ~/data/missing PUT ~/data/{data_id}",
    ("viewer", "own"): """
        GET ~/jobs/{job_id} ~/jobs/{job_id}/summary ~/jobs/{job_id}/report ~/jobs/{job_id}/figures
            ~/jobs/{job_id}/html ~/jobs/{job_id}/results
            ~/jobs/{job_id}/results/{position}/trace ~/comparison ~/points/{point_id} ~/alerts/{alert_id}
            ~P ~P/history ~P/trends ~P/alerts ~P/actions ~P/mutes ~P/notes ~P/schedules
            ~P/benchmarks ~P/benchmarks/suggested-joins
            ~P/bisections ~P/bisections/{bisection_id} ~P/share-links ~P/imports ~P/imports/{import_id}""",
    ("submitter", "own"): """
        POST ~/jobs ~/jobs/{job_id}/cancel ~/points/{point_id}/exclude ~/points/{point_id}/restore
            ~/alerts/{alert_id}/confirm ~P/points ~P/imports ~P/demo ~P/mutes ~P/notes ~P/schedules
            ~/jobs/cancel ~P/jobs ~P/share-links ~P/schedules/{schedule_id}/resume
            ~P/imports/{import_id}/restore
        PATCH ~/alerts/{alert_id} ~P/benchmarks ~P/metrics
        PUT ~P/bisections/{bisection_id}
        DELETE ~P/imports/{import_id}
            ~P/notes/{note_id} ~P/schedules/{schedule_id} ~P/share-links/{link_id}""",
    ("admin", "any"): "GET ~/deletions",
    ("admin", "own"): """
        POST ~P/benchmarks/rename ~/deletions/{deletion_id}/undo
        DELETE ~P/benchmarks ~P/benchmarks/former-names ~P/former-names
        GET ~P/webhooks
        POST ~P/webhooks ~P/webhooks/{webhook_id}/test ~P/webhooks/{webhook_id}/enable
        PATCH ~P
        DELETE ~P/webhooks/{webhook_id}""",
    ("viewer", "none"): """
        GET /metrics ~/queue ~/tokens / /docs /account /workers /compare /jobs /jobs/{job_id}
            /jobs/{job_id}/results/{position}/timeline /series/{series_id} /points/compare /points/{point_id}
            /alerts /alerts/{alert_id} /projects/{project} /projects/{project}/settings
            /projects/{project}/bisections/{bisection_id} /projects/{project}/share-links
            /projects/{project}/pulls/{number}
            /projects/{project}/imports /projects/{project}/imports/{import_id}
        POST ~/me/password ~/tokens /logout /account/password /account/tokens
            /account/tokens/{token_id}/revoke
        DELETE ~/tokens/{token_id}""",
    ("submitter", "none"): """
        GET /projects/{project}/benchmark POST /projects/{project}/benchmark/archive
        GET /submit /import /jobs/{job_id}/results/{position}/fix
        POST /submit /import /examples/{name} /jobs/{job_id}/results/{position}/fix /jobs/{job_id}/cancel
        GET /queue/cancel
        POST /queue/cancel /jobs/{job_id}/results/{position}/tune
            /jobs/{job_id}/again /points/{point_id}/exclusion /points/{point_id}/notes /alerts/{alert_id}
            /alerts/{alert_id}/confirm /projects/{project}/mute /projects/{project}/notes/{note_id}/remove
            /projects/{project}/settings/schedules /projects/{project}/share-links
            /projects/{project}/share-links/{link_id}/revoke
            /projects/{project}/settings/schedules/{schedule_id}/resume
            /projects/{project}/direction
            /projects/{project}/imports/{import_id}/undo /projects/{project}/imports/{import_id}/restore
            /projects/{project}/settings/schedules/{schedule_id}/remove""",
    ("admin", "none"): """
        GET /deleted /projects/{project}/manage /projects/{project}/merge /projects/{project}/delete
            /projects/{project}/benchmark/rename /projects/{project}/benchmark/delete
        POST ~P/merge /deleted/{deletion_id}/undo /projects/{project}/rename /projects/{project}/merge
            /projects/{project}/archive /projects/{project}/delete /projects/{project}/forget-name
            /projects/{project}/benchmark/rename /projects/{project}/benchmark/delete
            /projects/{project}/benchmark/forget-name
        DELETE ~P
        GET ~/users /users ~/users/{name}/owned /users/{name} ~/actions /actions
        POST ~/users ~/users/{name}/invitation /users /users/{name} /users/{name}/invitation /demo
            ~/users/{name}/stop ~/users/{name}/handover /users/{name}/owned /workers/pause /workers/forget
            /projects/{project}/settings /projects/{project}/settings/webhooks
            /projects/{project}/settings/webhooks/{webhook_id}/test
            /projects/{project}/settings/webhooks/{webhook_id}/enable
            /projects/{project}/settings/webhooks/{webhook_id}/remove
        PATCH ~/users/{name} ~/workers/{name:path}
        DELETE ~/workers/{name:path}""",
}
RANKS = ["anyone", "viewer", "submitter", "admin"]


def expectations():
    found, method = {}, None
    for expected, text in EXPECTED.items():
        for word in text.replace("~P", "~/projects/{project}").replace("~", "/api/v1").split():
            if word.startswith("/"):
                found[method, word] = expected
            else:
                method = word
    return found


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    yield from running_site(tmp_path_factory.mktemp("walk"))


def outcome(response):
    """A 422 counts as let in: the route itself has read the request."""
    if response.status_code == 401 or response.headers.get("location", "").startswith("/login?next="):
        return "asked to log in"
    if response.status_code in (403, 404):
        return "refused"
    return "let in" if response.status_code < 400 or response.status_code == 422 else response.status_code


def walk(site, client, owner, expect):
    # Logging in and out change the client's cookie, so they come last.
    routes = sorted(every_route(), key=lambda route: {"/logout": 1, "/login": 2}.get(route[1], 0))
    expected = expectations()
    assert {route: outcome(site.request(client, *route, owner)) for route in routes} == {
        route: expect(*expected[route]) for route in routes
    }


def test_every_route_has_an_expectation():
    assert set(every_route()) == set(expectations())


@pytest.mark.parametrize("rules", [[], [PUBLIC, allow("admin")]], ids=["none", "two"])
def test_the_server_does_not_start_unless_a_route_has_one_rule(monkeypatch, rules):
    router = APIRouter()
    router.get("/new/{name}", dependencies=rules)(lambda name: name)
    monkeypatch.setattr(workers, "router", router)
    with pytest.raises(StartupError, match=f"GET /new/{{name}} has {len(rules)} access rules"):
        new_app()


def test_a_mount_and_a_built_in_route_need_a_rule_too():
    app = new_app()
    app.mount("/mounted", new_app())
    for routes, name in ((app.routes, "/mounted"), (FastAPI().routes, "GET HEAD /openapi.json")):
        with pytest.raises(StartupError, match=f"The route {name} has 0"):
            RouteRules(routes)


def test_head_has_the_same_rule_as_get(site):
    site.server.add_points("another", points([1.0]))
    owner = site.server.http
    for client in (
        accounts.visitor(site.server),
        accounts.with_token(site.server, owner, role="viewer"),
        accounts.with_token(site.server, owner, role="admin", project="another"),
    ):
        addresses = [site.address(path, owner) for method, path in every_route() if method == "GET"]
        addresses = [address for address in addresses if not address.startswith("/invitation")]
        assert {address: outcome(client.head(address)) for address in addresses} == {
            address: outcome(client.get(address)) for address in addresses
        }


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}], ids=["none", "a wrong token"])
def test_without_credentials(site, headers):
    client = accounts.visitor(site.server, **headers)
    walk(
        site, client, site.server.http, lambda least, _: "let in" if least == "anyone" else "asked to log in"
    )


@pytest.mark.parametrize(("role", "by"), [*((role, "password") for role in RANKS[1:]), ("viewer", "token")])
def test_with_each_role(site, role, by):
    if by == "password":
        client = owner = accounts.logged_in(site.server, accounts.add_user(site.server, role))
    else:
        # An admin's, so that only the token's own role can be what limits it.
        client = accounts.with_token(site.server, owner := site.server.http, role=role)
    rank = RANKS.index(role)
    walk(site, client, owner, lambda least, _: "let in" if rank >= RANKS.index(least) else "refused")


@pytest.mark.parametrize("role", RANKS[1:])
def test_with_the_projects_token(site, role):
    def expect(least, scope):
        return "let in" if scope != "none" and RANKS.index(role) >= RANKS.index(least) else "refused"

    client = accounts.with_token(site.server, site.server.http, role=role, project=PROJECT)
    walk(site, client, site.server.http, expect)


def test_with_another_projects_token(site):
    site.server.add_points("another", points([1.0]))
    client = accounts.with_token(site.server, site.server.http, role="admin", project="another")
    walk(site, client, site.server.http, lambda _, scope: "let in" if scope == "any" else "refused")


def test_no_page_offers_a_role_what_it_may_not_do(site):
    expected, rules = expectations(), RouteRules(new_app().routes)
    pages = [path for method, path in expected if method == "GET" and expected[method, path][1] == "none"]
    site.request(site.server.http, "POST", "/api/v1/jobs", None)
    for role in ("viewer", "submitter"):
        client, offered = accounts.with_token(site.server, site.server.http, role=role), set()
        for page in pages:
            html = site.request(client, "GET", page, None).text
            forms = [form for form in re.findall(r"(?s)<form.*?</form>", html) if "<button" in form]
            posts = re.findall(r'method="post" action="(/[^"?#]*)', "".join(forms))
            targets = [("POST", path) for path in posts + re.findall(r'formaction="(/[^"?#]*)', html)]
            targets += [("GET", path) for path in re.findall(r'<a [^>]*href="(/[^"?#]*)', html)]
            offered |= {(page, *target) for target in targets}
        assert len(offered) > 100
        too_high = {
            one
            for one in offered
            if RANKS.index(rules.find(*one[1:])[0].role or "anyone") > RANKS.index(role)
        }
        assert too_high == set()
