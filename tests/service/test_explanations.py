"""Histories put together from results that were recorded on a GPU."""

from datetime import timedelta

import pytest

from syncpoint.contract.alerts import Alert
from syncpoint.diagnose.host_metrics import count_metric
from syncpoint.jobs import attempts
from syncpoint.notify import alert_notifications, messages
from tests.support import recordings, webhooks
from tests.support.histories import Worker, altered, noisy
from tests.support.peaks import training
from tests.support.service import wait_for

BENCHMARK = {"name": "step", "stmt": "old"}


@pytest.fixture(scope="module")
def stalling():
    return recordings.result("item_for_progress_bar")


@pytest.fixture(scope="module")
def clean():
    return recordings.result("item_for_progress_bar, fixed")


def store(server, project, results, new_code_from=None):
    worker = Worker(server)
    for number, result in enumerate(results):
        is_new = new_code_from is not None and number >= new_code_from
        worker.store(project, number, result, BENCHMARK | {"stmt": "new" if is_new else "old"})
    return {alert["metric"]: alert for alert in server.items(project, "alerts")}


def test_a_new_stall_is_blamed_on_the_code_with_its_line(server, clean, stalling):
    alert = store(server, "stall", [clean] * 8 + [stalling] * 3, new_code_from=8)["stalls"]
    assert (alert["commit"], alert["before"], alert["ratio"]) == ("c8", 0, None)
    assert alert["explanation"]["cause"] == "code"
    assert alert["explanation"]["summary"].startswith("New stall: value read back at line ")


@pytest.mark.parametrize(("new_code_from", "cause"), [(None, "environment"), (8, "either")])
def test_a_new_driver_is_named(server, clean, new_code_from, cause):
    after = [altered(clean, {"busy": 1.2, "gpu": 1.2}, driver="999")] * 3
    alerts = store(server, f"driver-{cause}", [clean] * 8 + after, new_code_from)
    assert list(alerts) == ["busy"] and alerts["busy"]["explanation"]["cause"] == cause
    assert alerts["busy"]["explanation"]["environment"] == [f"Driver {clean.environment['driver']} → 999"]


@pytest.mark.parametrize("environment", [{}, {"driver": "999"}])
def test_an_alert_on_memory_names_the_line_that_grew(server, environment):
    grown = altered(training(hidden=600, first_line=11), {"busy": 1.2}, **environment)
    alerts = store(server, f"memory-{len(environment)}", [training()] * 8 + [grown] * 3, new_code_from=8)
    sentence = "src/model.py:12 holds 200 MiB more at the peak, in activations (400 MiB → 600 MiB)."
    assert sentence in alerts["memory"]["explanation"]["summary"]
    assert sentence not in str(alerts["busy"]["explanation"])
    assert "<code>h = net.encode(x)</code>" in server.http.get(f"/alerts/{alerts['memory']['id']}").text
    both = [Alert.model_validate(alert) for alert in alerts.values()]
    assert messages.of_alerts("slack", "opened", both, server.url)["text"].count(sentence) == 1


def test_work_has_a_history_but_no_alert_and_no_row_of_its_own(server, clean):
    def working(flops):
        result = clean.model_copy(deep=True)
        result.metrics |= {"flops": count_metric([flops]), "efficiency": count_metric([flops / 1e10])}
        return result

    assert store(server, "work", [working(4e9)] * 8 + [working(2e9)] * 4, new_code_from=8) == {}
    [row] = server.items("work", "trends")
    assert server.items("work", "trends", metric="efficiency")[0]["clear"]
    address = f"/series/{row['series']}?metric=efficiency"
    page = server.http.get(address).text
    assert row["metric"] == "busy" and "efficiency is 20%" in page and "have no efficiency" not in page
    Worker(server).store("work", 12, clean, BENCHMARK)
    assert "The latest results have no efficiency" in server.http.get(address).text


