import json

import pytest
from standardwebhooks import Webhook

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
