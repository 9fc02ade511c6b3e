"""Renaming, joining and archiving benchmarks and projects, and merging projects."""

import dataclasses
import hashlib

import pytest

from syncpoint.contract.benchmark import SuiteBenchmark
from syncpoint.contract.corrections import Rename
from syncpoint.contract.project import NewSchedule, ProjectUpdate
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import attempts, reading, schedules, submission
from syncpoint.jobs.workers import WorkerInfo
from syncpoint.trends import benchmarks, project_changes
from tests.support import accounts, recordings
from tests.support.histories import Worker, altered, noisy, points

STEP = {"name": "step", "stmt": "pass"}


def rename(server, project, old, new, expected=200, **fields):
    return server.api(
        "POST", f"projects/{project}/benchmarks/rename", expected, json={"from": old, "to": new} | fields
    )


def trends(server, project, **query):
    return {row["benchmark"]: row for row in server.items(project, "trends", **query)}


def actions(server, project):
    return [(one["author"], one["kind"], one["benchmark"]) for one in server.items(project, "actions")]


def test_a_join_is_suggested_finds_the_step_at_the_rename_and_takes_everything_along(server):
    old = points(noisy((1, 20), (1.5, 20)), benchmark="fwd")
    server.add_points("joined", old + points(noisy((2.1, 10)), 40, benchmark="forward"), submitter="ci")
    server.add_points(
        "joined", points(noisy((3, 50)), benchmark="other") + points([1] * 9, 41, "new", "memory")
    )
    before = trends(server, "joined")
    [alert] = server.items("joined", "alerts")
    server.api("PATCH", f"alerts/{alert['id']}", json={"status": "expected", "comment": "A larger model"})
    server.api("POST", "projects/joined/notes", 201, json={"text": "Why", "benchmark": "fwd"})
    server.api("PATCH", "projects/joined", json={"badges": True})
    [suggested] = server.items("joined", "benchmarks/suggested-joins")
    assert (suggested["from"], suggested["to"]) == ("fwd", "forward")

    assert rename(server, "joined", "fwd", "forward", dry_run=True)["contents"]["points"] == 40
    assert trends(server, "joined") == before
    assert rename(server, "joined", "fwd", "forward")["joined_series"] == 1

    after = trends(server, "joined")
    assert set(after) == {"forward", "new", "other"} and after["forward"]["points"] == 50
    step, earlier = server.items("joined", "alerts")
    assert (step["commit"], step["status"], step["ratio"]) == ("c40", "open", pytest.approx(1.4, rel=0.03))
    assert (earlier["id"], earlier["status"], earlier["benchmark"]) == (alert["id"], "expected", "forward")
    assert server.items("joined", "notes")[0]["benchmark"] == "forward"
    assert server.items("joined", "benchmarks/suggested-joins") == []
    for address in ("/series/{}", "/badges/{}.svg"):
        assert "forward" in server.http.get(address.format(before["fwd"]["series"])).raise_for_status().text
    assert actions(server, "joined") == [("admin", "joined", "fwd")]
    # A file that is imported whole on each push still has the old name.
    assert server.add_points("joined", old)["added"] == 0 and "fwd" not in trends(server, "joined")


def test_at_a_commit_of_both_names_the_new_one_counts_and_unlike_units_are_refused(server):
    server.add_points("both", points([1, 1, 1], benchmark="a") + points([1, 2, 2], 1, benchmark="b"))
    server.add_points("both", points([{"value": 1, "unit": "MB"}], benchmark="sized", metric="size"))
    server.add_points("both", points([{"value": 1, "unit": "s"}], benchmark="timed", metric="size"))
    assert "'seconds' there, and 'bytes' here" in rename(server, "both", "sized", "timed", 422)["message"]
    server.api("POST", "projects/both/mutes", json={"benchmark": "a"})
    assert rename(server, "both", "a", "b")["shared_points"] == 2
    history = server.items("both", "history", benchmark="b")
    assert [point["value"] for point in history] == [1, 1, 2, 2] and trends(server, "both")["b"]["muted"]
    runs = [server.api("GET", f"points/{point['id']}")["each_run"] for point in history[1:3]]
    assert [[(run["value"], run["excluded"]) for run in each] for each in runs] == [
        [(1, False)],
        [(1, True), (2, False)],
    ]
    assert "renamed to 'b'" in rename(server, "both", "a", "c", 404)["message"]
    assert "former name of 'b'" in rename(server, "both", "sized", "a", 422)["message"]
    assert not rename(server, "both", "b", "a")["joined"]
    assert server.items("both", "benchmarks")[0] == {
        "name": "a",
        "series": 1,
        "archived": False,
        "former_names": ["b"],
    }


