"""Every form of the app: sent twice, and sent after its login has ended."""

from collections import Counter

import pytest
from prometheus_client.parser import text_string_to_metric_families

from syncpoint.web import form_keys
from tests.support import accounts, forms
from tests.support.routes import PROJECT, every_route, running_site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    yield from running_site(tmp_path_factory.mktemp("walk"))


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
