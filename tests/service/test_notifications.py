import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from alembic import command
from sqlalchemy import MetaData, select
from standardwebhooks import Webhook

from syncpoint.contract.corrections import Merge
from syncpoint.contract.points import NewPoints
from syncpoint.contract.project import NewWebhook
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import submission
from syncpoint.notify import webhooks as managing
from syncpoint.notify.alert_notifications import Announcer
from syncpoint.notify.delivery import WebhookSender
from syncpoint.store import projects
from syncpoint.store.database import Database
from syncpoint.store.schema import alembic_config, migrate
from syncpoint.store.tables import AlertRow
from syncpoint.trends import analysis, deletions, ingestion, project_changes
from tests.support import webhooks
from tests.support.histories import noisy, points
from tests.support.service import wait_for

NAME = "<!channel> @here *a*"


@pytest.fixture
def receiver():
    with webhooks.receiver() as listening:
        yield listening


def test_a_commit_is_announced_once_signed_and_retried_past_a_stuck_receiver(server, receiver):
    def add(values, first):
        each = [{"benchmark": "a"}, {"benchmark": NAME}, {"benchmark": "a", "branch": "topic"}]
        server.add_points("told", [point for fields in each for point in points(values, first, **fields)])

    add(noisy((1, 20)), 0)
    hooks = {
        path: server.api(
            "POST", "projects/told/webhooks", 201, json={"url": receiver.url + path, "format": form}
        )
        for path, form in (("/stuck", "json"), ("/flaky", "json"), ("/slack", "slack"))
    }
    add(noisy((1.5, 5)), 20)
    wait_for(lambda: len(receiver.at("/flaky")) == 2, "the second attempt")
    (refused, _), (headers, body) = receiver.at("/flaky")
    event = Webhook(hooks["/flaky"]["secret"]).verify(body, headers)
    assert headers["webhook-id"] == refused["webhook-id"] and event["type"] == "alerts.opened"
    assert {(one["benchmark"], one["branch"]) for one in event["data"]["alerts"]} == {
        ("a", "main"),
        (NAME, "main"),
    }
    assert event["data"]["url"].startswith(f"{server.url}/alerts/")

    add(noisy((1, 6)), 25)
    wait_for(lambda: len(receiver.at("/slack")) == 2, "the recovery")
    opened, recovered = (json.loads(body) for _, body in receiver.at("/slack"))
    assert opened["text"].startswith("told: 2 benchmarks got slower at c20 on main.")
    assert "<!" not in json.dumps(opened) and "@here" not in opened["text"]
    assert recovered["text"].startswith("Recovered.")
    listed = server.items("told", "webhooks")
    assert "/slack" not in str(listed) and {hook["secret"] for hook in listed} == {None}
    for hook in listed:
        server.api("DELETE", f"projects/told/webhooks/{hook['id']}", 204)
    assert server.items("told", "webhooks") == []


class Sender:
    """A project's webhooks, with a sender that runs only when asked to."""

    def __init__(self, database, receiver):
        self.database, self.receiver, self.ids = database, receiver, {}
        with database.transaction() as session:
            projects.find_or_create(session, "p", None)

    def add(self, path, status=204, headers=None):
        self.ids[path] = managing.add(self.database, "p", NewWebhook(url=self.receiver.url + path)).id
        self.receiver.replies[path] = (status, headers or {})

    def queue(self, *paths):
        for path in paths:
            managing.send_test(self.database, "p", self.ids[path])

    def deliver(self):
        (sender := WebhookSender(self.database)).dispatch()
        for thread in sender._threads.values():
            thread.join()

    def webhook(self, path):
        return next(one for one in managing.of_project(self.database, "p") if one.id == self.ids[path])

    def attempts(self, path):
        """Oldest message first."""
        return [(one.status, one.attempts) for one in reversed(self.webhook(path).deliveries)]


@pytest.fixture
def sender(database, receiver):
    return Sender(database, receiver)


@pytest.fixture
def announce_at(sender, receiver, monkeypatch):
    """Announces some seconds from now, and returns the benchmarks of each message so far."""
    announcer, start = Announcer(sender.database, "http://server", timedelta(seconds=15)), datetime.now(UTC)

    def announce(second):
        monkeypatch.setattr(
            "syncpoint.notify.alert_notifications.now", lambda: start + timedelta(seconds=second)
        )
        announcer.queue_pending()
        sender.deliver()
        return [
            {one["benchmark"] for one in json.loads(body)["data"]["alerts"]}
            for _, body in receiver.at("/hook")
        ]

    return announce


