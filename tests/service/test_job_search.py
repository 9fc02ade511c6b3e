"""Finding jobs, and cancelling many at once."""

from datetime import UTC, datetime, timedelta

import pytest
from alembic import command
from sqlalchemy import MetaData

from syncpoint.contract.job import SuiteCase
from syncpoint.contract.job_search import JobQuery
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import attempts, reading, search, submission
from syncpoint.store.database import Database
from syncpoint.store.schema import alembic_config, migrate
from tests.support import accounts, forms, recordings, stored_jobs

HASH = "0add" + "5c1e" * 9


def spec(name, project="p", **fields):
    return JobSpec(project=project, benchmarks=[{"name": name, "stmt": "pass"}], **fields)


def names(database, **asked):
    return [job.benchmarks[0] for job in search.page(database, JobQuery(**asked), 50).items]


def test_each_filter_finds_its_jobs_and_takes_text_as_text(database):
    submission.submit(database, spec("Größe 50%", commit=HASH, branch="dev", pull_request=7), caller="ci")
    submission.submit(database, spec("a_b", commit="v1.2-RC", submitter="ann", device="A10"), caller="ci")
    stored_jobs.start(database, spec("axb add", "other", commit=HASH[:7]), "NVIDIA A100-SXM4", "ann")
    today = datetime.now(UTC)
    for asked, expected in [
        ({"q": "GRÖSSE"}, ["Größe 50%"]),
        ({"q": "%"}, ["Größe 50%"]),
        ({"q": "a_b"}, ["a_b"]),
        ({"q": "\\"}, []),
        ({"q": "add"}, ["axb add"]),
        ({"q": "rc"}, ["a_b"]),
        ({"q": HASH}, ["axb add", "Größe 50%"]),
        ({"q": "0add axb"}, ["axb add"]),
        ({"commit": "0ADD", "project": "p"}, ["Größe 50%"]),
        ({"branch": "dev"}, ["Größe 50%"]),
        ({"pull_request": 7}, ["Größe 50%"]),
        ({"submitter": "ann"}, ["axb add", "a_b"]),
        ({"submitter": "CI", "branch": "dev"}, ["Größe 50%"]),
        ({"submitter": "ci", "q": " "}, ["a_b", "Größe 50%"]),
        ({"device": "a100"}, ["axb add"]),
        ({"device": "A10", "status": "queued"}, ["a_b"]),
        ({"until": f"{today:%Y-%m-%d}", "project": "other"}, ["axb add"]),
        ({"until": f"{today - timedelta(days=2):%Y-%m-%d}"}, []),
        ({"since": f"{today + timedelta(days=2):%Y-%m-%d}"}, []),
    ]:
        assert names(database, **asked) == expected, asked


def test_a_search_follows_what_the_worker_found_and_where_the_job_ran(database):
    claim = stored_jobs.start(database, spec("paths"), "NVIDIA H200")
    found = [SuiteCase(name=name, file="f.py", params={}, settings={}) for name in ("first", "second")]
    attempts.add_discovery(database, claim, {"found": found, "new": [], "removed": []})
    assert names(database, q="second", device="h200") == ["first"]
    attempts.hand_back(database, claim, "")
    assert names(database, device="h200") == []


def test_pages_lead_to_the_end_and_back(database):
    for number in range(5):
        submission.submit(database, spec(f"job {number}"))

    def read(**cursor):
        page = search.page(database, JobQuery(q="job", **cursor), 2)
        return page, "".join(job.benchmarks[0][-1] for job in page.items)

    first, middle = read(), read(cursor=read()[0].next)
    last = read(cursor=middle[0].next)
    assert [first[1], middle[1], last[1], first[0].previous, last[0].next] == ["43", "21", "0", None, None]
    assert [read(before=last[0].previous), read(before=middle[0].previous)] == [middle, first]


def test_jobs_from_before_there_was_a_search_are_found(database_url):
    database, time = Database(database_url), datetime(2026, 1, 1, 23, 30, tzinfo=UTC)
    with database.engine.begin() as connection:
        command.upgrade(alembic_config(connection), "0006")
        (old := MetaData()).reflect(connection)
        connection.execute(old.tables["projects"].insert().values(id=1, name="p", main_branch="main"))
        fields = dict.fromkeys(("attempt", "workers_lost", "done", "total"), 0)
        fields |= dict.fromkeys(("commit_time", "created_at", "touched_at"), time)
        fields |= {"spec": {"pull_request": 3}, "benchmarks": ["Old"], "cancel_requested": False, "id": "a"}
        fields |= {"project_id": 1, "branch": "b", "status": "failed", "activity": "", "output": ""}
        connection.execute(old.tables["jobs"].insert().values(**fields, device="A100-PCIE", commit="ABC"))
    migrate(database)
    asked = {
        "q": "old abc",
        "device": "a100",
        "pull_request": 3,
        "since": "2026-01-01",
        "until": "2026-01-01",
    }
    assert names(database, **asked) == ["Old"]


