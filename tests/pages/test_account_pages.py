import json
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import accounts
from tests.support.histories import noisy, points
from tests.support.service import environment

MARKUP = "\"'><img src=x onerror=throw(1)>{{7*7}}"


def test_an_invited_user_makes_a_token_and_is_disabled(open_page, embedded):
    admin = open_page("/users")
    admin.on("dialog", lambda dialog: dialog.accept())
    admin.get_by_label("Name", exact=True).fill("newcomer")
    admin.get_by_role("button", name="Add the user").click()

    page = open_page(admin.locator("#invitation").inner_text(), logged_in=False)
    page.get_by_label("New password").fill(accounts.PASSWORD)
    page.get_by_label("The same again").fill(accounts.PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Log out").click()
    page.get_by_label("Name").fill("newcomer")
    page.get_by_label("Password").fill(accounts.PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="newcomer").click()
    expect(page.get_by_role("navigation")).not_to_contain_text("New")
    page.get_by_label("Name").fill(MARKUP)
    page.get_by_role("button", name="Make the token").click()
    script = accounts.bearer(embedded, page.locator("#new-token").inner_text())
    assert script.get("/api/v1/me").json()["role"] == "viewer"

    admin.goto("/users")
    expect(admin.locator("#tokens")).to_contain_text(MARKUP)
    admin.get_by_role("button", name="Disable newcomer").click()
    expect(admin.get_by_role("button", name="Enable newcomer")).to_be_visible()
    assert script.get("/api/v1/me").status_code == 401


def test_the_references_job_runs_as_it_is_from_the_page_and_by_its_curl_command(open_page, embedded):
    page = open_page("/account")
    page.get_by_role("link", name="API reference").click()
    page.get_by_text("Submit Job").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"matmul"')
    command = page.locator(".request-snippets pre").inner_text()
    sent = subprocess.run(
        command, shell=True, env=environment(**embedded.client_settings), capture_output=True
    )
    assert embedded.wait(json.loads(sent.stdout)["id"])["status"] == "succeeded"


@pytest.fixture
def hostile(embedded):
    """Paths of pages that show a project in which every name is markup, and those of its exports."""
    named = dict.fromkeys(("benchmark", "branch", "device", "metric"), MARKUP) | {"params": {MARKUP: MARKUP}}
    embedded.add_points(
        MARKUP, points(noisy((1, 20), (1.5, 10)), **named, direction="lower"), submitter=MARKUP
    )
    [alert], [point, *_] = embedded.items(MARKUP, "alerts"), embedded.items(MARKUP, "history")
    embedded.api("PATCH", f"alerts/{alert['id']}", json={"comment": MARKUP})
    embedded.api("POST", f"projects/{MARKUP}/notes", 201, json={"text": MARKUP, "commit": "c3"})
    embedded.api("POST", f"points/{point['id']}/exclude")
    job_fields = dict.fromkeys(("project", "branch", "commit", "submitter", "worker"), MARKUP)
    job = embedded.submit({"name": MARKUP, "stmt": "pass"}, **job_fields)
    yield [
        *(f"/projects/{MARKUP}", f"/projects/{MARKUP}/settings", f"/series/{alert['series']}"),
        *(f"/alerts/{alert['id']}", f"/points/{point['id']}", "/jobs", f"/jobs/{job}", "/workers"),
    ]
    embedded.api("POST", f"jobs/{job}/cancel")


def test_markup_in_names_stays_text(open_page, embedded, hostile):
    page = open_page(hostile[0])
    for path in hostile:
        page.goto(path)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator(".chart:not(:has(svg))")).to_have_count(0)
        assert page.locator("main img:not(.badge)").count() == 0
    page.goto(hostile[2])
    page.locator("#history").hover()
    with page.expect_download():
        page.get_by_role("button", name="Download plot").click()
    export = embedded.http.get(f"/api/v1/projects/{MARKUP}/history?export=csv")
    assert export.headers["content-disposition"] == (
        'attachment; filename="_img_src_x_onerror_throw_1_7_7_-history.csv"'
    )
