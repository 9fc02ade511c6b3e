from playwright.sync_api import expect


def test_the_workers_page_follows_the_queue(open_page, embedded):
    page = open_page("/workers")
    expect(page.locator("#workers")).to_contain_text(":cpu")
    job_id = embedded.submit({"stmt": "pass"}, device="<i>B200</i>")
    row = page.get_by_role("row").filter(has_text="<i>B200</i>")
    expect(row).to_contain_text("No live worker")
    row.get_by_role("link").click()
    expect(page.get_by_role("status")).to_contain_text("No live worker can take this job")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".callout")).to_contain_text("cancelled by admin")
    assert embedded.job(job_id)["status"] == "cancelled"
