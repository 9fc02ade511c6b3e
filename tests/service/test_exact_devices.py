"""Jobs that need one model of GPU, among workers whose names begin alike. This test plays the workers."""

from alembic import command
from sqlalchemy import update

from syncpoint.contract.job_search import JobQuery
from syncpoint.contract.project import NewSchedule
from syncpoint.contract.result import Metric, Result
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import attempts, dispatch, schedules, search, submission
from syncpoint.jobs.workers import WorkerInfo
from syncpoint.store.schema import alembic_config
from syncpoint.store.tables import ScheduleRow, now
from syncpoint.trends import analysis, confirmation

RTX, TI = "NVIDIA GeForce RTX 3080", "NVIDIA GeForce RTX 3080 Ti"
H200, NVL, A100, CPU = "NVIDIA H200", "NVIDIA H200 NVL", "NVIDIA A100-SXM4-80GB", "CPU (AMD EPYC 7B13)"
SPEC = JobSpec(project="p", benchmarks=[{"name": "b", "stmt": "pass"}])


def takers(database, job_id):
    """Cancels the job, so that the next is first in the queue."""
    devices = (RTX, TI, H200, NVL, A100, CPU)
    found = [
        one for one in devices if dispatch.next_job(database, WorkerInfo("w", one, one != CPU)) == job_id
    ]
    submission.cancel(database, job_id)
    return found


def measure(database, device, seconds=1.0, **fields):
    job_id = submission.submit(database, SPEC.model_copy(update=fields))
    claim = attempts.claim(database, job_id, WorkerInfo("w", device))
    wall = Metric(median=seconds, low=seconds, high=seconds, p90=seconds, p99=seconds, count=9)
    result = Result(benchmark="b", params={}, device=device, device_type="cuda", metrics={"wall": wall})
    attempts.add_result(database, claim, 0, SPEC.cases()[0], result, None)
    attempts.finish(database, claim, "succeeded", None, "")
    return job_id


def test_exactly_leaves_out_a_models_variants(database):
    expected = {
        "RTX 3080": [RTX, TI],
        H200: [H200, NVL],
        f"exactly {RTX}": [RTX],
        f"exactly {TI}": [TI],
        "Exactly rtx-3080": [RTX],
        "exactly H200": [H200],
        "exactly H200 NVL": [NVL],
        f"exactly {A100}": [A100],
        f"exactly {CPU}": [CPU],
        "exactly A100": [],
        "exactly 200": [],
        "exactly H2_0": [],
        "exactly %": [],
        "exactly": [],
        f"exactly another {TI}": [],
    }
    for device, devices in expected.items():
        job_id = submission.submit(database, SPEC.model_copy(update={"device": device}))
        assert takers(database, job_id) == devices, device


def test_a_schedule_stays_on_the_model_that_measured_its_job(database):
    schedules.add(database, "p", NewSchedule(job=measure(database, H200)), "admin")
    schedules.run_due(database)
    assert takers(database, schedules.of_project(database, "p")[0].last_job) == [H200]


def test_a_schedule_stored_without_a_device_asks_for_what_its_job_did(database):
    schedules.add(database, "p", NewSchedule(job=measure(database, H200)), "admin")
    with database.engine.begin() as connection:
        connection.exec_driver_sql("ALTER TABLE schedules DROP COLUMN device")
        command.stamp(alembic_config(connection), "0010")
        command.upgrade(alembic_config(connection), "0011")
        command.stamp(alembic_config(connection), "head")
    schedules.run_due(database)
    (schedule,) = schedules.of_project(database, "p")
    assert schedule.device is None and A100 in takers(database, schedule.last_job)


def test_a_schedule_says_when_an_unfinished_run_holds_it_up(database):
    schedules.add(database, "p", NewSchedule(job=measure(database, H200)), "admin")
    schedules.run_due(database)
    assert schedules.of_project(database, "p")[0].held_up is None
    with database.transaction() as session:
        session.execute(update(ScheduleRow).values(next_at=now()))
    schedules.run_due(database)
    (schedule,) = schedules.of_project(database, "p")
    assert schedule.device == f"exactly {H200}" and "still queued" in schedule.held_up
    submission.cancel(database, schedule.last_job)
    assert schedules.of_project(database, "p")[0].held_up is None


def test_an_alert_is_confirmed_on_its_own_model(database):
    for number in range(9):
        measure(database, RTX, (2 if number >= 6 else 1) + number / 1000, commit=f"c{number}")
    analysis.catch_up(database, "p", 60)
    confirmation.start(database, 1, "admin")
    assert takers(database, search.page(database, JobQuery(project="p", status="queued"), 1).items[0].id) == [
        RTX
    ]
