"""How a job that was measured elsewhere shows on the pages."""

from playwright.sync_api import expect

from syncpoint.contract.upload import Upload
from tests.support import local_jobs, recordings
from tests.support.charts import figure


def test_it_is_marked_on_its_page_in_the_list_in_its_history_and_on_the_dashboard(open_page, recorded_server):
    job, timelines = local_jobs.recorded(recordings.load("item"))
    body = Upload(job=job, timelines=timelines).model_dump_json()
    recorded_server.api("POST", "projects/laptop/jobs", 201, content=body)
    page = open_page("/jobs?project=laptop", service=recorded_server)
    expect(page.locator("#jobs tbody tr")).to_contain_text("Measured elsewhere")
    page.get_by_role("link", name="item").click()
    expect(page.locator("h1")).to_contain_text("Measured elsewhere")
    assert figure(page, "timeline-chart")["data"]
    page.get_by_role("link", name="History", exact=True).click()
    expect(page.locator("h1")).to_contain_text("measured=elsewhere")
    page.goto("/projects/laptop")
    expect(page.locator("main")).to_contain_text("measured=elsewhere")
