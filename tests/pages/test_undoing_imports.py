"""Replaces, undoes and restores an import, and changes a direction, in a browser."""

from playwright.sync_api import expect

FILE = "name,commit,date,score\nbert,c1,2026-03-20,15\nbert,c2,2026-03-21,16\n"


def test_a_corrected_file_replaces_its_import_which_is_then_undone_and_restored(open_page, sqlite_server):
    def values():
        return [(item["value"], item["direction"]) for item in sqlite_server.items("fixed", "history")]

    sqlite_server.api("POST", "projects/fixed/imports?unit=s", content=FILE)
    page = open_page("/import?project=fixed", service=sqlite_server)
    page.set_input_files("#file", {"name": "runs.csv", "mimeType": "text/csv", "buffer": FILE.encode()})
    page.get_by_text("What the file leaves open").click()
    page.fill("#unit", "ms")
    page.get_by_role("button", name="Import").click()
    expect(page.locator(".offer")).to_contain_text("has another unit (score in s)")
    page.get_by_label("Replace them").check()
    page.locator(".offer").get_by_role("button", name="Import").click()
    page.get_by_role("link", name="Undo…").click()
    assert values() == [(0.015, "lower"), (0.016, "lower")]
    expect(page.locator("main")).to_contain_text("This removes what it added: 2 figures in 1 series.")
    page.get_by_role("button", name="Undo the import").click()
    expect(page.locator("main")).to_contain_text("It can be restored until")
    assert values() == []
    page.get_by_role("button", name="Restore it").click()
    page.get_by_role("link", name="All imports").click()
    expect(page.locator(".imports")).to_contain_text("Replaced")

    page.goto(f"/series/{sqlite_server.items('fixed', 'history')[0]['series']}")
    page.get_by_text("Change which way is better").click()
    page.get_by_role("button", name="Higher is better").click()
    expect(page.get_by_text("Higher is better.")).to_be_visible()
    assert values() == [(0.015, "higher"), (0.016, "higher")]
