"""POST /api/v1/projects/{project}/jobs, which stores a job that was measured elsewhere."""

import csv
import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from sqlalchemy import select

from syncpoint.contract.benchmark import Case, SuiteBenchmark
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.upload import Upload
from syncpoint.jobs import submission
from syncpoint.store import results
from syncpoint.store.database import Database
from syncpoint.store.tables import JobRow
from tests.support import accounts, local_jobs, recordings


@pytest.fixture
def project():
    return f"uploads-{secrets.token_hex(4)}"


def upload_of(*names, **fields):
    job, timelines = local_jobs.recorded(*map(recordings.load, names or ["item"]), **fields)
    return json.loads(Upload(job=job, timelines=timelines).model_dump_json())


def send(server, project, upload, expected=201):
    return server.api("POST", f"projects/{project}/jobs", expected, content=json.dumps(upload))


def test_it_is_read_back_as_it_was_sent_with_its_trace_and_is_marked(server, project):
    upload = upload_of("item", "pinned_upload", commit="abc1234", branch="dev")
    summary = send(server, project, upload)
    assert (summary["id"], summary["project"], summary["worker"]) == (upload["job"]["id"], project, None)
    stored = server.job(summary["id"], samples=True)
    assert stored["measured_elsewhere"] and stored["submitted_by"] == server.api("GET", "me")["name"]
    assert (stored["status"], stored["commit"], stored["branch"]) == ("succeeded", "abc1234", "dev")
    assert [one | {"series": None} for one in stored["results"]] == upload["job"]["results"]
    assert server.api("GET", f"jobs/{summary['id']}/results/1/trace")["traceEvents"]
    exported = server.http.get("/api/v1/jobs", params={"project": project, "export": "csv"})
    [row] = csv.DictReader(exported.content.decode("utf-8-sig").splitlines())
    assert row["measured_elsewhere"].lower() == "true"


def test_its_figures_never_join_the_workers_and_a_comparison_with_them_says_so(server):
    recording = recordings.load("item")
    recording["benchmark"]["name"] = name = secrets.token_hex(4)
    ours = server.job(recordings.store(server.database_url, recording))
    for _ in range(2):
        job, timelines = local_jobs.recorded(recording)
        theirs = send(server, "recorded", Upload(job=job, timelines=timelines).model_dump(mode="json"))
    history = server.items("recorded", "history", benchmark=name, metric="busy")
    assert [point["settings"] for point in history] == [{}, *[{"measured": "elsewhere"}] * 2]
    assert (
        ours["results"][0]["series"] == history[0]["series"] != history[1]["series"] == history[2]["series"]
    )
    assert not ours["measured_elsewhere"]
    compared = server.api("GET", "comparison", params={"baseline": ours["id"], "candidate": theirs["id"]})
    assert "The new code was measured elsewhere" in " ".join(compared["warnings"])


def test_sending_it_again_adds_nothing_even_at_the_same_time(server, project):
    body = json.dumps(upload_of(commit="abc1234"))
    with ThreadPoolExecutor(4) as pool:
        sent = [
            pool.submit(server.http.post, f"/api/v1/projects/{project}/jobs", content=body) for _ in "1234"
        ]
    assert sorted(one.result().status_code for one in sent) == [200, 200, 200, 201]
    assert len(server.api("GET", "jobs", params={"project": project})["items"]) == 1
    assert [point["runs"] for point in server.items(project, "history", metric="busy")] == [1]


def test_an_id_is_refused_for_a_different_job_and_replaced_in_another_project(server, project):
    first, other = upload_of(), upload_of()
    other["job"]["id"] = send(server, project, first)["id"]
    assert "a different job" in send(server, project, other, 409)["message"]
    copy = send(server, f"{project}-too", first)
    assert copy["id"] != first["job"]["id"] and send(server, f"{project}-too", first, 200)["id"] == copy["id"]
    assert server.job(first["job"]["id"])["project"] == project


def test_a_job_that_is_sent_late_is_placed_by_when_it_was_measured(server, project):
    new, old = upload_of(), upload_of()
    old["job"]["commit_time"] = datetime(2025, 3, 1, tzinfo=UTC).isoformat()
    ids = [send(server, project, one)["id"] for one in (new, old)]
    assert [point["job"] for point in server.items(project, "history", metric="busy")] == ids[::-1]


@pytest.mark.parametrize("samples", [[0, 0, 0], [0, 0, 1e-3]])
def test_a_timing_of_zero_still_has_a_page(server, project, samples):
    upload = upload_of()
    upload["job"]["results"][0]["metrics"]["wall"] |= {"median": 0, "low": 0, "p90": 0, "samples": samples}
    assert server.http.get(f"/jobs/{send(server, project, upload)['id']}").status_code == 200


