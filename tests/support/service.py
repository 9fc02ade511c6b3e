"""Real Syncpoint processes, driven as a user would. The benchmarks use this too."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time

import httpx2
import psutil

from tests.support.measuring_python import MEASURING_PYTHON

COMMAND = [sys.executable, "-m", "syncpoint.cli"]
FINAL = ("succeeded", "failed", "cancelled")
# Polling a server every 50 ms takes an eighth of a core, so a test's long wait polls less often.
# The benchmarks time their waits, and so keep the short pause.
_MOST_BACKOFF = 5 if "PYTEST_VERSION" in os.environ else 1


def wait_for(condition, what, seconds=90, pause=0.05):
    started = time.monotonic()
    while not (found := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, f"gave up waiting for {what}"
        time.sleep(pause * min(1 + waited, _MOST_BACKOFF))
    return found


def environment(**settings):
    """Without the settings of whoever runs the tests, which may name a real service or pull request."""
    theirs = ("SYNCPOINT_", "GITHUB_", "GH_", "GITLAB_", "CI_", "GIT_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    return inherited | {"SYNCPOINT_NOTIFY_AFTER_SECONDS": "0"} | settings


def _with_measuring_python(arguments):
    if MEASURING_PYTHON and arguments and arguments[0] in ("up", "worker", "measure", "profile", "tune"):
        arguments = (arguments[0], "--python", MEASURING_PYTHON, *arguments[1:])
    return map(str, arguments)


def run_cli(*arguments, cwd=None, stdin=None, **settings):
    return subprocess.run(
        [*COMMAND, *_with_measuring_python(arguments)],
        env=environment(**settings),
        cwd=cwd,
        input=stdin,
        capture_output=True,
        errors="replace",
        timeout=180,
    )


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Program:
    """One `syncpoint` command that keeps running."""

    def __init__(self, folder, *arguments, command=COMMAND, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._log = folder, folder / f"{arguments[0]}-{time.monotonic_ns()}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *_with_measuring_python(arguments)],
                env=environment(**settings),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def log(self):
        return self._log.read_text()

    def wait_for_log(self, pattern, **patience):
        def look():
            has_ended = self.process.poll() is not None
            found = re.search(pattern, self.log())
            assert found or not has_ended, self.log()
            return found

        return wait_for(look, repr(pattern), **patience)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def stop(self, number=signal.SIGINT):
        """As a terminal sends Ctrl-C: to the whole group."""
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()


class Service(Program):
    """`syncpoint up` or `syncpoint server` on a free port, with a client for it."""

    def __init__(self, folder, *arguments, port=0, **options):
        super().__init__(folder, *arguments, "--port", port, **options)
        try:
            self.login_url, self.url, self.token = self.wait_for_log(
                r"((http://\S+)/login\?token=(\S+))"
            ).groups()
        except BaseException:
            self.stop()
            raise
        # It is plain HTTP, so loading the certificates would only cost time.
        self.http = httpx2.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {self.token}"}, timeout=60, verify=False
        )
        self.client_settings = {"SYNCPOINT_URL": self.url, "SYNCPOINT_TOKEN": self.token}

    def submit(self, *benchmarks, project="tests", **fields):
        named = [{"name": f"benchmark-{index}"} | benchmark for index, benchmark in enumerate(benchmarks)]
        body = json.dumps({"project": project, "benchmarks": named, **fields})
        response = self.http.post("/api/v1/jobs", content=body)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def job(self, job_id, samples=False):
        return self.http.get(f"/api/v1/jobs/{job_id}", params={"samples": samples}).raise_for_status().json()

    def wait(self, job_id, seconds=120):
        summary = f"jobs/{job_id}/summary"
        wait_for(lambda: self.api("GET", summary)["status"] in FINAL, f"job {job_id} to end", seconds)
        return self.job(job_id, samples=True)

    def wait_for_output(self, job_id, pattern):
        return wait_for(lambda: re.search(pattern, self.job(job_id)["output"]), repr(pattern))

    def run(self, *benchmarks, **fields):
        return self.wait(self.submit(*benchmarks, **fields), seconds=600)

    def api(self, method, path, expected=200, **options):
        response = self.http.request(method, f"/api/v1/{path}", **options)
        assert response.status_code == expected, response.text
        return response.json() if response.content else None

    def items(self, project, kind, **query):
        return self.api("GET", f"projects/{project}/{kind}", params=query)["items"]

    def add_points(self, project, points, **fields):
        return self.api("POST", f"projects/{project}/points", json={"points": points, **fields})

    def result(self, **benchmark):
        job = self.run(benchmark)
        assert job["status"] == "succeeded", (job["error"], job["results"][0]["traceback"], job["output"])
        return job["results"][0]


def medians(result):
    return {name: metric["median"] for name, metric in result["metrics"].items()}


def kinds(remarks):
    return [remark["kind"] for remark in remarks]
