"""Joining, merging, deleting and undoing in a browser."""

import pytest
from playwright.sync_api import expect

from tests.support.histories import noisy, points

TEST = "tests/benchmarks/test_models.py::test_forward_pass"


@pytest.fixture
def visit(open_page, sqlite_server):
    return lambda path, **options: open_page(path, service=sqlite_server, **options)


def test_a_suggested_join_shows_the_step_and_a_deletion_is_undone(visit, sqlite_server):
    old, new = f"{TEST}[resnet]", f"{TEST}[resnet50]"
    sqlite_server.add_points(
        "managed", points(noisy((1, 20)), benchmark=old) + points(noisy((1.4, 9)), 20, new)
    )
    sqlite_server.items("managed", "trends")
    page = visit("/projects/managed", viewport={"width": 390, "height": 800})
    page.get_by_role("link", name="Join…").click()
    expect(page.locator("main")).to_contain_text("This moves 1 series and 20 points")
    page.get_by_role("button", name="Join").click()
    expect(page.locator("#regressions")).to_contain_text("1 open regression")
    mover = page.locator(".movers a")
    assert mover.evaluate("link => link.scrollWidth <= link.clientWidth")
    mover.click()
    page.get_by_role("link", name="Rename, archive or delete").click()
    page.get_by_role("link", name="Delete…").click()
    expect(page.locator("main")).to_contain_text("1 series, 29 points and 1 alert")
    page.get_by_role("button", name="Delete").click()
    page.locator("form", has_text=new).get_by_role("button", name="Undo").click()
    expect(page.locator("#regressions")).to_contain_text("1 open regression")


def test_a_close_name_is_questioned_and_the_slip_can_be_merged(visit, sqlite_server):
    sqlite_server.add_points("speech", points([1.0]))
    page = visit("/submit?project=Speech")
    page.locator("#name").fill("noop")
    page.locator("#stmt").fill("pass")
    page.get_by_role("button", name="Run benchmark").click()
    expect(page.locator("#new_project")).to_contain_text("Did you mean speech?")
    sqlite_server.api("GET", "projects/Speech", 404)
    page.get_by_label("Create the project Speech").check()
    page.get_by_role("button", name="Run benchmark").click()
    page.wait_for_url("**/jobs/*")
    page.goto("/projects/Speech/manage")
    page.get_by_label("New name").fill("speech")
    page.get_by_role("button", name="Rename").click()
    page.get_by_role("button", name="Merge…").click()
    page.get_by_role("button", name="Merge").click()
    expect(page.locator("h1")).to_have_text("speech")

    page.goto("/import?project=speach")
    csv = b"benchmark,commit,time_ms\nuploaded,abc,1.5\n"
    page.locator("#file").set_input_files({"name": "times.csv", "mimeType": "text/csv", "buffer": csv})
    page.get_by_role("button", name="Import").click()
    page.get_by_label("Create the project speach").check()
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_role("link", name="Open speach")).to_be_visible()
    page.goto("/projects/speech/delete")
    expect(page.locator("main")).to_contain_text("1 unfinished job will be cancelled")
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("main")).to_contain_text("The project speech")
