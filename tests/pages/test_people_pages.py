from playwright.sync_api import expect

from syncpoint.jobs import workers
from syncpoint.store.database import Database
from tests.support import accounts, recordings


def test_a_job_is_shared_from_its_page_and_read_with_no_account(show, open_page, recorded_server):
    page = show(
        recordings.load("item"), recordings.load("item") | {"benchmark": {"name": "two", "stmt": "x"}}
    )
    recorded_server.api("PATCH", "projects/recorded", json={"share_links": True})
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("link", name="Share…").click()
    page.get_by_role("button", name="Make the link").click()

    reader = open_page(page.locator("#new-link").inner_text(), logged_in=False, service=recorded_server)
    requests = []
    reader.on("request", lambda sent: requests.append(sent))
    reader.locator("#results").get_by_role("link", name="two").click()
    expect(reader.locator(".js-plotly-plot").first).to_be_visible()
    assert reader.url.endswith("?result=1") and not any(one.headers.get("referer") for one in requests)

    page.get_by_role("button", name="Revoke").click()
    expect(page.locator("#links")).to_contain_text("Revoked")
    reader.reload()
    expect(reader.get_by_role("heading")).to_have_text("This link does not work")


def test_an_admin_disables_a_user_takes_over_their_schedule_and_pauses_a_worker(open_page, recorded_server):
    server, name = recorded_server, accounts.add_user(recorded_server, "submitter")
    new = {"job": server.submit({"stmt": "pass"}, project="leaving"), "start": "2999-01-01"}
    accounts.logged_in(server, name).post("/api/v1/projects/leaving/schedules", json=new)
    page = open_page("/users", service=server)
    page.on("dialog", lambda dialog: "That stops 1 schedule" in dialog.message and dialog.accept())
    page.get_by_role("button", name=f"Disable {name}").click()
    expect(page.locator("#owned")).to_contain_text("Stopped")
    page.get_by_label("nightly").check()
    page.get_by_role("button", name="Hand over").click()
    expect(page.locator("#owned")).to_contain_text("Nothing")

    database = Database(f"sqlite:///{server.folder}/.syncpoint/syncpoint.db")
    workers.seen(database, workers.WorkerInfo("gpu-box:gpu0", "H100"))
    page.goto("/workers")
    page.get_by_role("button", name="Pause gpu-box:gpu0").click()
    expect(page.locator("#standing")).to_contain_text("1 worker paused, holding up 1 job")
    page.get_by_role("link", name="Who did what").click()
    for words in ("paused a worker", f"{name} to admin: 1 schedule", "disabled a user"):
        expect(page.locator("#actions")).to_contain_text(words)
