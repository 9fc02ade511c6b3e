"""Every route of the app, with every kind of caller."""

import itertools
import re
from collections import Counter

import pytest
from fastapi import APIRouter, FastAPI
from fastapi.routing import iter_route_contexts
from prometheus_client.parser import text_string_to_metric_families

from syncpoint.api import context, workers
from syncpoint.api.rules import PUBLIC, allow
from syncpoint.jobs.workers import WorkerInfo, seen, sign_out
from syncpoint.server.app import create_app
from syncpoint.server.guard import RouteRules
from syncpoint.settings import Settings, StartupError
from syncpoint.sources.archive import File, Tree
from syncpoint.store.database import Database
from syncpoint.web import form_keys
from tests.support import accounts, forms, recordings
from tests.support.histories import noisy, points
from tests.support.service import Service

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
PROJECT = "recorded"
JOB = {"project": PROJECT, "benchmarks": [{"name": "b", "stmt": "pass"}]}


def expectations():
    found, method = {}, None
    for expected, text in EXPECTED.items():
        for word in text.replace("~P", "~/projects/{project}").replace("~", "/api/v1").split():
            if word.startswith("/"):
                found[method, word] = expected
            else:
                method = word
    return found


def new_app():
    return create_app(context.Service(None, None, Settings.from_environment()), ())


def every_route():
    routes = iter_route_contexts(new_app().routes)
    return [(method, route.path) for route in routes for method in sorted(route.methods)]


