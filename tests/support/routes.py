"""The app's routes, and a server on which each can be requested."""

import itertools
import re

from fastapi.routing import iter_route_contexts

from syncpoint.api import context
from syncpoint.jobs.workers import WorkerInfo, seen, sign_out
from syncpoint.server.app import create_app
from syncpoint.settings import Settings
from syncpoint.sources.archive import File, Tree
from syncpoint.store.database import Database
from tests.support import accounts, recordings
from tests.support.histories import noisy, points
from tests.support.service import Service

PROJECT = "recorded"
JOB = {"project": PROJECT, "benchmarks": [{"name": "b", "stmt": "pass"}]}


def new_app():
    return create_app(context.Service(None, None, Settings.from_environment()), ())


def every_route():
    routes = iter_route_contexts(new_app().routes)
    return [(method, route.path) for route in routes for method in sorted(route.methods)]


class Site:
    """A server with one of everything that a path can name."""

    def __init__(self, server, database_url):
        self.server, self._numbers, self._database = server, itertools.count(), Database(database_url)
        self.job = job = recordings.store(database_url, recordings.load("item"))
        server.add_points(PROJECT, points(noisy((1, 20), (1.5, 10))))
        server.api("PATCH", f"projects/{PROJECT}", json={"badges": True, "share_links": True})
        [alert], history = server.items(PROJECT, "alerts"), server.items(PROJECT, "history", benchmark="step")
        archive = Tree([("a.py", File(b"", "file"))]).to_archive()
        ends = {"good": {"commit": "a" * 40, "position": 0}, "bad": {"commit": "b" * 40, "position": 1}}
        self._lasting = {
            "bisection_id": server.api("PUT", f"projects/{PROJECT}/bisections/{'c' * 16}", json=ends)["id"],
            "project": PROJECT,
            "job_id": job,
            "position": 0,
            "number": 1,
            "alert_id": alert["id"],
            "series_id": alert["series"],
            "point_id": history[0]["id"],
            "data_id": "0" * 64,
            "source_id": server.api("POST", "sources", content=archive)["id"],
        }
        self._invited = server.api("POST", "users", 201, json={"name": "invited"})["name"]

    def address(self, path, owner):
        return re.sub(r"{([\w:]+)}", lambda name: str(self._value(name[1], path, owner)), path)

    def stopped_worker(self):
        seen(self._database, worker := WorkerInfo(f"w{next(self._numbers)}", "H100"))
        self.server.api("PATCH", f"workers/{worker.name}", json={"paused": True})
        sign_out(self._database, worker)
        return worker.name

    def request(self, client, method, path, owner):
        address = self.address(path, owner)
        extras = {
            ("DELETE", "/api/v1/projects/{project}"): {"params": {"dry_run": True}},
            ("GET", "/projects/{project}/benchmark"): {"params": {"name": "step"}},
            ("POST", "/api/v1/jobs"): {"json": JOB},
            ("POST", "/api/v1/jobs/cancel"): {"json": {"project": PROJECT}},
            ("POST", "/login"): {"data": {"token": self.server.token}},
            ("GET", "/api/v1/comparison"): {"params": {"baseline": self.job, "candidate": f"{self.job}/0"}},
        }
        return client.request(method, address, **extras.get((method, path), {}))

    def _value(self, name, path, owner):
        """What a request may use up is made anew for each."""
        match name:
            case "name":
                return {"static": "page.js", "examples": "matmul"}.get(path.split("/")[1], self._invited)
            case "name:path":
                return self.stopped_worker()
            case "link_id":
                return self._add("share-links", job=self.job)
            case "secret" if path.startswith("/shared"):
                link = self.server.api("POST", f"projects/{PROJECT}/share-links", 201, json={"job": self.job})
                return link["url"].rpartition("/")[2]
            case "secret":
                link = self.server.api("POST", f"users/{self._invited}/invitation", 201)["invitation"]
                return link["url"].rpartition("/")[2]
            case "token_id":
                return accounts.new_token(owner, role="viewer")["id"]
            case "deletion_id":
                self.server.add_points(PROJECT, points([1.0], benchmark=(junk := f"b{next(self._numbers)}")))
                return self.server.api("DELETE", f"projects/{PROJECT}/benchmarks?name={junk}")["id"]
            case "import_id":
                file = f"name,commit,time (s)\nundone,c{next(self._numbers)},1"
                return self.server.api("POST", f"projects/{PROJECT}/imports", content=file)["id"]
            case "note_id":
                return self._add("notes", text="A note")
            case "schedule_id":
                return self._add(
                    "schedules", job=self.job, name=f"s{next(self._numbers)}", start="2999-01-01"
                )
            case "webhook_id":
                return self._add("webhooks", url=f"{self.server.url}/healthz")
        return self._lasting[name]

    def _add(self, kind, **fields):
        return self.server.api("POST", f"projects/{PROJECT}/{kind}", 201, json=fields)["id"]


def running_site(folder):
    with Service(folder, "server", SYNCPOINT_DATABASE_URL=(url := f"sqlite:///{folder}/walk.db")) as server:
        yield Site(server, url)