def test_results_seconds_apart_or_from_a_queued_job_give_one_message(sender, announce_at):
    database = sender.database
    sender.add("/hook")

    def messages_at(second, benchmark=None, level=1.5):
        if benchmark:
            sent = NewPoints.model_validate(
                {"points": points(noisy((1, 20), (level, 5)), benchmark=benchmark)}
            )
            ingestion.add_points(database, "p", sent.points, "admin")
        analysis.catch_up(database, "p", 60)
        return announce_at(60 + second)

    assert (
        messages_at(0, "a") == messages_at(10, "steady", 1) == messages_at(20, "b") == messages_at(34) == []
    )
    job = submission.submit(
        database, JobSpec(project="p", commit="c24", benchmarks=[{"name": "c", "stmt": "1"}])
    )
    assert messages_at(60) == []
    submission.cancel(database, job, "admin")
    assert messages_at(61) == messages_at(100) == [{"a", "b"}]


@pytest.mark.parametrize(
    ("suite_ends", "expected"),
    [(True, {1_210: [], 1_216: [{"a", "b"}]}), (False, {3_500: [], 3_700: [{"a", "b"}]})],
)
def test_a_long_suite_gives_one_message_in_a_busy_project(sender, announce_at, suite_ends, expected):
    database = sender.database
    sender.add("/hook")

    def submit(commit):
        spec = JobSpec(project="p", commit=commit, benchmarks=[{"name": "c", "stmt": "1"}])
        return submission.submit(database, spec)

    def report(benchmark):
        sent = NewPoints(points=points(noisy((1, 20), (1.5, 6)), benchmark=benchmark))
        ingestion.add_points(database, "p", sent.points, "admin")
        analysis.catch_up(database, "p", 60)

    suite = submit("c24")
    report("a")
    assert announce_at(400) == []
    report("b")
    # A job of the latest commit keeps the project from being complete.
    submit("c25")
    assert announce_at(1_200) == []
    if suite_ends:
        submission.cancel(database, suite, "admin")
    assert {second: announce_at(second) for second in expected} == expected


def test_a_pending_notification_waits_out_a_deletion_and_follows_a_merge(sender, receiver):
    database = sender.database
    sender.add("/hook")
    for project in ("p", "other"):
        sent = NewPoints(points=points(noisy((1, 20), (1.5, 5)), benchmark=f"of {project}"))
        ingestion.add_points(database, project, sent.points, "admin")
        analysis.catch_up(database, project, 60)

    def messages(project):
        analysis.catch_up(database, project, 60)
        Announcer(database, "http://server", timedelta()).queue_pending()
        sender.deliver()
        told = [json.loads(body)["data"] for _, body in receiver.at("/hook")]
        return [(one["project"], len(one["alerts"])) for one in told]

    project_changes.merge(database, "p", Merge(into="other"), "admin")
    deletion = deletions.delete_project(database, "other", "admin")
    assert messages(None) == []
    deletions.undo(database, deletion.id, "restored", "admin")
    assert messages("restored") == [("restored", 2)]


def test_the_longest_wait_spares_newer_commits_and_the_moments_after_a_restart(sender, announce_at):
    database, start = sender.database, datetime.now(UTC)
    sender.add("/hook")
    for benchmark, level_for in (("overdue", 20), ("fresh", 24)):
        sent = NewPoints(points=points(noisy((1, level_for), (1.5, 30 - level_for)), benchmark=benchmark))
        ingestion.add_points(database, "p", sent.points, "admin")
    analysis.catch_up(database, "p", 60)
    # A job of the latest commit keeps the project from being complete.
    submission.submit(database, JobSpec(project="p", commit="c29", benchmarks=[{"name": "c", "stmt": "1"}]))
    with database.transaction() as session:
        overdue = session.scalars(select(AlertRow).order_by(AlertRow.time)).first()
        overdue.unannounced_since = start - timedelta(hours=1)
    told = [announce_at(second) for second in (10, 100, 400)]
    assert told == [[], [{"overdue"}], [{"overdue"}, {"fresh"}]]