def test_a_file_that_loads_elsewhere_is_still_failing_on_the_workers(server, project):
    database, file = Database(server.database_url), "bench_a.py"

    def store(name, error=None, measured_elsewhere=False):
        job_id = submission.submit(
            database, JobSpec(project=project, benchmarks=[{"name": "a", "stmt": "1"}])
        )
        submission.cancel(database, job_id)
        case = Case(SuiteBenchmark(name=name, file=file, function=name, line=1), {})
        with database.transaction() as session:
            job = session.scalars(select(JobRow).where(JobRow.id == job_id)).one()
            job.measured_elsewhere = measured_elsewhere
            results.add(
                session, job, 0, case, recordings.result("item").model_copy(update={"error": error}), {}
            )
        return [one["benchmark"] for one in server.items(project, "trends", health="failing")]

    store(file, "ImportError")
    assert store(file, "ImportError") == store("forward", measured_elsewhere=True) == [file]
    assert store("forward") == []


def test_an_untracked_job_adds_no_point(server, project):
    send(server, project, upload_of(track=False))
    assert server.items(project, "history") == []


def test_a_job_file_for_several_devices_can_be_edited_and_run_again(server, project):
    job = send(server, project, upload_of(devices=["H100", "A10"]))
    assert "devices" not in server.job(job["id"])["spec"]
    assert server.http.get("/submit", params={"job": job["id"]}).status_code == 200


def test_only_an_admin_makes_a_project_by_it_and_a_projects_token_keeps_to_its_own(server, project):
    submitter = accounts.logged_in(server, accounts.add_user(server, "submitter"))
    member = accounts.with_token(server, submitter)
    assert member.post(f"/api/v1/projects/{project}/jobs", json=upload_of()).status_code == 404
    send(server, project, upload_of())
    limited = accounts.with_token(server, submitter, project=project)
    assert limited.post("/api/v1/projects/sandbox/jobs", json=upload_of()).status_code in (403, 404)
    stored = limited.post(f"/api/v1/projects/{project}/jobs", json=upload_of(project="sandbox"))
    assert stored.json()["project"] == project


@pytest.mark.parametrize(
    "path, value, field, words",
    [
        ("job.status", "running", "job.status", "only a finished job"),
        ("job.id", 'a"b', "job.id", "hexadecimal"),
        ("job.output", "a\0b", "job", "NUL"),
        ("job.output", "\ud800", "job", "valid text"),
        ("job.created_at", "0001-01-01T00:00:00+14:00", "job.created_at", ""),
        ("job.spec.benchmarks", [], "job.spec.benchmarks", "is required"),
        ("job.results", [], "job.results", "has 0 results"),
        ("job.results.0.benchmark", "another", "job.results[0]", "is not the result of item"),
        ("job.results.0.device", "another", "job.results[0]", "from the device 'another'"),
        ("job.results.0.metrics", {}, "job.results[0]", "neither metrics nor an error"),
        ("job.results.0.metrics.busy.median", -1, "job.results[0]", "negative"),
        ("job.results.0.metrics.busy.median", float("nan"), "job", "finite numbers"),
        ("job.results.0.metrics.wall.p90", 0, "job.results[0]", "below every sample"),
        ("job.results.0.metrics.wall.high", 0, "job.results[0]", "between its low and its high"),
        ("job.results.0.metrics.wall.count", 10**400, "job.results[0]", "above 1e100"),
        ("job.results.0.diagnosis.kernels.0.count", 0, "job.results[0]", "count below 1"),
        ("job.results.0.environment.clocks", "fast", "job.results[0]", "environment.clocks"),
        ("job.results.0.environment.libraries", 3, "job.results[0]", "environment.libraries"),
        ("job.results.0.diagnosis", None, "timelines.0", "no diagnosed result"),
        ("timelines.0.names", [], "timelines.0", "that it lacks"),
    ],
)
def test_a_document_whose_parts_disagree_is_refused_whole(server, project, path, value, field, words):
    part = upload = upload_of()
    *parents, last = path.split(".")
    for name in parents:
        part = part[int(name) if isinstance(part, list) else name]
    part[last] = value
    [problem] = send(server, project, upload, 422)["fields"]
    assert problem["field"] == field and words in problem["message"]
    server.api("GET", f"projects/{project}", 404)


def test_a_metric_that_the_server_does_not_know_is_named(server, project):
    upload = upload_of()
    metrics = upload["job"]["results"][0]["metrics"]
    metrics["joules"] = metrics["busy"]
    assert "'joules', which this server does not know" in send(server, project, upload, 422)["message"]
