"""The first screen, the roofline and the memory of a job's page, from what an H200 showed."""

import json
import re

import pytest
from playwright.sync_api import expect

from syncpoint.contract.comparison import Comparison
from syncpoint.contract.diagnosis import Diagnosis
from tests.support import recordings
from tests.support.charts import click_point, figure

LAPTOP = {"viewport": {"width": 1280, "height": 800}}
MARKUP = "<a href='https://example.test'>%{x}</a>"


def section(page, name):
    return page.get_by_role("navigation", name="Sections").get_by_role("link", name=name, exact=True)


def test_the_first_screen_has_the_answer_and_the_best_fix_and_says_its_saving_once(show):
    page = show(recordings.load("tf32_off"), **LAPTOP)
    expect(page.locator(".headline")).to_contain_text("% of the card's peak for float32 arithmetic.")
    expect(page.locator("#answer")).to_contain_text("It is limited by the GPU")
    best = page.locator(".finding.best")
    expect(best).to_be_in_viewport(ratio=1)
    expect(best).to_contain_text(re.compile(r"line 1.*could save about.*Fix.*matmul_precision.*Risk", re.S))
    assert page.locator("main").inner_text().lower().count("could save") == 1
    best.get_by_role("link", name="2 operators").click()
    expect(page.locator("#roofline tr:target")).to_contain_text("Float32 without tensor cores")
    best.get_by_role("link", name="Try a fix").click()
    expect(page.locator(".finding")).to_contain_text("set_float32_matmul_precision")


def test_a_warning_shares_the_first_screen_with_the_best_fix(show):
    page = show(recordings.load("leak_through_kept_graph"), **LAPTOP)
    expect(page.locator(".finding h3").first).to_contain_text("Warning Memory growth")
    expect(page.locator(".finding.best dd").last).to_be_in_viewport()


def test_each_section_has_a_url_and_the_bar_follows_the_reader(show):
    page = show(recordings.load("vocab_not_multiple_of_8"))
    for name in ("Details", "Roofline", "Memory", "Timeline", "Metrics", "Time", "Findings"):
        section(page, name).click()
        expect(page.locator(":target h2").first).to_be_in_viewport()
        expect(section(page, name)).to_have_attribute("aria-current", "location")
        expect(section(page, name)).to_be_in_viewport()
    address = page.url.partition("#")[0]
    page.goto("/jobs")
    page.goto(f"{address}#metrics")
    figure(page, "timeline-chart")
    expect(section(page, "Metrics")).to_have_attribute("aria-current", "location")


def test_without_javascript_every_section_is_reached_and_no_empty_chart_is_left(show):
    page = show(recordings.load("tf32_off"), java_script_enabled=False)
    section(page, "Roofline").click()
    expect(page.locator("#operator-0")).to_be_in_viewport()
    expect(page.locator("#roofline-chart")).to_be_hidden()


