from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import update

from syncpoint.contract.job_search import JobQuery
from syncpoint.contract.project import NewSchedule
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import schedules, search, submission
from syncpoint.store.database import Database
from syncpoint.store.schema import migrate
from syncpoint.store.tables import JobRow, ScheduleRow, now
from tests.support.service import wait_for

BENCHMARK = {"name": "b", "stmt": "1 + 1", "budget": 0.02}


def test_each_scheduled_run_is_a_point_in_a_series_of_its_own(embedded):
    job = embedded.run(BENCHMARK, project="nightly", commit="abc")
    for _ in range(2):
        made = embedded.api("POST", "projects/nightly/schedules", 201, json={"job": job["id"]})
        repeat = embedded.wait(
            wait_for(lambda: embedded.items("nightly", "schedules")[0]["last_job"], "its job")
        )
        embedded.api("DELETE", f"projects/nightly/schedules/{made['id']}", 204)
    assert (repeat["schedule"], repeat["commit"]) == ("nightly", "abc")
    rows = embedded.items("nightly", "trends")
    assert [(row["settings"], row["points"]) for row in rows] == [({}, 1), ({"schedule": "nightly"}, 2)]
    exported = embedded.http.get("/api/v1/projects/nightly/history?export=csv").content
    assert embedded.api("POST", "projects/nightly-copy/imports", content=exported)["series"] == 2


def test_missed_runs_become_one_job_whatever_the_number_of_servers(database_url, tmp_path):
    database = Database(database_url)
    migrate(database)
    job_id = submission.submit(database, JobSpec(project="p", benchmarks=[BENCHMARK]))
    start = now() - timedelta(days=3, hours=1)
    schedules.add(database, "p", NewSchedule(job=job_id, start=start), "admin")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: schedules.run_due(database), range(3)))
    assert schedules.of_project(database, "p")[0].next_at == start + timedelta(days=4)
    with database.transaction() as session:
        session.execute(update(ScheduleRow).values(next_at=now()))
    schedules.run_due(database)
    assert [job.schedule for job in search.page(database, JobQuery(project="p"), 9).items] == [
        "nightly",
        None,
    ]


def test_a_schedule_whose_job_cannot_be_submitted_holds_up_no_other(database, tmp_path):
    jobs = {name: submission.submit(database, JobSpec(project="p", benchmarks=[BENCHMARK])) for name in "ab"}
    for name, job_id in jobs.items():
        schedules.add(database, "p", NewSchedule(job=job_id, name=name), "admin")
    with database.transaction() as session:
        session.execute(update(JobRow).where(JobRow.id == jobs["a"]).values(spec={"from_the_future": True}))
    schedules.run_due(database)
    found = schedules.of_project(database, "p")
    assert [(bool(one.last_job), one.next_at > now()) for one in found] == [(False, True), (True, True)]


@pytest.mark.parametrize("every", ["0d", "nightly", "1 s", "1e3h"])
def test_an_interval_must_say_its_unit(every):
    with pytest.raises(ValueError, match="such as 30m"):
        NewSchedule(job="j", every=every)
