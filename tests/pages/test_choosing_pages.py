"""A ranking, and latency against throughput: from the form to the page and the saved file."""

from playwright.sync_api import expect

from tests.support.charts import figure
from tests.support.virtual_clock import VIRTUAL_CLOCK


def test_several_baselines_are_entered_ranked_saved_and_edited(open_page, embedded, browser, tmp_path):
    page = open_page("/submit")
    page.get_by_label("Compare with a baseline").check()
    typed = {
        "Name": "linear",
        "Set-up": VIRTUAL_CLOCK,
        "Statements to time": "sleep(n / 1000)\n1",
        "Parameters (optional)": "n = 1, 4, 16",
        "Baseline's statements": "sleep(0.004)\n1",
    }
    for label, text in typed.items():
        page.get_by_label(label, exact=True).fill(text)
    for _ in range(2):
        page.get_by_role("button", name="Add another baseline").click()
        page.wait_for_load_state()
    page.get_by_label("Baseline 1's name").fill("flat")
    page.get_by_label("Baseline 3's statements").fill("sleep(0.0005)\n2")
    page.get_by_label("Baseline 3's name").fill("<b>wrong</b>")
    page.get_by_role("button", name="Remove baseline 2").click()
    expect(page.get_by_label("Baseline 2's name")).to_have_value("<b>wrong</b>")
    expect(page.get_by_label("Baseline 2's model")).to_be_hidden()
    page.get_by_label("Baseline 2's name").press("Enter")

    expect(page.locator("#ranking .headline")).to_have_text(
        "By wall, linear is fastest in 1 of 3 combinations and tied for fastest in 1; flat is fastest in 1 "
        "and tied for fastest in 1. The outputs of <b>wrong</b> differ, so it is not ranked."
    )
    expect(page.locator("#ranking td.rank")).to_have_text(["1", "2", "≠", "1=", "1=", "≠", "1", "2", "≠"])
    lines = [one for one in figure(page, "ranking-chart")["data"] if one["yaxis"] == "y"]
    assert [one["name"] for one in lines] == ["linear", "flat", "&lt;b&gt;wrong&lt;/b&gt;", "outputs differ"]
    assert [round(y, 3) for y in lines[0]["y"]] == [1, 4, 16] and page.locator("main b").count() == 0

    job = embedded.job(page.url.rpartition("/")[2].partition("#")[0])
    (tmp_path / "job.html").write_bytes(embedded.http.get(f"/api/v1/jobs/{job['id']}/html").content)
    with browser.new_context(offline=True) as offline:
        (saved := offline.new_page()).goto((tmp_path / "job.html").as_uri())
        saved.locator("#ranking").get_by_role("link", name="n=16").click()
        expect(saved.locator("#answer .headline")).to_contain_text("16.0 ms")
        assert len(figure(saved, "ranking-chart")["data"]) == 8

    page.get_by_role("link", name="Edit and run again").click()
    page.get_by_role("button", name="Run benchmark").click()
    page.wait_for_url("**/jobs/*")
    again = embedded.wait(page.url.rpartition("/")[2])
    assert again["id"] != job["id"] and again["spec"] == job["spec"]


def test_a_sweep_shows_what_fits_and_takes_another_limit(open_page, embedded):
    job = embedded.run(
        {
            "setup": VIRTUAL_CLOCK + "if batch * width > 100:\n    torch.empty(2**50)",
            "stmt": "sleep((4 + batch * width) / 1000)",
            "params": {"batch": [1, 4, 16, 64], "width": [1, 2]},
            "items": "batch",
            "latency_limit": 0.025,
            "budget": 0.02,
        }
    )
    page = open_page(f"/jobs/{job['id']}")
    card = page.locator("#throughput")
    expect(card).to_contain_text("within 25.0 ms is 800 items/s, with batch=16, width=1")
    expect(card).to_contain_text("With width=2, the largest batch that fits is 16")
    expect(page.locator("#results")).to_contain_text("out of memory")
    drawn = {one["name"]: one for one in figure(page, "frontier-chart")["data"]}
    assert drawn["among the best"]["text"] == ["1", "4", "16", "64"]
    assert [round(drawn["best within the limit"][axis][0], 3) for axis in "xy"] == [20, 800]

    for typed, shown in (("soon", "should be a time above zero"), ("10 ms", "within 10.0 ms is 500 items/s")):
        page.get_by_label("Latency limit").fill(typed)
        page.get_by_role("button", name="Apply").click()
        expect(card).to_contain_text(shown)
    assert 'id="frontier-chart"' in embedded.http.get(f"/api/v1/jobs/{job['id']}/html").text
