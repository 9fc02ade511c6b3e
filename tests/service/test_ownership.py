"""What goes on in a user's name stops with their role, and can be handed over."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select, update

from syncpoint.access import bootstrap, callers, logins, ownership, users
from syncpoint.contract.access import NewToken, NewUser, UserUpdate
from syncpoint.contract.ownership import Handover
from syncpoint.contract.project import NewSchedule, NewWebhook
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import attempts, reading, schedules, submission
from syncpoint.jobs.workers import WorkerInfo
from syncpoint.notify import webhooks
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.owners import OwnerError
from syncpoint.store.tables import JobRow, UserRow
from tests.support import accounts
from tests.support.histories import points
from tests.support.webhooks import receiver

SPEC = JobSpec(project="p", benchmarks=[{"name": "b", "stmt": "pass"}])
SITE = "http://localhost"


@pytest.fixture
def team(database):
    for name in ("admin", "ann"):
        bootstrap.issue_token(database, name, NewToken(name="own"))
    return database


def change_ann(database, **changes):
    users.change(database, "ann", UserUpdate(**changes), "admin")


def unfinished(database):
    with database.reading() as session:
        query = select(JobRow.submitted_by).where(JobRow.status.in_(("queued", "running")))
        return session.scalars(query).all()


def test_disabling_stops_all_that_a_user_owns_and_a_handover_restarts_it(server):
    project, name = "leaving", accounts.add_user(server, "admin")
    client, base = accounts.logged_in(server, name), f"/api/v1/projects/{project}"
    job = SPEC.document() | {"project": project}
    running, queued = (client.post("/api/v1/jobs", json=job).json()["id"] for _ in range(2))
    others, database = server.submit({"stmt": "pass"}, project=project), Database(server.database_url)
    claim = attempts.claim(database, running, WorkerInfo("w", "H100"))
    client.post(f"{base}/schedules", json={"job": queued, "start": "2999-01-01"})
    invitation = client.post("/api/v1/users", json={"name": f"by-{name}"}).json()["invitation"]["url"]
    kept, lost = (accounts.new_token(client, project=project) for _ in range(2))
    with receiver() as hooks:
        hook = client.post(f"{base}/webhooks", json={"url": f"{hooks.url}/secret-path"}).json()["id"]
        owned = server.api("GET", f"users/{name}/owned")["items"]
        theirs = [item["kind"] for item in owned if not item["owner_unknown"]]
        assert theirs == ["jobs", "schedule", "webhook", "invitation", "token", "token"]
        assert "secret-path" not in str(owned)
        server.api("POST", f"users/{name}/handover", json={"to": "admin", "items": [f"token:{kept['id']}"]})

        server.api("PATCH", f"users/{name}", json={"disabled": True})
        assert [server.job(queued)[field] for field in ("status", "cancelled_by")] == ["cancelled", "admin"]
        assert not attempts.report(database, claim, "", None) and server.job(others)["status"] == "queued"
        assert accounts.visitor(server).get(invitation).status_code == 404
        assert accounts.bearer(server, lost["secret"]).get("/api/v1/me").status_code == 401
        me = accounts.bearer(server, kept["secret"]).get("/api/v1/me").json()
        assert me == {"name": "admin", "role": "submitter", "project": project}
        tested = server.api("POST", f"projects/{project}/webhooks/{hook}/test", 202)
        assert tested["deliveries"][0]["status"] == "failed"
    [entry] = server.api("GET", "actions?limit=1")["items"]
    assert (entry["author"], entry["kind"]) == ("admin", "disabled")
    assert entry["detail"].endswith("stopped 2 jobs, 1 schedule, 1 webhook, 1 invitation and 1 token")

    server.api("PATCH", f"users/{name}", json={"disabled": False})
    assert server.items(project, "schedules")[0]["stopped_because"] == f"{name} was disabled"
    refused = server.api(
        "POST", f"users/{name}/handover", 422, json={"to": accounts.add_user(server, "submitter")}
    )
    assert "webhook's owner needs the role admin" in refused["message"]
    server.api("POST", f"users/{name}/handover", json={"to": "admin"})
    for [item] in (server.items(project, "schedules"), server.items(project, "webhooks")):
        assert (item["created_by"], item["stopped_because"], item.get("disabled_at")) == ("admin", None, None)
    attempts.finish(database, claim, "cancelled", None, "")
    server.api("POST", f"jobs/{others}/cancel")
    server.api("DELETE", f"projects/{project}/webhooks/{hook}", 204)


def test_an_admin_stops_a_users_work_without_disabling_them(server):
    server.add_points("stopping", points([1.0]))
    client = accounts.logged_in(server, name := accounts.add_user(server, "submitter"))
    job = client.post("/api/v1/jobs", json=SPEC.document() | {"project": "stopping"}).json()["id"]
    base, token = "/api/v1/projects/stopping/schedules", accounts.new_token(client)
    schedule = client.post(base, json={"job": job, "start": "2999-01-01"}).json()["id"]
    for items, cause in (([f"token:{token['id']}"], "only a project's token"), (["token:1"], "does not own")):
        body = {"to": "admin", "items": items}
        assert cause in server.api("POST", f"users/{name}/handover", 422, json=body)["message"]
    left = server.api("POST", f"users/{name}/stop")["items"]
    assert [(item["kind"], item["stopped"]) for item in left] == [("schedule", True), ("token", False)]
    assert server.job(job)["status"] == "cancelled"
    assert client.post(f"{base}/{schedule}/resume").json()["stopped_because"] is None


def test_a_lower_role_stops_only_what_it_could_not_start(team):
    job = submission.submit(team, SPEC, caller="ann")
    schedules.add(team, "p", NewSchedule(job=job), "ann")
    webhooks.add(team, "p", NewWebhook(url=SITE), "ann")
    users.create(team, NewUser(name="invited"), SITE, "ann")

    def running():
        return [item.kind for item in ownership.listed(team, "ann") if not item.stopped]

    change_ann(team, role="submitter")
    assert running() == ["jobs", "schedule", "token"]
    change_ann(team, role="viewer")
    schedules.run_due(team)
    assert running() == ["token"] and unfinished(team) == []


def test_a_handed_over_token_gains_no_role(team):
    submission.submit(team, SPEC)
    token = bootstrap.issue_token(team, "ann", NewToken(name="ci", project="p", role="admin"))
    change_ann(team, role="submitter")
    ownership.hand_over(team, "ann", Handover(to="admin", items=[f"token:{token.id}"]), "admin")
    assert callers.of_token(team, token.secret).role == "submitter"


def test_what_has_no_recorded_owner_is_shown_for_admins_and_only_its_invitations_end(team):
    submission.submit(team, SPEC)
    hook = webhooks.add(team, "p", NewWebhook(url=SITE))
    old = users.create(team, NewUser(name="invited"), SITE, "admin").invitation
    with team.transaction() as session:
        session.execute(update(UserRow).values(invited_by=None))
    recovery = bootstrap.recover(team, "admin", SITE).invitation
    change_ann(team, disabled=True)
    with pytest.raises(NotFoundError):
        logins.invited_name(team, old.url.rpartition("/")[2])
    assert logins.invited_name(team, recovery.url.rpartition("/")[2]) == "admin"
    [item] = ownership.listed(team, "ann")
    assert (item.id, item.owner_unknown, item.stopped) == (f"webhook:{hook.id}", True, False)
    ownership.hand_over(team, "ann", Handover(to="admin", items=[item.id]), "admin")
    assert webhooks.of_project(team, "p")[0].created_by == "admin"


def test_a_schedule_that_is_firing_as_its_owner_is_disabled_submits_nothing(team, monkeypatch):
    job, submit = submission.submit(team, SPEC, caller="admin"), submission.submit
    schedules.add(team, "p", NewSchedule(job=job), "ann")

    def disable_and_submit(*arguments, **options):
        change_ann(team, disabled=True)
        return submit(*arguments, **options)

    monkeypatch.setattr(submission, "submit", disable_and_submit)
    schedules.run_due(team)
    assert unfinished(team) == ["admin"] and schedules.of_project(team, "p")[0].last_job is None


def test_disabling_waits_for_a_submission_in_progress_and_cancels_it(team, monkeypatch):
    submission.submit(team, SPEC, caller="admin")
    has_begun, is_disabled, columns = threading.Event(), threading.Event(), submission.job_columns

    def slow_columns(*arguments):
        has_begun.set()
        is_disabled.wait(0.3)
        return columns(*arguments)

    monkeypatch.setattr(submission, "job_columns", slow_columns)
    with ThreadPoolExecutor(1) as pool:
        submitting = pool.submit(submission.submit, team, SPEC, caller="ann")
        has_begun.wait()
        change_ann(team, disabled=True)
        is_disabled.set()
    assert reading.summary(team, submitting.result()).status == "cancelled"
    with pytest.raises(OwnerError, match="ann is disabled"):
        submission.submit(team, SPEC, caller="ann")