def test_jobs_under_the_old_name_follow_until_it_is_forgotten(server):
    worker, result = Worker(server), recordings.build(recordings.load("item"))[0]
    jobs = [worker.store("followed", number, result, STEP) for number in range(8)]
    slower = altered(result, {"busy": 1.4})
    for number in range(8, 13):
        worker.store("followed", number, slower, STEP | {"name": "train"})
    rename(server, "followed", "step", "train")
    rename(server, "followed", "train", "train_step")
    jobs.append(worker.store("followed", 13, slower, STEP))
    [row] = trends(server, "followed").values()
    assert (row["benchmark"], row["points"]) == ("train_step", 14)
    assert {server.job(job)["results"][0]["series"] for job in jobs} == {row["series"]}
    [alert] = server.items("followed", "alerts")
    assert alert["explanation"]["summary"].startswith("The same code ran on both sides")
    server.api("DELETE", "projects/followed/benchmarks/former-names", 204, params={"name": "step"})
    worker.store("followed", 14, result, STEP)
    assert set(trends(server, "followed")) == {"step", "train_step"}


def test_a_projects_old_name_keeps_working_for_its_token_and_for_no_other(server):
    server.add_points("old name", points([1.0]))
    server.add_points("neighbour", points([1.0]))
    ci = accounts.with_token(server, server.http, project="old name", role="admin")
    person = accounts.with_token(server, server.http, role="submitter")
    assert ci.patch("/api/v1/projects/old name", json={"name": "taken"}).status_code == 403
    assert "merge" in server.api("PATCH", "projects/old name", 422, json={"name": "neighbour"})["message"]
    assert server.api("PATCH", "projects/old name", json={"name": "new name"})["former_names"] == ["old name"]
    server.api("PATCH", "projects/neighbour", 422, json={"name": "old name"})
    late = accounts.with_token(server, server.http, project="old name")
    for client in (ci, late, person):
        for name in ("old name", "new name"):
            job = client.post("/api/v1/jobs", json={"project": name, "benchmarks": [STEP]}).json()
            assert job["project"] == "new name"
            client.post(f"/api/v1/jobs/{job['id']}/cancel").raise_for_status()
            client.post(
                f"/api/v1/projects/{name}/points", json={"points": points([2.0], 1)}
            ).raise_for_status()
            assert len(client.get(f"/api/v1/projects/{name}/history").json()["items"]) == 2
            client.get("/api/v1/jobs", params={"project": name}).raise_for_status()
    assert "<h1>new name</h1>" in server.http.get("/projects/old name").text

    server.api("DELETE", "projects/new name/former-names", 204, params={"name": "old name"})
    server.add_points("old name", points([5.0]))
    assert ci.get("/api/v1/projects/old name/history").status_code == 403
    first = server.api("GET", "jobs", params={"project": "new name"})["items"][-1]["id"]
    again = server.http.post(f"/jobs/{first}/again").headers["location"].rpartition("/")[2]
    assert server.api("POST", f"jobs/{again}/cancel")["project"] == "new name"


def test_a_misspelt_project_is_merged_into_the_right_one(server):
    def with_hashes(given, length):
        return [one | {"commit": hashlib.sha1(one["commit"].encode()).hexdigest()[:length]} for one in given]

    values = noisy((1, 20), (1.5, 10))
    server.add_points("vision", with_hashes(points(values[:25]), 40))
    server.add_points("visoin", with_hashes(points(values[10:], 10) + points([1], benchmark="own"), 7))
    server.add_points("visoin", points([1], benchmark="junk"))
    job = Worker(server).store(
        "visoin", 0, recordings.build(recordings.load("item"))[0], STEP | {"name": "measured"}
    )
    junk = server.api("DELETE", "projects/visoin/benchmarks", params={"name": "junk"})
    ci = accounts.with_token(server, server.http, project="visoin")
    for project in ("vision", "visoin"):
        trends(server, project)
    [twin] = server.items("visoin", "alerts")
    server.api("PATCH", f"alerts/{twin['id']}", json={"status": "acknowledged", "comment": "On it"})

    merged = server.api("POST", "projects/visoin/merge", json={"into": "vision"})
    assert (merged["joined_series"], merged["shared_points"]) == (1, 15)
    rows = trends(server, "vision")
    assert {name: row["points"] for name, row in rows.items()} == {"step": 30, "own": 1, "measured": 1}
    [alert] = server.items("vision", "alerts")
    assert alert["status"] == "acknowledged"
    assert server.api("GET", f"alerts/{alert['id']}")["remarks"][0]["text"] == "On it"
    assert ci.get(f"/api/v1/jobs/{job}").json()["results"][0]["series"] == rows["measured"]["series"]
    assert "former name of 'vision'" in server.api("DELETE", "projects/visoin", 404)["message"]
    assert ci.get("/api/v1/projects/visoin").json()["name"] == "vision"
    assert server.api("POST", f"deletions/{junk['id']}/undo")["project"] == "vision"
    assert "junk" in trends(server, "vision")


