"""Tuning on a worker, as its page shows it."""

from playwright.sync_api import expect

from tests.support import recordings
from tests.support.tuning import FORWARD, STUCK_AFTER_A_GAIN


def test_the_form_tunes_and_the_page_has_the_code_and_nothing_joins_the_history(open_page, embedded):
    page = open_page("/submit")
    page.get_by_label("Name", exact=True).fill("tuned")
    page.get_by_label("Project").fill("tuning")
    page.get_by_label("Set-up", exact=True).fill(FORWARD["setup"])
    page.get_by_label("Statements to time").fill(FORWARD["stmt"] + "  # <b>")
    page.get_by_label("Make it faster").check()
    page.get_by_text("Limits for tuning").click()
    page.get_by_label("Changes to leave out").fill("compile, channels_last")
    page.get_by_role("button", name="Run benchmark").click()

    expect(page.locator("#tuning")).to_contain_text(
        "The best is 1.67× faster at the same precision, or 3.3× faster in bfloat16."
    )
    lower = page.locator("#lowers-precision")
    expect(lower.get_by_role("group", name="Statements")).to_contain_text("y = model(x)  # <b>")
    expect(lower.get_by_role("row", name="bfloat16 autocast")).to_contain_text("2.0× slower")
    expect(lower).to_contain_text("A few calls prove nothing")
    assert embedded.items("tuning", "trends") == []


def test_each_trial_shows_as_it_ends_and_a_cancelled_run_keeps_its_best(open_page, embedded):
    page = open_page(f"/jobs/{embedded.submit({'name': 'stuck'} | STUCK_AFTER_A_GAIN)}")
    expect(page.locator("#trials").get_by_role("row", name="channels_last and inference")).to_contain_text(
        "Accepted"
    )
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("This job was cancelled")).to_be_visible()
    expect(page.locator("#tuning")).to_contain_text("The best so far is 1.67× faster")
    expect(page.locator("#keeps-precision")).to_contain_text("(not confirmed)")


def test_a_gpu_result_has_a_button_that_tunes_it_on_that_gpu_model(show, recorded_server):
    page = show(recordings.load("tf32_off"))
    parent = page.url.rpartition("/")[2]
    page.get_by_role("button", name="Make it faster").click()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    job = recorded_server.job(page.url.rpartition("/")[2])
    assert (job["kind"], job["parent"], job["spec"]["benchmarks"][0]["tune"]) == ("tuning", parent, True)
    assert job["spec"]["device"].startswith("exactly NVIDIA H100")
