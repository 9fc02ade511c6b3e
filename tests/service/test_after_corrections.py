"""Links, schedules, searches and expiry, once a project or a benchmark is renamed, merged or deleted."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import update

from syncpoint.access import bootstrap, ownership, share_links, users
from syncpoint.contract.access import NewToken, UserUpdate
from syncpoint.contract.corrections import Merge, Rename
from syncpoint.contract.job_search import JobQuery
from syncpoint.contract.project import NewSchedule, ProjectUpdate
from syncpoint.contract.share_links import Subject
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import expiry, reading, schedules, search, submission
from syncpoint.settings import Settings
from syncpoint.sources.archive import File, Tree
from syncpoint.store import audit_log, projects, sources
from syncpoint.store.database import NotFoundError
from syncpoint.store.tables import ScheduleRow, SourceRow, now
from syncpoint.trends import benchmarks, deletions, project_changes, series
from tests.support import recordings, stored_jobs


def measure(database, project="p", name="Old"):
    spec = JobSpec(project=project, benchmarks=[{"name": name, "stmt": "pass"}])
    job_id = stored_jobs.finished(database, spec, [recordings.result("item")])
    return job_id, reading.result(database, job_id, 0).series


def change(database, project, **changes):
    project_changes.change(database, project, ProjectUpdate(**changes), "admin")


def rename(database, old, new):
    benchmarks.rename(database, "p", Rename.model_validate({"from": old, "to": new}), "admin")


def share(database, project, **subject):
    change(database, project, share_links=True)
    return share_links.add(database, project, Subject(**subject), "A title", None, "admin")[1]


def test_jobs_that_arrive_during_a_merge_all_end_up_in_the_remaining_project(database):
    def keep_submitting(name):
        job_ids = []
        while not merged.is_set():
            spec = JobSpec(project=name, benchmarks=[{"name": "b", "stmt": "pass"}])
            job_ids.append(submission.submit(database, spec))
            started.set()
        return job_ids

    measure(database)
    for name in ("a", "b", "c"):
        measure(database, name)
        started, merged = threading.Event(), threading.Event()
        with ThreadPoolExecutor(2) as pool:
            senders = [pool.submit(keep_submitting, name) for _ in range(2)]
            try:
                assert started.wait(60)
                project_changes.merge(database, name, Merge(into="p"), "admin")
            finally:
                merged.set()
        job_ids = [job_id for sender in senders for job_id in sender.result()]
        assert {reading.summary(database, job_id).project for job_id in job_ids} == {"p"}


@pytest.mark.parametrize("correction", ["merge", "rename"])
def test_a_job_that_was_about_to_create_a_project_follows_its_correction(database, monkeypatch, correction):
    def correct_first(*arguments, **values):
        monkeypatch.undo()
        measure(database, "typo")
        if correction == "merge":
            measure(database)
            project_changes.merge(database, "typo", Merge(into="p"), "admin")
        else:
            change(database, "typo", name="p")
        return projects.insert_if_new(*arguments, **values)

    monkeypatch.setattr(projects, "insert_if_new", correct_first)
    job_id = submission.submit(database, JobSpec(project="typo", benchmarks=[{"name": "b", "stmt": "pass"}]))
    assert reading.summary(database, job_id).project == "p"
    assert {name: one.former_names for name, one in projects.described(database).items()} == {"p": ["typo"]}


def test_a_link_follows_its_history_and_never_shows_a_later_one_of_the_same_name(database):
    secret = share(database, "p", series=measure(database)[1])

    def shown():
        return series.find(database, share_links.opened_by(database, secret).subject.series)[0].benchmark

    rename(database, "Old", "new")
    benchmarks.forget_former_name(database, "p", "Old", "admin")
    measure(database)
    assert shown() == "new"
    deletion = deletions.delete_benchmark(database, "p", "new", "admin")
    measure(database, name="new")
    with pytest.raises(NotFoundError):
        shown()
    deletions.undo(database, deletion.id, "restored", "admin")
    assert shown() == "restored"


def test_a_merge_revives_no_link_that_was_turned_off_and_the_switch_is_recorded(database):
    secrets = {name: share(database, name, job=measure(database, name)[0]) for name in ("on", "off", "kept")}
    change(database, "off", share_links=False)
    latest = audit_log.newest(database, "off", None, 9).items
    assert [one.summary for one in latest if one.kind != "shared"] == [
        "turned share links off",
        "turned share links on",
    ]
    for name in ("on", "off"):
        project_changes.merge(database, name, Merge(into="kept"), "admin")
    deletion = deletions.delete_project(database, "kept", "admin")
    assert not any(share_links.opened_by(database, secret) for secret in secrets.values())
    deletions.undo(database, deletion.id, "restored", "admin")
    assert [name for name in secrets if share_links.opened_by(database, secrets[name])] == ["on", "kept"]


def test_a_search_for_a_renamed_benchmark_finds_the_jobs_that_use_its_former_name(database):
    job_id, _ = measure(database)
    measure(database, name="Older")
    measure(database, "other")
    rename(database, "Old", "MatMul")
    assert [job.id for job in search.page(database, JobQuery(q="matm"), 9).items] == [job_id]


def test_a_repeat_across_a_rename_is_the_same_job(database):
    job_id, _ = measure(database)
    schedule = schedules.add(database, "p", NewSchedule(job=job_id), "admin")
    schedules.run_due(database)
    [submitted] = schedules.of_project(database, "p")
    # As if the server had stopped before it could note that run.
    with database.transaction() as session:
        session.execute(update(ScheduleRow).values(next_at=schedule.next_at, last_job_id=None))
    change(database, "p", name="renamed")
    schedules.run_due(database)
    assert schedules.of_project(database, "renamed") == [submitted]


def test_a_schedule_that_is_firing_as_its_project_is_deleted_creates_no_project(database, monkeypatch):
    job_id, submit = measure(database)[0], submission.submit
    schedules.add(database, "p", NewSchedule(job=job_id), "admin")

    def delete_and_submit(*arguments, **options):
        deletions.delete_project(database, "p", "admin")
        return submit(*arguments, **options)

    monkeypatch.setattr(submission, "submit", delete_and_submit)
    schedules.run_due(database)
    assert search.page(database, JobQuery(), 9).items == []


def test_a_deleted_project_keeps_its_schedules_source_and_is_not_spared_by_disabling(database):
    for name in ("admin", "ann"):
        bootstrap.issue_token(database, name, NewToken(name="own"))
    source = sources.add(database, Tree([("a.py", File(b""))]).to_archive()).id
    job_id = submission.submit(database, JobSpec(project="p", suite={"source": source}))
    schedules.add(database, "p", NewSchedule(job=job_id), "ann")
    bootstrap.issue_token(database, "ann", NewToken(name="ci", project="p"))
    deletion = deletions.delete_project(database, "p", "admin")
    assert [item.project for item in ownership.listed(database, "ann")] == [None, "p (deleted)"]
    with database.transaction() as session:
        session.execute(update(SourceRow).values(used_at=now() - timedelta(days=400)))
    expiry.expire(database, Settings.from_environment())
    users.change(database, "ann", UserUpdate(disabled=True), "admin")
    deletions.undo(database, deletion.id, None, "admin")
    assert sources.exists(database, source)
    assert schedules.of_project(database, "p")[0].stopped_because == "ann was disabled"