def test_a_410_disables_its_webhook_until_it_is_enabled(sender, receiver):
    sender.add("/archived", 410)
    sender.add("/other")
    sender.queue("/archived", "/archived", "/other")
    sender.deliver()
    sender.queue("/archived", "/other")
    sender.deliver()
    assert (len(receiver.at("/archived")), len(receiver.at("/other"))) == (1, 2)
    assert sender.attempts("/archived") == [("failed", 1), ("failed", 0), ("failed", 0)]
    disabled = sender.webhook("/archived")
    assert disabled.disabled_at and not sender.webhook("/other").disabled_at
    assert "disabled" in disabled.deliveries[0].problem and "410" in disabled.deliveries[-1].problem

    receiver.replies.clear()
    assert managing.enable(sender.database, "p", disabled.id).disabled_at is None
    sender.queue("/archived")
    sender.deliver()
    assert len(receiver.at("/archived")) == 2 and sender.attempts("/archived")[-1] == ("delivered", 1)


def test_retry_after_delays_all_of_a_webhooks_messages(sender, receiver, monkeypatch):
    start = datetime.now(UTC).replace(microsecond=0)

    def deliver_after(seconds):
        monkeypatch.setattr("syncpoint.notify.delivery.now", lambda: start + timedelta(seconds=seconds))
        sender.deliver()
        return {path: len(receiver.at(path)) for path in sender.ids}

    sender.add("/seconds", 429, {"Retry-After": "600"})
    sender.add("/date", 503, {"Retry-After": format_datetime(start + timedelta(hours=1), usegmt=True)})
    sender.add("/unsaid", 429)
    sender.add("/broken", 500)
    sender.queue(*sender.ids, *sender.ids)
    assert deliver_after(100) == {"/seconds": 1, "/date": 1, "/unsaid": 1, "/broken": 2}
    assert sender.webhook("/date").paused_until == start + timedelta(hours=1)
    receiver.replies.clear()
    assert deliver_after(699) == {"/seconds": 1, "/date": 1, "/unsaid": 3, "/broken": 4}
    assert deliver_after(700)["/seconds"] == 3
    assert sender.attempts("/seconds") == [("delivered", 2), ("delivered", 1)]
    refused, retried, _ = (headers["webhook-id"] for headers, _ in receiver.at("/seconds"))
    assert retried == refused

    assert sender.attempts("/date") == [("pending", 1), ("pending", 0)]
    managing.enable(sender.database, "p", sender.ids["/date"])
    assert deliver_after(700)["/date"] == 3


def test_a_receiver_that_always_asks_for_a_pause_is_given_up_on(sender, receiver, monkeypatch):
    sender.add("/busy", 429, {"Retry-After": "1"})
    sender.queue("/busy")
    for day in range(1, 12):
        later = datetime.now(UTC) + timedelta(days=day)
        monkeypatch.setattr("syncpoint.notify.delivery.now", lambda later=later: later)
        sender.deliver()
    assert sender.attempts("/busy") == [("failed", 9)]


def test_a_disabled_webhook_shows_on_the_dashboard_and_in_the_metrics(server, receiver):
    receiver.replies["/archived"] = (410, {})
    server.add_points("archived", points([1]))
    hook = server.api("POST", "projects/archived/webhooks", 201, json={"url": f"{receiver.url}/archived"})
    server.api("POST", f"projects/archived/webhooks/{hook['id']}/test", 202)
    wait_for(lambda: server.items("archived", "webhooks")[0]["disabled_at"], "the 410")
    assert "syncpoint_disabled_webhooks 1" in server.http.get("/metrics").text
    for path in ("/", "/projects/archived"):
        assert "A webhook of archived is disabled" in server.http.get(path).text
    server.api("DELETE", f"projects/archived/webhooks/{hook['id']}", 204)
    assert "is disabled" not in server.http.get("/projects/archived").text


def test_a_webhook_from_before_they_could_be_disabled_still_gets_its_message(database_url, receiver):
    database, today = Database(database_url), datetime.now(UTC)
    webhook = {"url": f"{receiver.url}/old", "format": "json", "all_branches": False, "secret": "whsec_AAAA"}
    message = {"body": "{}", "attempts": 1, "due_at": today, "delivered": False, "created_at": today}
    with database.engine.begin() as connection:
        command.upgrade(alembic_config(connection), "0006")
        (old := MetaData()).reflect(connection)
        for table, row in (
            ("projects", {"id": 1, "name": "p", "main_branch": "main", "badges": False}),
            ("webhooks", {"id": "w", "project_id": 1, "created_at": today, **webhook}),
            ("deliveries", {"id": "msg_old", "webhook_id": "w", **message}),
        ):
            connection.execute(old.tables[table].insert().values(row))
    migrate(database)
    Sender(database, receiver).deliver()
    assert [headers["webhook-id"] for headers, _ in receiver.at("/old")] == ["msg_old"]