def test_the_list_has_parameters_and_the_time_and_names_a_bad_filter(sqlite_server):
    result, database = recordings.result("item"), Database(sqlite_server.database_url)
    stored_jobs.finished(database, stored_jobs.grid("listed", 2, pull_request=4, commit="c"), [result])
    [job] = sqlite_server.api("GET", "jobs?project=listed&q=grid&submitter=")["items"]
    assert (job["params"], job["pull_request"], job["timing"]["params"]) == ({"n": [1, 2]}, 4, {"n": 1})
    assert job["timing"]["figure"]["median"] == result.metrics["wall"].median
    assert sqlite_server.api("GET", "jobs?project=listed&q=other&export=json")["items"] == []
    for query, field in [("since=soon", "since"), ("q=a%0Ab", "q"), ("cursor=1&before=1", "before")]:
        assert sqlite_server.api("GET", f"jobs?{query}", 422)["fields"][0]["field"] == field
        assert sqlite_server.http.get(f"/jobs?{query}").status_code == 422


def test_a_pull_requests_page_answers_for_each_device_of_its_latest_commit(sqlite_server):
    database, result = Database(sqlite_server.database_url), recordings.result("item")
    old, new = (stored_jobs.grid("pulls", 1, pull_request=9, commit=commit) for commit in ("older", "newer"))
    stored_jobs.finished(database, old, [result])
    attempts.finish(database, stored_jobs.start(database, new, "NVIDIA A10"), "failed", "It broke", "")
    stored_jobs.finished(database, new, [result])
    answer, _, runs = sqlite_server.http.get("/projects/pulls/pulls/9").text.partition('id="jobs"')
    assert "Could not measure" in answer and "Passed: 1 measured" in answer
    assert "older" not in answer and "older" in runs
    assert "No job of pulls" in sqlite_server.http.get("/projects/pulls/pulls/10").text


def test_a_pull_requests_failure_is_replaced_only_by_a_run_of_the_same_thing(sqlite_server):
    database, result = Database(sqlite_server.database_url), recordings.result("item")
    gate = stored_jobs.grid("same-thing", 1, pull_request=9, commit="c")
    attempts.finish(database, stored_jobs.start(database, gate, result.device), "failed", "It broke", "")

    def answer_after(**changes):
        later = gate.document() | {"benchmarks": [gate.document()["benchmarks"][0] | changes]}
        stored_jobs.finished(database, JobSpec.model_validate(later), [result])
        return sqlite_server.http.get("/projects/same-thing/pulls/9").text.partition('id="jobs"')[0]

    assert "Could not measure" in answer_after(params={"n": 2})
    assert "Could not measure" in answer_after(tune=True)
    assert "Could not measure" not in answer_after()


def test_a_list_shortens_long_parameters(database):
    benchmark = {"name": "b", "stmt": "pass", "params": {"n": 1, "text": "x" * 60_000}}
    stored_jobs.finished(database, JobSpec(project="p", benchmarks=[benchmark]), [recordings.result("item")])
    [job] = search.page(database, JobQuery(), 1).items
    assert job.timing.params == {"n": 1, "text": "x" * 200 + "…"} and len(job.model_dump_json()) < 2_000


@pytest.fixture
def flood(server, request):
    """Two projects of this test's own. Returns them, and a function that gives each job's state."""
    database, here, there = Database(server.database_url), *(f"{request.node.name} {n}" for n in (1, 2))
    ids = [
        submission.submit(database, spec("b", project, submitter=submitter), caller=caller)
        for project, submitter, caller in [
            (here, "x", "ci"),
            (here, "y", "x"),
            (here, "y", "ci"),
            (there, "x", "ci"),
        ]
    ]
    claim = stored_jobs.start(database, spec("b", here), "cpu", "x")

    def states():
        jobs = [reading.summary(database, job_id) for job_id in (*ids, claim.job_id)]
        return [job.progress.message if job.status == "running" else job.status for job in jobs]

    yield here, there, states
    attempts.finish(database, claim, "cancelled", None, "")
    for job_id in ids:
        submission.cancel(database, job_id)


def test_a_projects_token_cancels_a_submitters_jobs_in_its_project_only(server, flood):
    here, there, states = flood
    script = accounts.with_token(server, server.http, project=here, role="submitter")
    for body, status in [({}, 422), ({"project": there}, 403), ({"submiter": "x", "project": here}, 422)]:
        assert script.post("/api/v1/jobs/cancel", json=body).status_code == status
    assert script.post("/api/v1/jobs/cancel", json={"submitter": "x"}).json() == {"cancelled": 3}
    assert states() == ["cancelled", "cancelled", "queued", "queued", "Cancelling"]
    assert script.post("/api/v1/jobs/cancel?submitter=x").json() == {"cancelled": 0}
    [action] = server.items(here, "actions")
    assert (action["kind"], action["author"], action["detail"]) == ("cancelled_jobs", "admin", "3 jobs of x")


def test_the_page_says_how_many_it_would_cancel_and_waits_for_the_answer(server, flood):
    here, _, states = flood
    page = server.http.get("/queue/cancel", params={"project": here}).text
    assert "Cancel 4 unfinished jobs in" in page and "cancelled" not in states()
    form = forms.posting_forms(page)[-1]
    assert "Cancelled 4 jobs" in server.http.post(form.action, data=form.hidden, follow_redirects=True).text
    assert states() == ["cancelled", "cancelled", "cancelled", "queued", "Cancelling"]
