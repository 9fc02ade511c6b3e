import re

from playwright.sync_api import expect

from syncpoint.web.examples import EXAMPLES


def test_a_stranger_logs_in_and_reaches_the_page_that_they_asked_for(open_page, embedded):
    page = open_page("/jobs?status=failed", logged_in=False)
    page.get_by_label("Or a token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not know")
    page.get_by_label("Or a token").fill(embedded.token)
    page.keyboard.press("Enter")
    expect(page).to_have_url("/jobs?status=failed")


def test_an_example_runs_in_one_click(open_page):
    page = open_page("/submit")
    page.get_by_role("button", name="Run: A tiny kernel").click()
    expect(page.locator(".headline")).to_have_text(
        re.compile(r"A call takes [\d.]+ .s \(wall, ±[\d.]+%\) on the CPU\.")
    )
    expect(page.locator(".timings tbody tr")).to_have_count(3)
    expect(page.locator("#histogram .bars .point").first).to_be_attached()


def test_every_example_succeeds(embedded):
    smallest = [
        example.benchmark.model_dump()
        | {
            "budget": 0.01,
            "compare_budget": 0.01,
            "params": {name: values[:1] for name, values in example.benchmark.params.items()},
        }
        for example in EXAMPLES.values()
    ]
    assert embedded.run(*smallest)["error"] is None


def test_errors_stand_beside_their_fields_and_the_input_is_kept(open_page):
    page = open_page("/submit")
    typed = {
        "Set-up": "\n\tx = '</textarea>'",
        "Statements to time": "x\nx = = 1",
        "Parameters (optional)": "n 5",
    }
    for label, text in typed.items():
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_role("button", name="Run benchmark").click()
    expect(page.get_by_label("Name", exact=True)).to_be_focused()
    expect(page.get_by_label("Statements to time")).to_have_accessible_description(
        re.compile("error on line 2")
    )
    expect(page.get_by_label("Parameters (optional)")).to_have_attribute("aria-invalid", "true")
    assert {label: page.get_by_label(label, exact=True).input_value() for label in typed} == typed


def test_the_model_fields_replace_the_code_and_keep_their_choices(open_page):
    page = open_page("/submit")
    page.get_by_label("A model by name").check()
    expect(page.get_by_label("Statements to time")).to_be_hidden()
    page.get_by_label("Model", exact=True).fill("resnet50")
    page.get_by_label("bfloat16").check()
    page.get_by_role("button", name="Run benchmark").click()
    expect(page.locator("#model-help .error")).to_contain_text("library:name")
    expect(page.get_by_label("bfloat16")).to_be_checked()


def test_a_job_is_submitted_by_keyboard_watched_cancelled_and_edited(open_page):
    page = open_page("/submit")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    setup = "import time\nfor step in range(600): print('<b>step', step); time.sleep(0.3)"
    for text in ("by-keyboard", "keys", "", "", "", setup, "pass"):
        page.keyboard.press("Tab")
        page.keyboard.insert_text(text)
    page.keyboard.press("Control+Enter")

    expect(page.get_by_role("status")).to_contain_text("by-keyboard: running the set-up")
    expect(page.locator("#output")).to_contain_text("<b>step 4")
    page.get_by_role("button", name="Cancel").press("Enter")
    expect(page.get_by_text("This job was cancelled")).to_be_visible()

    page.get_by_role("link", name="Edit and run again").press("Enter")
    expect(page.get_by_label("Set-up", exact=True)).to_have_value(setup)
    expect(page.get_by_label("Project")).to_have_value("keys")


def test_the_job_list_follows_a_job_without_a_reload(open_page, embedded):
    job_id = embedded.submit({"name": "watched", "stmt": "while True: pass"}, project="watching")
    page = open_page("/jobs?project=watching")
    expect(page.locator("tbody .status")).to_contain_text("Running")
    embedded.http.post(f"/api/v1/jobs/{job_id}/cancel")
    expect(page.locator("tbody .status")).to_contain_text("Cancelled")
