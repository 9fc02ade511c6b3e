import re

import pytest
from playwright.sync_api import expect

from tests.support.charts import click_point, figure
from tests.support.histories import noisy, points, time_of

MARKUP = "<a href='/x'>%{y}</a><img src=x onerror=throw(1)>" + "long" * 20


@pytest.fixture
def project(embedded, request):
    """A step at c20 with n=1, and none with n=2."""
    name = request.node.name[-30:]
    for n, values in ((1, noisy((1, 20), (1.5, 10))), (2, noisy((2, 30)))):
        embedded.add_points(name, points(values, params={"n": n}))
    return name


def curve(page):
    return figure(page, "history")["data"][2]


def series_path(service, project):
    return f"/series/{service.items(project, 'trends')[0]['series']}"


def test_a_regression_leads_the_page_and_is_triaged_from_it(open_page, project):
    page = open_page(f"/projects/{project}")
    expect(page.locator("#regressions")).to_contain_text("1 open regression")
    expect(page.locator("#movers li")).to_have_count(1)
    page.get_by_role("searchbox").fill("n=2")
    page.keyboard.press("Enter")
    expect(page.locator(".standings tbody tr")).to_have_count(1)
    page.get_by_role("link", name="Clear").click()
    page.get_by_role("link", name="step (n=1) got slower").click()
    page.get_by_label("Comment").fill("A wider model")
    page.get_by_role("button", name="Expected").click()
    expect(page.locator(".remarks")).to_contain_text("A wider model")
    page.goto(f"/projects/{project}")
    expect(page.locator("#regressions")).to_contain_text("No open regression")


def test_overlay_axis_and_zoom_are_in_the_url(open_page, embedded, project):
    page = open_page(series_path(embedded, project))
    page.get_by_text("Other parameters").click()
    page.get_by_role("checkbox").check()
    page.get_by_role("button", name="Overlay").click()
    expect(page.locator("#history .legend")).to_contain_text("n=1n=2")
    for axis in ("commit", "date"):
        page.get_by_role("link", name=f"By {axis}").click()
        page.wait_for_load_state("networkidle")
        before = len(curve(page)["y"])
        box = page.locator("#history .nsewdrag").first.bounding_box()
        page.mouse.move(box["x"] + box["width"] * 0.3, box["y"] + 90)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] * 0.8, box["y"] + 90, steps=4)
        with page.expect_navigation():
            page.mouse.up()
        assert "overlay=" in page.url and 0.35 * before < len(curve(page)["y"]) < 0.7 * before


def test_points_are_compared_excluded_and_annotated(open_page, embedded, project):
    embedded.api("PATCH", f"projects/{project}", json={"repository": "https://git.test/a/b.git"})
    page = open_page(path := series_path(embedded, project))
    expect(page.get_by_role("link", name="c29")).to_have_attribute("href", "https://git.test/a/b/commit/c29")
    curve(page)
    page.keyboard.down("Shift")
    click_point(page, "history", 25)
    click_point(page, "history", 3)
    page.keyboard.up("Shift")
    expect(page.locator(".headline")).to_contain_text(re.compile(r"wall went from .*: \+[45]\d%"))
    page.goto(path)
    page.get_by_role("button", name="Exclude").first.click()
    expect(page.get_by_role("button", name="Restore")).to_be_visible()
    assert len(curve(page)["y"]) == 29
    page.get_by_role("link", name="Note").nth(4).click()
    page.get_by_label("A note on this commit").fill("New rack")
    page.get_by_role("button", name="Add the note").click()
    expect(page.get_by_role("group", name="Changes and notes")).to_contain_text("New rack")
    marks = {trace["name"]: trace["x"] for trace in figure(page, "history")["data"][3:]}
    assert marks == {"excluded": [29], "regressions": [19.5], "notes": [25]}


def test_a_long_history_is_thinned_but_keeps_its_spike_and_step(open_page, embedded):
    values = noisy((1, 2_500), (1.2, 500))
    values[777] = 3
    sent = [
        point | {"time": time_of(number, ends=3_000).isoformat()}
        for number, point in enumerate(points(values))
    ]
    embedded.add_points("long", sent)
    drawn = curve(open_page(series_path(embedded, "long")))["x"]
    assert len(drawn) < 650 and {777, 2_499, 2_500} <= set(drawn)


def test_an_upload_keeps_its_file_while_it_asks(open_page, embedded, tmp_path):
    (file := tmp_path / "scores.csv").write_text("Benchmark;Commit;Score\nb;abc;1,5\n")
    page = open_page("/import?project=uploaded")
    page.get_by_label("File", exact=True).set_input_files(file)
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was stored")
    page.get_by_label("Unit", exact=True).fill("points")
    page.get_by_label("Which way is better").fill("higher")
    page.get_by_role("button", name="Import").click()
    expect(page.locator(".headline")).to_contain_text("Added 1 figure")
    [item] = embedded.items("uploaded", "history")
    assert (item["value"], item["direction"]) == (1.5, "higher")


def test_settings_keep_what_was_typed(open_page, project):
    page = open_page(f"/projects/{project}/settings")
    page.get_by_label("Webhook address").fill("hooks.test/x")
    page.get_by_role("button", name="Add the webhook").click()
    expect(page.locator("#url-help")).to_contain_text("https://")
    expect(page.get_by_label("Webhook address")).to_have_value("hooks.test/x")
    page.get_by_role("group", name="README badges").get_by_label("On", exact=True).check()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved.")).to_be_visible()
    expect(page.get_by_role("group", name="README badges").get_by_label("On", exact=True)).to_be_checked()


def test_every_page_fits_a_phone_and_keeps_users_text_as_text(open_page, embedded):
    fields = dict.fromkeys(("benchmark", "metric", "device", "unit"), MARKUP) | {"params": {MARKUP: MARKUP}}
    sent = points(noisy((1, 20), (1.5, 5)), **fields) + points(noisy((1, 20), (1.5, 5)), benchmark=MARKUP)
    for point in sent[20:]:
        point["environment"] = {MARKUP: MARKUP}
        point["commit"] = MARKUP if point["commit"] == "c20" else point["commit"]
    embedded.add_points("marked-up", sent, submitter=MARKUP)
    embedded.api("POST", "projects/marked-up/notes", 201, json={"text": MARKUP, "commit": MARKUP})
    [alert] = embedded.items("marked-up", "alerts", metric=MARKUP)
    embedded.api("PATCH", f"alerts/{alert['id']}", json={"comment": MARKUP})
    ids = [item["id"] for item in embedded.items("marked-up", "history", series=alert["series"])]
    page = open_page("/import", viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True)
    for path in (
        "/import",
        "/projects/marked-up",
        "/projects/marked-up/settings",
        "/alerts",
        f"/alerts/{alert['id']}",
        f"/series/{alert['series']}",
        f"/points/{ids[20]}",
        f"/points/compare?baseline={ids[0]}&candidate={ids[20]}",
    ):
        assert page.goto(path, wait_until="load").ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.locator("main img, a[href='/x']").count() == 0, path
