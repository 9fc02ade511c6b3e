"""A job's page as one file, opened from the disk with no network."""

import html
import json
import re

import pytest
from playwright.sync_api import expect

from syncpoint.web import standalone
from tests.support import local_jobs, recordings
from tests.support.charts import figure

MARKUP = "</script></template><!--<script>document.title='ran'</script><img src=//example.test/x>"


@pytest.fixture
def open_file(browser, tmp_path):
    """A script error, a breach of the content policy or any request but for the file fails the test."""
    context, problems = browser.new_context(offline=True), []

    def open_(text):
        (file := tmp_path / "saved.html").write_text(text)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda said: said.type == "error" and problems.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(file.as_uri()) or problems.append(sent.url))
        page.goto(file.as_uri())
        return page

    yield open_
    context.close()
    assert problems == []


def dead_links(page):
    return page.evaluate(
        """[...document.querySelectorAll("a[href]")].map((link) => link.getAttribute("href"))
        .filter((address) => !(address[0] === "#" && document.getElementById(address.slice(1))))"""
    )


def bars(page):
    return figure(page, "timeline-chart")["data"]


def test_a_downloaded_page_draws_its_charts_offline_and_has_nothing_that_needs_the_server(
    show, open_file, recorded_server
):
    served = show(recordings.load(recordings.TRAINING))
    headline = served.locator("#answer .headline").text_content()
    with served.expect_download() as download:
        served.get_by_role("link", name="Download", exact=True).click()
    assert re.fullmatch(r"syncpoint-[0-9a-f]{16}\.html", download.value.suggested_filename)
    text = download.value.path().read_text()
    page = open_file(text)
    expect(page.locator("#answer .headline")).to_have_text(headline)
    for chart in ("timeline-chart", "histogram", "sequence"):
        assert figure(page, chart)["data"]
    assert dead_links(page) == []
    assert page.locator("form, input, [src]:not([src^='data:'])").count() == 0
    assert recorded_server.token not in text and recorded_server.url not in text
    page.get_by_role("button", name="Dark theme").click()
    expect(page.locator("#histogram .main-svg").first).to_have_css("background-color", "rgb(22, 27, 36)")


def test_tabs_and_the_timelines_zoom_work_in_the_file(open_file):
    job, timelines = local_jobs.recorded(recordings.load(recordings.TRAINING))
    page = open_file(standalone.job_html(job, timelines))
    deep = page.locator("#modules").get_by_text("model.layer1.0.conv1")
    expect(deep).to_be_hidden()
    page.get_by_role("navigation", name="Depth").get_by_role("link", name="3").click()
    expect(deep).to_be_visible()

    page.get_by_role("navigation", name="Timing").get_by_role("link", name="busy").click()
    expect(page.locator("#histogram-busy .xtitle")).to_contain_text("busy")
    expect(page.locator("#histogram")).to_be_hidden()

    def merged():
        return sum("zoom in" in text for trace in bars(page) for text in trace.get("hovertext", ()))

    whole, merged_at_first = bars(page), merged()
    for _ in range(4):
        page.get_by_role("button", name="Zoom in").click()
    start, end = figure(page, "timeline-chart")["layout"]["xaxis"]["range"]
    assert all(start <= base <= end for trace in bars(page) for base in trace.get("base", ()))
    assert merged_at_first > 0 and merged() == 0 and any(trace.get("base") for trace in bars(page))
    page.get_by_role("button", name="All").click()
    assert [trace.get("hovertext") for trace in bars(page)] == [trace.get("hovertext") for trace in whole]


def test_each_result_of_a_job_is_in_the_file_and_back_returns_to_the_one_before(open_file):
    names = ("python_list_index", "pinned_upload", "launch_queue_full")
    page = open_file(standalone.job_html(*local_jobs.recorded(*map(recordings.load, names))))
    expect(page.locator("#findings")).to_contain_text("blocking upload")
    page.locator("#results").get_by_role("link", name="launch_queue_full").click()
    expect(page.locator("#findings")).to_contain_text("full launch queue")
    assert bars(page) and dead_links(page) == []
    page.get_by_role("navigation", name="Sections").get_by_role("link", name="Metrics").click()
    page.locator("#results").get_by_role("link", name="pinned_upload").click()
    expect(page.locator("#answer")).to_contain_text("pinned_upload")
    page.go_back()
    expect(page.locator("#answer")).to_contain_text("launch_queue_full")
    page.reload()
    expect(page.locator("#answer")).to_contain_text("launch_queue_full")


def test_results_that_do_not_fit_keep_their_row_and_the_file_says_so(open_file, monkeypatch):
    monkeypatch.setattr(standalone, "_MOST_CHARACTERS", 1)
    names = ("python_list_index", "pinned_upload", "launch_queue_full")
    page = open_file(standalone.job_html(*local_jobs.recorded(*map(recordings.load, names))))
    expect(page.locator("#left-out")).to_contain_text("2 results")
    expect(page.locator("#results tbody tr")).to_have_count(3)
    assert dead_links(page) == []


def test_code_names_and_output_stay_text(open_file):
    recording = recordings.load("timer_synchronize")
    profile = recording["outcome"]["observations"]["profile"]
    profile["sources"]["<stmt>"] = profile["sources"]["<stmt>"].replace("stamp()", f"stamp()  # {MARKUP}")
    names = re.compile(r'"(name|code|function)": "[^"]*(gemm|stamp)[^"]*"')
    recording = json.loads(names.sub(rf'"\1": "{MARKUP}"', json.dumps(recording)))
    recording["benchmark"]["name"] = MARKUP
    job, timelines = local_jobs.recorded(recordings.load("pinned_upload"), recording)
    page = open_file(standalone.job_html(job.model_copy(update={"output": f"{MARKUP}\ud800"}), timelines))
    page.locator("#results").get_by_role("link", name=MARKUP).click()
    for part in ("#answer", "#lines", "#output"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    expect(page.locator("#timeline-chart")).to_contain_text("</script>")
    assert page.title() != "ran" and page.locator("main img").count() == 0


@pytest.mark.parametrize("sandbox", ["", "sandbox='allow-scripts'"])
def test_one_result_works_in_a_frame_and_its_links_stay_there(open_file, sandbox):
    job, timelines = local_jobs.recorded(recordings.load("ghost_time_on_upload"))
    piece = html.escape(standalone.result_html(job.results[0], timelines[0]))
    frame = open_file(f'<iframe {sandbox} width=1000 height=600 srcdoc="{piece}"></iframe>').frames[1]
    expect(frame.locator("#timeline-chart")).to_contain_text("blocking upload")
    assert dead_links(frame) == []
    frame.get_by_role("link", name="line 3").first.click()
    expect(frame.locator("tr:target")).to_contain_text("waits for line 2")
