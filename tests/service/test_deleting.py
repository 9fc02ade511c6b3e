"""Deleting projects and benchmarks, undoing that, and purging."""

from datetime import timedelta

from sqlalchemy import func, select, update

from syncpoint.contract.history import NewNote
from syncpoint.contract.points import NewPoints
from syncpoint.contract.project import NewSchedule, NewWebhook
from syncpoint.jobs import attempts, schedules
from syncpoint.notify import webhooks
from syncpoint.store.tables import Base, DeletionRow, now
from syncpoint.trends import analysis, deletions, ingestion, notes
from tests.support import accounts, recordings
from tests.support.histories import Worker, noisy, points

MEASURED = {"name": "measured", "stmt": "pass"}


def listed(server, project):
    return {row["benchmark"]: row["points"] for row in server.items(project, "trends")}


def test_a_deleted_project_is_gone_from_everywhere_until_that_is_undone(server):
    worker, result = Worker(server), recordings.build(recordings.load("item"))[0]
    server.add_points("doomed", points(noisy((1, 20), (1.5, 10))))
    job, running = worker.store("doomed", 0, result, MEASURED), worker.begin("doomed", 1, result, MEASURED)
    queued = server.submit({"stmt": "pass"}, project="doomed")
    server.api("POST", "projects/doomed/schedules", 201, json={"job": job, "start": "2999-01-01"})
    ci, before = accounts.with_token(server, server.http, project="doomed"), listed(server, "doomed")
    [alert], point = server.items("doomed", "alerts", benchmark="step"), server.items("doomed", "history")[0]
    addresses = [
        *(
            f"{api}/{path}"
            for api in ("", "/api/v1")
            for path in ("projects/doomed", f"jobs/{job}", f"alerts/{alert['id']}", f"points/{point['id']}")
        ),
        f"/series/{alert['series']}",
    ]

    asked = server.api("DELETE", "projects/doomed", params={"dry_run": True})
    counts = {"benchmarks": 2, "points": 32, "jobs": 3, "unfinished_jobs": 2, "schedules": 1, "tokens": 1}
    assert asked["id"] is None and counts.items() <= asked["contents"].items()
    deletion = server.api("DELETE", "projects/doomed")
    assert {server.http.get(address).status_code for address in addresses} == {404}
    for address in (
        "/alerts",
        "/jobs",
        "/compare",
        "/submit",
        "/workers",
        "/?q=step",
        "/api/v1/projects",
        "/api/v1/jobs",
    ):
        assert "doomed" not in server.http.get(address).raise_for_status().text, address
    assert not attempts.report(worker.database, running, "", None)
    assert "has been deleted" in ci.get("/api/v1/projects/doomed").json()["message"]

    server.add_points("doomed", points([9.0], benchmark="unrelated"))
    assert (
        listed(server, "doomed") == {"unrelated": 1} and ci.get("/api/v1/projects/doomed").status_code == 403
    )
    assert "another name" in server.api("POST", f"deletions/{deletion['id']}/undo", 422)["message"]
    server.api("DELETE", "projects/doomed")
    server.api("POST", f"deletions/{deletion['id']}/undo")
    assert {server.http.get(address).status_code for address in addresses} == {200}
    assert listed(server, "doomed") == before and len(server.items("doomed", "schedules")) == 1
    assert ci.get(f"/api/v1/jobs/{queued}").json()["status"] == "cancelled"
    assert [one["kind"] for one in server.items("doomed", "actions")] == ["undeleted", "deleted"]
    server.api("POST", f"deletions/{deletion['id']}/undo", 404)


def test_a_deleted_benchmark_takes_its_alerts_and_notes_and_leaves_its_jobs(server):
    job = Worker(server).store(
        "pruned", 0, recordings.build(recordings.load("item"))[0], MEASURED | {"name": "step"}
    )
    server.add_points("pruned", points(noisy((1, 20), (1.5, 10))) + points([1], benchmark="kept"))
    server.api("POST", "projects/pruned/notes", 201, json={"text": "Why", "benchmark": "step"})
    server.items("pruned", "trends")
    kinds = ("alerts", "notes", "history")
    before, series = (
        {kind: server.items("pruned", kind) for kind in kinds},
        server.job(job)["results"][0]["series"],
    )
    deletion = server.api("DELETE", "projects/pruned/benchmarks", params={"name": "step"})
    assert [len(server.items("pruned", kind)) for kind in kinds] == [0, 0, 1]
    assert listed(server, "pruned") == {"kept": 1} and server.job(job)["results"][0]["series"] is None
    for address in (f"/series/{series}", f"/alerts/{before['alerts'][0]['id']}"):
        assert server.http.get(address).status_code == 404
    stranger = accounts.with_token(server, server.http, role="admin", project="elsewhere")
    assert stranger.post(f"/api/v1/deletions/{deletion['id']}/undo").status_code == 404
    server.api("POST", f"deletions/{deletion['id']}/undo")
    assert {kind: server.items("pruned", kind) for kind in kinds} == before
    assert server.job(job)["results"][0]["series"] == series

    deletion = server.api("DELETE", "projects/pruned/benchmarks", params={"name": "step"})
    server.add_points("pruned", points([1.5], 30))
    assert listed(server, "pruned") == {"kept": 1, "step": 1}
    assert "new results" in server.api("POST", f"deletions/{deletion['id']}/undo", 422)["message"]
    server.api("POST", f"deletions/{deletion['id']}/undo", json={"name": "step"})
    assert sorted(row["points"] for row in server.items("pruned", "trends")) == [1, 1, 31]


def test_once_the_time_is_over_every_row_is_purged_and_no_other(database, database_url):
    def fill(project, benchmark):
        given = NewPoints(points=points(noisy((1, 280), (1.5, 170)), -150, benchmark)).points
        ingestion.add_points(database, project, given, "ci")
        notes.add(database, project, NewNote(text="Why", benchmark=benchmark), "admin")
        analysis.catch_up(database, project, 60)

    def counts():
        tables = [
            table
            for table in Base.metadata.sorted_tables
            if table.name not in ("actions", "environments", "imports")
        ]
        with database.engine.connect() as connection:
            return {
                table.name: connection.scalar(select(func.count()).select_from(table)) for table in tables
            }

    fill("kept", "step")
    before = counts()
    fill("kept", "junk")
    fill("recorded", "step")
    job = recordings.store(database_url, recordings.load("item"))
    schedules.add(database, "recorded", NewSchedule(job=job), "admin")
    webhooks.add(database, "recorded", NewWebhook(url="https://hooks.invalid/never-sent"))
    deletions.delete_benchmark(database, "kept", "junk", "admin")
    deletions.delete_benchmark(database, "recorded", "step", "admin")
    deletions.delete_project(database, "recorded", "admin")
    hidden = counts()
    schedules.run_due(database)
    deletions.purge_due(database)
    assert counts() == hidden and len(deletions.undoable(database)) == 2
    with database.transaction() as session:
        session.execute(update(DeletionRow).values(undo_until=now() - timedelta(seconds=1)))
    assert deletions.undoable(database) == []
    deletions.purge_due(database)
    assert counts() == before