def test_wall_alerts_only_within_a_host_and_once_for_all_hosts(server, clean):
    def on(host, scales):
        return [altered(clean, {"wall": scale}, host=host) for scale in scales]

    assert store(server, "moved", on("a", noisy((1, 10))) + on("b", noisy((1.4, 6)))) == {}
    turns = zip(on("a", noisy((1, 9), (1.3, 4))), on("b", noisy((2, 9), (2.6, 4), seed=1)), strict=True)
    store(server, "turns", [result for pair in turns for result in pair], new_code_from=18)
    [alert] = server.items("turns", "alerts")
    assert (alert["metric"], alert["commit"], alert["explanation"]["environment"]) == ("wall", "c18", [])

    worker, slow = Worker(server), on("b", noisy((2.6, 5), seed=2))
    turns = zip(on("a", noisy((1, 5), seed=3)), slow, strict=True)
    for number, result in enumerate([result for pair in turns for result in pair], 26):
        worker.store("turns", number, result, BENCHMARK)
    assert [(one["id"], one["status"], one["host"]) for one in server.items("turns", "alerts")] == [
        (alert["id"], "open", "b")
    ]


def test_a_step_within_the_difference_between_two_gpus_is_no_alert(server, clean):
    assert store(server, "slight", [clean] * 10 + [altered(clean, {"busy": 1.007})] * 6) == {}


def test_a_series_that_keeps_failing_says_so_until_it_succeeds(server, clean):
    worker, failed = Worker(server), clean.model_copy(update={"error": "Out of memory", "metrics": {}})
    healths = []
    for number, result in enumerate([clean, failed, failed, clean]):
        worker.store("failing", number % 3, result, BENCHMARK)
        [row] = server.items("failing", "trends")
        healths.append((row["health"], row["failure"]))
    failure = "Out of memory"
    assert healths == [("reporting", None), ("reporting", failure), ("failing", failure), ("reporting", None)]


def test_a_benchmark_that_has_never_worked_is_listed_from_its_second_failure(server, clean):
    worker, failed = Worker(server), clean.model_copy(update={"error": "No such module", "metrics": {}})
    worker.store("never", 0, failed, BENCHMARK)
    assert server.items("never", "trends") == []
    worker.store("never", 1, failed, BENCHMARK)
    [row] = server.items("never", "trends")
    assert "No such module" in server.http.get(f"/series/{row['series']}").text
    worker.store("never", 2, clean, BENCHMARK)
    assert [(row["metric"], row["health"]) for row in server.items("never", "trends")] == [
        ("busy", "reporting")
    ]


def test_a_job_that_is_run_again_takes_its_run_out_of_the_point(server, clean):
    worker = Worker(server)
    worker.store("again", 0, clean, BENCHMARK)
    before = server.items("again", "history")
    claim = worker.begin("again", 0, altered(clean, {"wall": 3}), BENCHMARK)
    assert server.items("again", "history", metric="wall")[0]["runs"] == 2
    attempts.hand_back(worker.database, claim, "")
    assert server.items("again", "history") == before
    server.api("POST", f"jobs/{claim.job_id}/cancel")


def test_an_alert_that_a_requeued_job_opened_is_still_announced(server, clean):
    worker, slow = Worker(server), altered(clean, {"busy": 2})
    store(server, "requeued", [clean] * 8 + [slow] * 2)
    with webhooks.receiver() as receiver:
        hook = server.api("POST", "projects/requeued/webhooks", 201, json={"url": f"{receiver.url}/alerts"})
        claim = worker.begin("requeued", 10, slow, BENCHMARK)
        assert server.items("requeued", "alerts")
        attempts.hand_back(worker.database, claim, "")
        server.api("POST", f"jobs/{claim.job_id}/cancel")
        assert not server.items("requeued", "alerts")
        alert_notifications.Announcer(worker.database, server.url, timedelta(0)).queue_pending()
        worker.store("requeued", 10, slow, BENCHMARK)
        wait_for(lambda: receiver.at("/alerts"), "the notification", seconds=20)
        server.api("DELETE", f"projects/requeued/webhooks/{hook['id']}", 204)
