"""A form that arrives twice, or after its login has ended. test_form_walk.py tries every form."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from syncpoint.server.forms import MAX_FIELDS
from syncpoint.store import form_posts
from syncpoint.store.database import Database
from syncpoint.store.tables import FormPostRow, now
from tests.support import accounts, forms
from tests.support.service import Service

# No worker has this device, and the tests cancel what they queue.
JOB = {"name": "once", "stmt": "pass", "device": "no such device"}
BROWSER = {"Accept": "text/html,*/*"}


@pytest.fixture
def jobs(server, request):
    """The fields of a job for this test's own project, and a function that counts the project's jobs."""
    project = re.sub(r"\W", "", request.node.name)[-40:]

    def listed():
        return server.http.get("/api/v1/jobs", params={"project": project}).json().get("items", [])

    yield JOB | {"project": project}, lambda: len(listed())
    for job in listed():
        server.http.post(f"/api/v1/jobs/{job['id']}/cancel")


def shown_token(response):
    return re.search(r'id="new-token">([^<]+)', response.text)[1]


def test_posts_at_once_to_two_servers_make_one_job(server, jobs, tmp_path):
    fields, count = jobs
    settings = {"SYNCPOINT_DATABASE_URL": server.database_url, "SYNCPOINT_TOKEN": server.token}
    with Service(tmp_path, "server", **settings) as other, ThreadPoolExecutor(8) as threads:
        data = fields | forms.new_key(server.http)
        answers = list(threads.map(lambda one: one.http.post("/submit", data=data), [server, other] * 4))
    assert {answer.status_code for answer in answers} == {303}
    assert len({answer.headers["location"] for answer in answers}) == count() == 1


def test_a_new_page_an_edit_and_a_script_each_make_a_new_job(server, jobs):
    fields, count = jobs
    key = forms.new_key(server.http)
    posts = [fields | key, fields | forms.new_key(server.http), fields | key | {"stmt": "1"}, fields, fields]
    assert [server.http.post("/submit", data=data).status_code for data in posts] == [303] * 5
    assert count() == 5


def test_a_refused_post_is_tried_again(server, jobs):
    fields, count = jobs
    client = accounts.logged_in(server, accounts.add_user(server, "submitter"))
    data = fields | forms.new_key(client)
    assert "only an admin can create" in client.post("/submit", data=data).text
    assert server.http.post("/submit", data=fields).status_code == 303
    assert client.post("/submit", data=data).status_code == 303 and count() == 2


def test_a_token_is_shown_again_only_to_its_maker_and_not_for_long(server):
    maker, other = (accounts.logged_in(server, accounts.add_user(server, "viewer")) for _ in range(2))
    data = forms.new_key(maker) | {"name": "once"}
    first, second = (maker.post("/account/tokens", data=data) for _ in range(2))
    token = shown_token(first)
    assert shown_token(second) == token != shown_token(other.post("/account/tokens", data=data))
    assert forms.posting_forms(first.text)[-1].hidden != forms.posting_forms(second.text)[-1].hidden
    assert token not in accounts.visitor(server).post("/account/tokens", data=data).text
    assert maker.post("/account/tokens", data=data, headers={"Origin": "https://a.test"}).status_code == 403

    database = Database(server.database_url)
    with database.transaction() as session:
        stored = str(session.execute(select(FormPostRow.__table__)).all())
        assert not any(secret in stored for secret in (token, *data.values(), "new-token"))
        session.execute(update(FormPostRow).values(answered_at=now() - form_posts.ANSWERS_KEPT))
    form_posts.forget_old(database)
    late = maker.post("/account/tokens", data=data)
    assert late.status_code == 409 and "already sent and carried out" in late.text and token not in late.text
    assert len(maker.get("/api/v1/tokens").json()["items"]) == 1

    with database.transaction() as session:
        session.execute(update(FormPostRow).values(created_at=now() - form_posts.POSTS_KEPT - timedelta(1)))
    form_posts.forget_old(database)
    with database.reading() as session:
        assert session.scalars(select(FormPostRow)).all() == []


def test_the_second_click_on_an_invitation_logs_in_too(sqlite_server):
    user = sqlite_server.api("POST", "users", 201, json={"name": "clicks-twice"})
    address = "/invitation/" + user["invitation"]["url"].rpartition("/")[2]
    # A browser drops the first click's answer, and its cookie with it.
    first, second = accounts.visitor(sqlite_server), accounts.visitor(sqlite_server)
    data = forms.new_key(first, address) | dict.fromkeys(("password", "again"), accounts.PASSWORD)
    assert [client.post(address, data=data).status_code for client in (first, second)] == [303, 303]
    assert second.get("/api/v1/me").json()["name"] == "clicks-twice"
    guess = data | dict.fromkeys(("password", "again"), "some other password")
    assert accounts.visitor(sqlite_server).post(address, data=guess).status_code == 404


def test_logging_in_and_out_can_be_repeated(sqlite_server):
    client = accounts.visitor(sqlite_server, **BROWSER)
    for _ in range(2):
        client.post("/login", data={"token": sqlite_server.token})
        assert client.get("/account").status_code == 200
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        assert [client.post("/logout", headers=headers).status_code for _ in range(2)] == [303, 303]


def test_without_a_login_a_script_is_redirected_and_another_site_is_refused(sqlite_server):
    client = accounts.visitor(sqlite_server)
    assert client.post("/submit", data=JOB).headers["location"] == "/login?next=%2F"
    elsewhere = client.post("/submit", data=JOB, headers=BROWSER | {"Origin": "https://a.test"})
    assert elsewhere.status_code == 403 and forms.posting_forms(elsewhere.text) == []


@pytest.mark.parametrize(
    "content",
    [
        {"data": {"stmt": "x" * 2_000_000}},
        {"data": {"dtype": ["a"] * (MAX_FIELDS + 1)}},
        {"files": {"file": ("a.csv", b"a,b")}},
    ],
    ids=["too large", "too many fields", "a file"],
)
def test_a_form_that_cannot_be_kept_says_so_and_leads_back_to_its_page(sqlite_server, content):
    client = accounts.visitor(sqlite_server, Referer=f"{sqlite_server.url}/submit?project=a", **BROWSER)
    page = client.post("/submit", **content).text
    assert "the form was not sent" in page
    assert [form.hidden["next"] for form in forms.posting_forms(page)] == ["/submit?project=a"] * 2