def test_choosing_one_of_several_results_shows_its_answer_and_its_best_fix(show):
    page = show(*map(recordings.load, ("tf32_off", "accidental_float64")), **LAPTOP)
    expect(page.locator("#results th")).to_have_text(["Benchmark", "wall", "gpu", "busy", "efficiency"])
    page.locator("#results").get_by_role("link", name="accidental_float64").click()
    expect(page.locator(".finding.best")).to_contain_text("Promotion to float64")
    for part in ("#answer", ".finding.best"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    section(page, "All results").click()
    expect(page.locator("#results")).to_be_in_viewport()


def test_a_comparison_comes_first_under_a_line_with_the_warning_and_the_best_fix(show, monkeypatch):
    result, timeline = recordings.build(recordings.load("leak_through_kept_graph"))
    result.comparison = Comparison(verdict="unsure", error="The baseline failed.")
    monkeypatch.setattr(recordings, "build", lambda recording: (result, timeline))
    page = show(recordings.load("leak_through_kept_graph"), **LAPTOP)
    section(page, "Comparison").click()
    expect(page.locator(".pointers")).to_be_in_viewport()
    expect(page.locator(".pointers")).to_contain_text("Warning: Memory growth Best fix: Launch-bound, line 1")


def test_a_point_of_the_roofline_is_an_operator_and_leads_to_its_line(show):
    page, diagnosis = show(recordings.load("tf32_off")), recordings.result("tf32_off").diagnosis
    drawn = figure(page, "roofline-chart")
    assert drawn["layout"]["xaxis"]["type"] == drawn["layout"]["yaxis"]["type"] == "log"
    slope, float32, tf32, matmuls, others = drawn["data"]
    assert slope["y"] == pytest.approx([x * diagnosis.peaks.memory for x in slope["x"]])
    assert [float32["y"][0], tf32["y"][0]] == [diagnosis.peaks.flops[name] for name in ("float32", "tf32")]
    longest, _, relu = diagnosis.operators
    assert (matmuls["x"][0], matmuls["y"][0]) == (longest.flops / longest.bytes, longest.flops / longest.gpu)
    assert matmuls["marker"]["size"][0] > 3 * others["marker"]["size"][0]
    hovered = click_point(page, "roofline-chart", 2)
    assert relu.inputs in hovered and "Kernel: " in hovered and "% of the peak for memory" in hovered
    expect(page.locator("#lines tr:target")).to_contain_text("relu()")
    page.locator("#roofline").get_by_role("link", name="Go to line 2").click()
    expect(page.locator("#lines tr:target")).to_contain_text(re.compile(r"down\(h\).*GFLOP\s*\d+%", re.S))
    for table in ("#modules", "#kernels"):
        expect(page.locator(f"{table} td.peak").first).to_have_text(re.compile(r"\d+%"))


def test_what_the_roofline_cannot_draw_is_in_its_table_with_its_share_of_the_time(show):
    page = show(*map(recordings.load, ("kv_cache_by_cat", "graph_breaks_from_logging")))
    expect(page.locator("#coverage")).to_contain_text(re.compile(r"such as copies, take \d\d% of"))
    expect(page.get_by_label("Time by operator")).to_contain_text("aten::cat")
    page.goto(f"{page.url}?result=1")
    expect(page.locator("#coverage")).to_contain_text("100% of the GPU's time has no model")
    for row in ("#operator-0", "#line-1", "#kernels tbody tr"):
        expect(page.locator(row).first).to_contain_text("no model")
    assert page.locator("main").inner_text().count("Declare the benchmark's flops") == 1


def test_memory_is_shown_over_a_call_and_by_category_line_and_module(show):
    name = "anomaly_detection_left_on, fixed"
    page, use = show(recordings.load(name)), recordings.result(name).diagnosis.memory
    drawn = figure(page, "memory-chart")
    *layers, total = drawn["data"]
    stacked = [sum(step) for step in zip(*(layer["y"] for layer in layers), strict=True)]
    assert stacked == pytest.approx(total["y"], rel=1e-3)
    assert drawn["layout"]["annotations"][0]["y"] == max(total["y"]) == use.peak / 2**20
    page.locator("#memory-chart").hover()
    expect(page.locator("#memory-chart .hovertext")).to_contain_text("MiB on line 3")
    expect(page.get_by_label("Memory by category").locator("tbody th").first).to_have_text("Activations")
    expect(page.get_by_label("Memory by module")).to_contain_text("net.0")
    page.get_by_label("Memory by line").get_by_role("link").first.click()
    expect(page.locator("#lines tr:target")).to_contain_text("net(points)")


def test_running_out_of_memory_shows_what_was_held_and_why(show):
    page = show(recordings.load("outputs_pile_up"), **LAPTOP)
    expect(page.locator("#answer")).to_contain_text("When memory ran out, the code held")
    expect(page.locator(".finding h3")).to_contain_text("Memory growth")
    expect(page.locator(".finding dd").first).to_be_in_viewport()
    page.get_by_role("link", name="Show it by line").click()
    expect(page.get_by_label("Memory by line")).to_be_in_viewport()
    page.get_by_role("link", name="Try a fix").click()
    expect(page.get_by_label("Statements to time")).to_be_visible()
    expect(page.get_by_label("Compare with a baseline")).not_to_be_checked()


def test_a_result_of_an_older_version_has_no_empty_sections_or_columns(show, monkeypatch):
    result, timeline = recordings.build(recordings.load(recordings.TRAINING))
    older = result.diagnosis.model_dump(exclude={"operators", "peaks", "idle", "memory"})
    result.diagnosis, result.unmeasured = Diagnosis.model_validate(older), {}
    monkeypatch.setattr(recordings, "build", lambda recording: (result, timeline))
    page = show(recordings.load(recordings.TRAINING))
    expect(page.locator("#modules")).to_be_visible()
    assert not re.search("Roofline|Memory at|of peak|no model", page.locator("main").inner_text())


def test_a_real_model_fits_a_phone(show):
    page = show(recordings.load("GPT-2 training"), viewport={"width": 360, "height": 700})
    assert (
        "brief operators off the chart" in figure(page, "roofline-chart")["layout"]["xaxis"]["title"]["text"]
    )
    expect(page.locator(".headline")).to_contain_text("% of the card's peak in float32.")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for table in page.locator(":is(#lines, #kernels, #roofline, #memory) .scroll").all():
        assert table.evaluate("box => box.scrollWidth <= box.clientWidth"), table.get_attribute("aria-label")


def test_files_kernels_and_code_stay_text_in_the_charts_and_their_tables(show):
    text = json.dumps(recordings.load("tf32_off")).replace("<stmt>", MARKUP).replace("up(x)", MARKUP)
    page = show(json.loads(re.sub(r'"void at::native::[^"]*"', f'"{MARKUP}"', text)))
    assert "<a" in click_point(page, "roofline-chart", 2)
    expect(page.locator("#lines tr:target")).to_contain_text(MARKUP)
    page.locator("#memory-chart").hover()
    expect(page.locator("#memory-chart .hovertext")).to_contain_text(MARKUP)
    assert page.locator("main a[href^='https://example'], .chart svg a").count() == 0