class Site:
    """A server with one of everything that a path can name."""

    def __init__(self, server, database_url):
        self.server, self._numbers, self._database = server, itertools.count(), Database(database_url)
        self.job = job = recordings.store(database_url, recordings.load("item"))
        server.add_points(PROJECT, points(noisy((1, 20), (1.5, 10))))
        server.api("PATCH", f"projects/{PROJECT}", json={"badges": True, "share_links": True})
        [alert], history = server.items(PROJECT, "alerts"), server.items(PROJECT, "history", benchmark="step")
        archive = Tree([("a.py", File(b"", "file"))]).to_archive()
        ends = {"good": {"commit": "a" * 40, "position": 0}, "bad": {"commit": "b" * 40, "position": 1}}
        self._lasting = {
            "bisection_id": server.api("PUT", f"projects/{PROJECT}/bisections/{'c' * 16}", json=ends)["id"],
            "project": PROJECT,
            "job_id": job,
            "position": 0,
            "number": 1,
            "alert_id": alert["id"],
            "series_id": alert["series"],
            "point_id": history[0]["id"],
            "data_id": "0" * 64,
            "source_id": server.api("POST", "sources", content=archive)["id"],
        }
        self._invited = server.api("POST", "users", 201, json={"name": "invited"})["name"]

    def address(self, path, owner):
        return re.sub(r"{([\w:]+)}", lambda name: str(self._value(name[1], path, owner)), path)

    def stopped_worker(self):
        seen(self._database, worker := WorkerInfo(f"w{next(self._numbers)}", "H100"))
        self.server.api("PATCH", f"workers/{worker.name}", json={"paused": True})
        sign_out(self._database, worker)
        return worker.name

    def request(self, client, method, path, owner):
        address = self.address(path, owner)
        extras = {
            ("DELETE", "/api/v1/projects/{project}"): {"params": {"dry_run": True}},
            ("GET", "/projects/{project}/benchmark"): {"params": {"name": "step"}},
            ("POST", "/api/v1/jobs"): {"json": JOB},
            ("POST", "/api/v1/jobs/cancel"): {"json": {"project": PROJECT}},
            ("POST", "/login"): {"data": {"token": self.server.token}},
            ("GET", "/api/v1/comparison"): {"params": {"baseline": self.job, "candidate": f"{self.job}/0"}},
        }
        return client.request(method, address, **extras.get((method, path), {}))

    def _value(self, name, path, owner):
        """What a request may use up is made anew for each."""
        match name:
            case "name":
                return {"static": "page.js", "examples": "matmul"}.get(path.split("/")[1], self._invited)
            case "name:path":
                return self.stopped_worker()
            case "link_id":
                return self._add("share-links", job=self.job)
            case "secret" if path.startswith("/shared"):
                link = self.server.api("POST", f"projects/{PROJECT}/share-links", 201, json={"job": self.job})
                return link["url"].rpartition("/")[2]
            case "secret":
                link = self.server.api("POST", f"users/{self._invited}/invitation", 201)["invitation"]
                return link["url"].rpartition("/")[2]
            case "token_id":
                return accounts.new_token(owner, role="viewer")["id"]
            case "deletion_id":
                self.server.add_points(PROJECT, points([1.0], benchmark=(junk := f"b{next(self._numbers)}")))
                return self.server.api("DELETE", f"projects/{PROJECT}/benchmarks?name={junk}")["id"]
            case "import_id":
                file = f"name,commit,time (s)\nundone,c{next(self._numbers)},1"
                return self.server.api("POST", f"projects/{PROJECT}/imports", content=file)["id"]
            case "note_id":
                return self._add("notes", text="A note")
            case "schedule_id":
                return self._add(
                    "schedules", job=self.job, name=f"s{next(self._numbers)}", start="2999-01-01"
                )
            case "webhook_id":
                return self._add("webhooks", url=f"{self.server.url}/healthz")
        return self._lasting[name]

    def _add(self, kind, **fields):
        return self.server.api("POST", f"projects/{PROJECT}/{kind}", 201, json=fields)["id"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walk")
    with Service(folder, "server", SYNCPOINT_DATABASE_URL=(url := f"sqlite:///{folder}/walk.db")) as server:
        yield Site(server, url)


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


def form_routes():
    exempt = ("/api/", *form_keys.SAFE_TO_REPEAT)
    return [path for method, path in every_route() if method == "POST" and not path.startswith(exempt)]


def posts_run(site):
    """By route. A repeat is answered before it reaches one."""
    families = text_string_to_metric_families(site.server.http.get("/metrics").text)
    counts = [one for family in families for one in family.samples if one.name.endswith("seconds_count")]
    posts = [one for one in counts if one.labels.get("method") == "POST"]
    return Counter(one.labels["route"] for one in posts for _ in range(int(one.value)))


def test_every_form_on_every_page_has_a_key_and_names_its_passwords(site):
    pages = [path for method, path in every_route() if method == "GET" and not path.startswith("/api/")]
    answers = [site.request(site.server.http, "GET", page, None) for page in pages]
    html = [answer.text for answer in answers if answer.headers["content-type"].startswith("text/html")]
    found = [form for page in html for form in forms.posting_forms(page)]
    assert len({form.action for form in found}) > 15
    for form in (form for form in found if form.action not in form_keys.SAFE_TO_REPEAT):
        assert len(form.hidden[form_keys.FIELD]) > 40
        # That name is what keeps a form's fields out of the page for an ended login.
        if form.password_boxes:
            assert "password" in form.password_boxes


def test_every_form_is_carried_out_once_and_outlives_its_login(site):
    chosen = {"password": "another long password", "again": "another long password"}
    filled = {
        "/invitation/{secret}": chosen,
        "/account/password": chosen | {"current": accounts.PASSWORD},
        "/account/tokens": {"name": "a token"},
        "/users": {"name": "added-once"},
        "/users/{name}": {"role": "viewer"},
        "/workers/pause": {"name": site.stopped_worker(), "paused": "True"},
        "/workers/forget": {"name": site.stopped_worker()},
        "/submit": {"project": PROJECT, "name": "b", "stmt": "if x < 1:\r\n\tprint('µ & \"</pre>')"},
        "/import": {"project": PROJECT, "commit": "abc"},
        "/queue/cancel": {"project": PROJECT},
        "/points/{point_id}/exclusion": {"excluded": "False"},
        "/points/{point_id}/notes": {"text": "Once"},
        "/alerts/{alert_id}": {"comment": "Once"},
        "/projects/{project}/mute": {"benchmark": "step", "muted": "False"},
        "/projects/{project}/rename": {"name": PROJECT},
        "/projects/{project}/archive": {"archived": "False"},
        "/projects/{project}/delete": {"name": "not confirmed"},
        "/projects/{project}/benchmark/archive": {"name": "step", "archived": "False"},
        "/projects/{project}/direction": {"benchmark": "step", "metric": "wall", "direction": "lower"},
        "/projects/{project}/settings": {"description": "Once"},
        "/projects/{project}/settings/schedules": {"job": site.job, "name": "once", "start": "2999-01-01"},
        "/projects/{project}/settings/webhooks": {"url": f"{site.server.url}/healthz"},
    }
    uploads = {"/import": {"file": ("times.csv", b"benchmark,time_ms\nuploaded,1.5\n")}}
    # These need a suite's job, or an alert between two jobs. A post that is refused may be tried again.
    refused = ("/jobs/{job_id}/results/{position}/fix", "/alerts/{alert_id}/confirm")
    # And these need something to be ticked, or to be named in the query.
    refused += ("/users/{name}/owned", "/projects/{project}/share-links")
    # These would take away what the others need.
    refused += tuple(
        f"/projects/{{project}}/{path}"
        for path in ("merge", "forget-name", "benchmark/rename", "benchmark/delete", "benchmark/forget-name")
    )
    client = accounts.logged_in(site.server, accounts.add_user(site.server, "admin"))
    before = posts_run(site)
    # Accepting an invitation changes the client's cookie, so it comes last.
    for route in sorted(form_routes(), key=lambda route: route.startswith("/invitation")):
        address, fields = site.address(route, client), forms.new_key(client) | filled.get(route, {})
        if not route.startswith("/invitation"):
            ended = accounts.visitor(site.server).post(address, data=fields)
            kept = [form.hidden for form in forms.posting_forms(ended.text) if form.action == address]
            assert (ended.status_code, kept) == (401, [] if "password" in fields else [fields]), route
            assert accounts.PASSWORD not in ended.text and chosen["password"] not in ended.text
        first, second = (client.post(address, data=fields, files=uploads.get(route)) for _ in range(2))
        assert (first.status_code >= 400) == (route in refused), (route, first.text)
        assert first.status_code == second.status_code
        for header in ("location", "set-cookie", "content-type", "content-security-policy"):
            assert first.headers.get(header) == second.headers.get(header), route
    run = posts_run(site) - before
    assert {route: run[route] for route in form_routes()} == {
        route: 2 if route in refused else 1 for route in form_routes()
    }
