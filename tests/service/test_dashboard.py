import re
from datetime import timedelta
from xml.etree import ElementTree

import httpx2
import pytest

from tests.support.histories import TODAY, noisy, points
from tests.support.service import run_cli


def daily(values, last_days_ago=0, **fields):
    return [
        point | {"time": (TODAY - timedelta(days=last_days_ago + len(values) - 1 - number)).isoformat()}
        for number, point in enumerate(points(values, **fields))
    ]


@pytest.fixture(scope="module")
def board(server):
    server.add_points(
        "board", daily(noisy((1, 40), (1.5, 20)), benchmark="Étape", params={"n": 1024}), submitter="ci"
    )
    server.add_points("board", daily(noisy((2, 60), noise=0.05), benchmark="Étape", params={"n": 256}))
    server.add_points("board", daily(noisy((3, 55), (2, 5)), benchmark="100%", device="A100"))
    server.add_points("board", daily(noisy((4, 20)), last_days_ago=40, benchmark="gone"))
    server.add_points("board", daily([5], last_days_ago=40, benchmark="once"))
    server.add_points("board", daily([6], benchmark="topic", branch="topic"))
    return lambda **query: server.items("board", "trends", **query)


def names(rows):
    return [row["benchmark"] + "".join(map(str, row["params"].values())) for row in rows]


def test_the_list_is_searched_filtered_and_sorted(board):
    assert names(board()) == ["100%", "gone", "once", "Étape256", "Étape1024"]
    assert names(board(q="éTAPE 1024")) == ["Étape1024"] and names(board(q="%")) == ["100%"]
    assert names(board(submitter="ci")) == ["Étape1024"] and names(board(device="A100")) == ["100%"]
    assert names(board(branch="topic")) == ["topic"] and len(board(branch="*")) == 6
    assert names(board(sort="change", descending=True))[:3] == ["Étape1024", "Étape256", "100%"]


def test_change_is_over_the_period_and_noise_is_not_a_clear_one(board):
    month, week = (dict(zip(names(rows), rows, strict=True)) for rows in (board(), board(period="7d")))
    assert month["Étape1024"]["ratio"] == pytest.approx(1.5, rel=0.03) and month["gone"]["ratio"] is None
    assert [name for name, row in month.items() if row["clear"]] == ["100%", "Étape1024"]
    assert [name for name, row in week.items() if row["clear"]] == ["100%"]


def test_only_a_series_that_used_to_report_has_stopped(board):
    assert names(board(health="stopped")) == ["gone"]


def test_one_wide_commit_is_counted_whole_and_hides_no_other(server):
    wide = [
        point
        for number in range(45)
        for point in points([1] * 8 + [2] * 3, benchmark=f"b{number}", time=None)
    ]
    server.add_points("wide", points([1] * 8 + [2] * 3, first=100) + wide)
    assert all(row["clear"] for row in server.items("wide", "trends"))
    page = server.http.get("/projects/wide").text
    assert "2 open regressions" in page and "45 benchmarks got slower" in page and "step got slower" in page


def test_a_project_that_starts_on_master_has_it_as_its_main_branch(server):
    server.add_points("old-style", points([1], branch="master"))
    assert server.api("GET", "projects/old-style")["main_branch"] == "master"


def test_a_page_exports_what_it_shows(server, board):
    page = server.http.get("/projects/board", params={"q": "tape", "sort": "value"})
    address = re.search(r'href="([^"]*export=json)"', page.text)[1].replace("&amp;", "&")
    assert server.http.get(address).json()["items"] == board(q="tape", sort="value")


def test_a_badge_is_public_only_once_its_project_opts_in(server):
    server.add_points("badged", points([0.0123], benchmark="<b>&"))
    address = f"{server.url}/badges/{server.items('badged', 'trends')[0]['series']}.svg"
    closed, missing = httpx2.get(address), httpx2.get(f"{server.url}/badges/none.svg")
    assert (closed.status_code, closed.text) == (404, missing.text)
    server.api("PATCH", "projects/badged", json={"badges": True})
    assert ElementTree.fromstring(httpx2.get(address).text).get("aria-label") == "<b>& wall: 12.3 ms"


def test_only_an_admin_sets_addresses(server, board):
    made = run_cli(
        "token", "--name", "ci", "--no-admin", cwd=server.folder, SYNCPOINT_DATABASE_URL=server.database_url
    )
    other = {"Authorization": f"Bearer {made.stdout.strip()}"}
    for method, path in (
        ("POST", "/api/v1/projects/board/webhooks"),
        ("GET", "/api/v1/projects/board/webhooks"),
        ("PATCH", "/api/v1/projects/board"),
        ("POST", "/projects/board/settings"),
        ("POST", "/projects/board/settings/webhooks"),
    ):
        assert server.http.request(method, path, headers=other).status_code == 403
    assert "Only an admin can see" in server.http.get("/projects/board/settings", headers=other).text
    note = server.api(
        "POST", "projects/board/notes", 201, json={"text": "New rack", "commit": "c3"}, headers=other
    )
    assert note["author"] == "ci" and server.items("board", "notes", benchmark="gone") == [note]
    refused = server.api("PATCH", "projects/board", 422, json={"repository": "javascript:alert(1)"})
    assert refused["fields"][0]["field"] == "repository"
