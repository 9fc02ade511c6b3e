"""A diagnosis in a browser, from what an H200 showed."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support import recordings


def window(page):
    return page.evaluate("document.getElementById('timeline-chart').layout.xaxis.range")


def test_a_line_that_only_looks_slow_is_explained_by_line_and_its_trace_downloads(show):
    page = show(recordings.load("ghost_time_on_upload"))
    expect(page.locator(".verdict")).to_contain_text("limited by the GPU")
    expect(page.locator(".finding")).to_contain_text("Stall: blocking upload")
    expect(page.locator(".finding")).to_contain_text("non_blocking=True")
    page.get_by_role("link", name="line 3").click()
    expect(page.locator("tr:target")).to_contain_text("waits for line 2")
    expect(page.locator("#timeline-chart")).to_contain_text("blocking upload")
    expect(page.locator("#kernels")).to_contain_text("aten::matmul")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download for Perfetto").click()
    assert json.loads(download.value.path().read_text())["traceEvents"]


def test_a_long_timeline_zooms_by_drag_and_by_button_and_its_url_keeps_the_window(show):
    page = show(recordings.load(recordings.TRAINING), operations=20_000)
    expect(page.get_by_role("button", name="Zoom in")).to_be_visible()
    whole = window(page)
    page.locator("#timeline-chart").scroll_into_view_if_needed()
    area = page.locator("#timeline-chart .nsewdrag").first.bounding_box()
    page.mouse.move(area["x"] + 300, area["y"] + 20)
    page.mouse.down()
    page.mouse.move(area["x"] + 330, area["y"] + 20, steps=5)
    page.mouse.up()
    page.wait_for_url("**start=*")
    dragged = window(page)
    assert dragged[1] - dragged[0] < whole[1] / 20
    page.reload()
    expect(page.get_by_role("button", name="All")).to_be_visible()
    assert window(page) == pytest.approx(dragged, rel=1e-4)
    page.get_by_role("button", name="All").press("Enter")
    page.wait_for_url(lambda url: "start" not in url)
    assert window(page) == pytest.approx(whole)


def test_modules_go_as_deep_as_asked_and_fit_a_phone(show):
    page = show(recordings.load(recordings.TRAINING), viewport={"width": 360, "height": 700})
    expect(page.locator("#modules")).to_contain_text("Backward")
    expect(page.locator("#modules")).not_to_contain_text("model.layer1.0.conv1")
    page.get_by_role("navigation", name="Depth").get_by_role("link", name="3").click()
    expect(page.locator("#modules")).to_contain_text("model.layer1.0.conv1")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_harmless_stalls_are_folded_away(show):
    page = show(recordings.load(recordings.DETECTION))
    expect(page.locator(".finding.harmless").first).to_be_hidden()
    page.get_by_text("stalls, costing").click()
    expect(page.locator(".finding.harmless").first).to_contain_text("torchvision/")


def test_code_and_names_stay_text(show):
    markup = "<a href='https://example.test'>x</a>"
    recording = recordings.load("timer_synchronize")
    profile = recording["outcome"]["observations"]["profile"]
    profile["sources"]["<stmt>"] = profile["sources"]["<stmt>"].replace("stamp()", f"stamp()  # {markup}")
    names = re.compile(r'"(name|code|function)": "[^"]*(gemm|stamp)[^"]*"')
    recording = json.loads(names.sub(rf'"\1": "{markup}"', json.dumps(recording)))
    page = show(recording)
    for part in ("#findings", "#lines", "#timeline-chart"):
        expect(page.locator(part)).to_contain_text("<a href=")
    assert page.locator("main a[href*='example.test'], #timeline-chart .barlayer a").count() == 0


def test_the_table_of_results_tells_which_ones_block_and_why(show):
    page = show(*map(recordings.load, ("python_list_index", "pinned_upload", "launch_queue_full")))
    blocking, clean, queued = page.locator("#results tbody tr").all()
    expect(blocking).to_contain_text("blocking upload")
    expect(clean.locator(".tag")).to_have_count(0)
    expect(queued).to_contain_text("full launch queue")