@pytest.mark.parametrize("path", ["/benchmarks?name=step", ""], ids=["benchmark", "project"])
def test_what_is_archived_leaves_the_home_page_and_its_alerts_until_it_is_brought_back(server, path):
    project = f"shelved{len(path)}"
    server.add_points(project, points(noisy((1, 20), (1.5, 10))))
    series = trends(server, project)["step"]["series"]
    for archived in (True, False):
        assert (
            server.api("PATCH", f"projects/{project}{path}", json={"archived": archived})["archived"]
            == archived
        )
        home = server.http.get("/", params={"export": "json"}).text
        assert (series not in home, not server.items(project, "alerts")) == (archived, archived)
        assert trends(server, project, archived=archived and bool(path))["step"]["archived"] == archived
    assert [kind for _, kind, _ in actions(server, project)] == ["unarchived", "archived"]


def test_a_job_that_measured_both_names_loses_neither_result(server):
    worker, result = Worker(server), recordings.build(recordings.load("item"))[0]

    def measure_both(commit):
        spec = JobSpec(project="twins", commit=commit, benchmarks=[STEP, STEP | {"name": "train"}])
        claim = attempts.claim(
            worker.database, submission.submit(worker.database, spec), WorkerInfo("w", result.device)
        )
        for position, case in enumerate(spec.cases()):
            attempts.add_result(
                worker.database, claim, position, case, altered(result, {"busy": 1 + position})
            )
        attempts.finish(worker.database, claim, "succeeded", None, "")

    measure_both("c0")
    rename(server, "twins", "step", "train")
    [point] = server.items("twins", "history", metric="busy")
    assert point["value"] == 2 * result.metrics["busy"].median
    assert [run["excluded"] for run in server.api("GET", f"points/{point['id']}")["each_run"]] == [
        True,
        False,
    ]
    measure_both("c1")
    assert {name: row["points"] for name, row in trends(server, "twins").items()} == {"step": 1, "train": 2}


def test_a_test_whose_file_moved_is_joined_and_followed(database):
    result = recordings.build(recordings.load("item"))[0]

    def measure(file, commit):
        benchmark = SuiteBenchmark.model_construct(name=f"{file}::test_step", file=file, stmt="pass")
        spec = JobSpec(project="moved", commit=commit, benchmarks=[STEP])
        claim = attempts.claim(database, submission.submit(database, spec), WorkerInfo("w", result.device))
        attempts.add_result(
            database, claim, 0, dataclasses.replace(spec.cases()[0], benchmark=benchmark), result
        )

    measure("old.py", "c0")
    measure("new.py", "c1")
    asked = Rename.model_validate({"from": "old.py::test_step", "to": "new.py::test_step"})
    assert benchmarks.rename(database, "moved", asked, "admin").joined_series == 1
    measure("old.py", "c2")
    assert [(one.name, one.series) for one in benchmarks.listed(database, "moved")] == [
        ("new.py::test_step", 1)
    ]


def test_a_schedule_pauses_in_the_archive_and_follows_a_rename(database):
    job = submission.submit(database, JobSpec(project="first", benchmarks=[STEP]))
    schedules.add(database, "first", NewSchedule(job=job), "admin")
    project_changes.change(database, "first", ProjectUpdate(name="second", archived=True), "admin")
    project_changes.forget_former_name(database, "second", "first", "admin")
    schedules.run_due(database)
    assert reading.unfinished(database, None) == 1
    project_changes.change(database, "second", ProjectUpdate(archived=False), "admin")
    schedules.run_due(database)
    assert reading.unfinished(database, "second") == 2
