import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook

from tests.support.histories import noisy, points
from tests.support.service import wait_for

NAME = "<!channel> @here *a*"


@pytest.fixture
def receiver():
    """/flaky refuses its first message, and /stuck answers none."""
    received, released = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            is_first = not any(path == self.path for path, _, _ in received)
            received.append((self.path, dict(self.headers), body))
            if self.path == "/stuck":
                released.wait()
            self.send_response(503 if self.path == "/flaky" and is_first else 204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.05], daemon=True).start()
        listener.url = f"http://127.0.0.1:{listener.server_port}"
        listener.at = lambda path: [(headers, body) for one, headers, body in received if one == path]
        yield listener
        released.set()
        listener.shutdown()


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
