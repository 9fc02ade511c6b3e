"""A live result as a notebook shows it: within another page, with no network."""

import pytest
from playwright.sync_api import expect

from syncpoint.local import compare
from syncpoint.local.results import LocalResult
from tests.support import live, recordings
from tests.support.charts import figure

NOTEBOOK = "<!doctype html><title>notebook</title><h1>Mine</h1>{}"
MARKUP = "\"'></iframe></pre><script>top.document.title='ran'</script>&amp;"


@pytest.fixture
def show(browser):
    context, problems = browser.new_context(offline=True), []

    def show_(output):
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda sent: problems.append(sent.url))
        page.set_content(NOTEBOOK.format(output._repr_html_()))
        return page, page.frame_locator("iframe")

    yield show_
    context.close()
    assert problems == []


def test_a_gpus_result_draws_its_charts_and_leaves_the_notebook_alone(show):
    page, frame = show(LocalResult.of(*recordings.build(recordings.load(recordings.TRAINING))))
    for chart in ("timeline-chart", "histogram"):
        frame.locator(f"#{chart}").scroll_into_view_if_needed()
        assert figure(frame, chart)["data"]
    frame.get_by_role("link", name="Details", exact=True).click()
    expect(frame.locator("#details")).to_be_in_viewport()
    assert page.url == "about:blank"
    assert page.evaluate("[document.styleSheets.length, typeof Plotly]") == [0, "undefined"]


def test_a_comparison_has_its_verdict_first_and_a_name_stays_text(show):
    with live.virtual_sleep() as sleep:
        compared = compare(lambda: sleep(0.02), lambda: sleep(0.01), name=MARKUP)
    page, frame = show(compared)
    expect(frame.locator(".headline").first).to_contain_text("Slower: wall")
    expect(page.locator("details pre")).to_contain_text("Slower: wall")
    expect(page.locator("iframe")).to_have_attribute("title", f"Syncpoint: {MARKUP}")
    page, _ = show(compared.new)
    expect(page.locator("details pre")).to_contain_text(MARKUP)
    assert page.title() == "notebook"
