"""Calls a Syncpoint server's API, and retries while the server is unavailable."""

import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2

from syncpoint.cli.common import CommandError, read_settings
from syncpoint.contract.alerts import Alert
from syncpoint.contract.bisection import Bisection, BisectionUpdate
from syncpoint.contract.data_files import MAX_DATA_FILES, DataIds
from syncpoint.contract.history import HistoryItem
from syncpoint.contract.job import Job, JobSummary, Page
from syncpoint.contract.job_search import Cancelled
from syncpoint.contract.metrics import METRICS
from syncpoint.contract.spec import JobSpec
from syncpoint.sources.archive import Tree

_TIMEOUT_SECONDS = 30
_UPLOAD_SECONDS = 300
# Long enough for a server to restart. One that never answered gets less: the URL may be wrong.
_RETRY_SECONDS = 60
_FIRST_CONTACT_SECONDS = 3
# In CI nobody is there to try again.
_UNATTENDED_RETRY_FACTOR = 5
_PAGE_SIZE = 1_000
_UNAVAILABLE = (502, 503, 504)
_NO_SUCH_ROUTE = "There is nothing at this address."

Parsed = TypeVar("Parsed")


class ClientError(CommandError):
    def __init__(
        self, message: str, fields: Sequence[dict[str, str]] = (), mapping: Sequence[dict[str, Any]] = ()
    ) -> None:
        super().__init__(message)
        self.fields = fields
        # How a refused import was read.
        self.mapping = mapping


class UnreachableError(ClientError):
    pass


class Client:
    def __init__(self, url: str, token: str, is_unattended: bool = False) -> None:
        if not url.startswith(("http://", "https://")):
            raise ClientError(f"SYNCPOINT_URL should start with http:// or https://, but it is {url!r}.")
        if not (token.isascii() and token.isprintable()):
            raise ClientError("SYNCPOINT_TOKEN contains characters that no token has.")
        # The login URL is the one that people have at hand.
        self.url = url.partition("/login?")[0].rstrip("/")
        headers = {"Authorization": f"Bearer {token}", "User-Agent": "syncpoint"}
        self._http = httpx2.Client(headers=headers, timeout=_TIMEOUT_SECONDS)
        self._has_answered = False
        self._retry_factor = _UNATTENDED_RETRY_FACTOR if is_unattended else 1
        # Called before each retry. It may raise an exception to stop.
        self.on_retry: Callable[[], None] = lambda: None

    def upload(self, tree: Tree) -> None:
        """Uploads a source tree, unless the server already has it."""
        if not self._send("GET", f"{self.url}/api/v1/sources/{tree.describe().id}").is_success:
            self._call("POST", "sources", bytes, content=tree.to_archive(), timeout=_UPLOAD_SECONDS)

    def missing_data(self, ids: Sequence[str]) -> list[str]:
        """Returns those of the data files that the server lacks."""
        missing = []
        for start in range(0, len(ids), MAX_DATA_FILES):
            asked = {"ids": ids[start : start + MAX_DATA_FILES]}
            try:
                missing += self._call("POST", "data/missing", DataIds.model_validate_json, json=asked).ids
            except ClientError as error:
                if error.message != _NO_SUCH_ROUTE:
                    raise
                raise ClientError(f"{self.url} takes no data files. Is it older than this client?") from None
        return missing

    def put_data(self, data_id: str, size: int, content: Iterable[bytes]) -> None:
        """Streams a data file. A retry iterates over `content` again."""
        headers = {"Content-Length": str(size)}
        self._call("PUT", f"data/{data_id}", bytes, content=content, headers=headers, timeout=_UPLOAD_SECONDS)

    def submit(self, spec: JobSpec) -> list[str]:
        """Submits a job, and returns one job id for each of its devices."""
        first = self.submit_once(spec)
        return [first.id, *(other.id for other in first.siblings)]

    def submit_once(self, spec: JobSpec, key: str | None = None) -> Job:
        """Returns the earlier job if the key was used before. That also makes a retry safe."""
        headers = {"Idempotency-Key": key or secrets.token_hex(16)}
        return self._job("POST", "jobs", json=spec.document(), headers=headers)

    def check_may_upload(self, project: str) -> None:
        """Raises ClientError unless `upload_job` would be let in."""
        try:
            self.upload_job(project, b"{}")
        except ClientError as error:
            if error.message == _NO_SUCH_ROUTE:
                raise ClientError(
                    f"{self.url} takes no uploaded jobs. Is it older than this client?"
                ) from None
            # The server checks the caller and the project first, and only then names the missing field.
            if not any(field["field"] == "job" for field in error.fields):
                raise

    def upload_job(self, project: str, upload: bytes) -> JobSummary:
        """Stores a job that was measured here. A retry is safe, since a second upload adds nothing."""
        path = f"{_project_path(project)}/jobs"
        return self._call(
            "POST", path, JobSummary.model_validate_json, content=upload, timeout=_UPLOAD_SECONDS
        )

    def html(self, job_id: str) -> bytes:
        return self._call("GET", f"{_path_of(job_id)}/html", bytes, timeout=_UPLOAD_SECONDS)

    def page_of(self, job_id: str) -> str:
        return f"{self.url}/jobs/{job_id}"

    def project_page(self, project: str) -> str:
        return f"{self.url}/{_project_path(project)}"

    def job(self, job_id: str, samples: bool = True, diagnosis: bool = True) -> Job:
        return self._job("GET", _path_of(job_id), params={"samples": samples, "diagnosis": diagnosis})

    def summary(self, job_id: str) -> JobSummary:
        return self._call("GET", f"{_path_of(job_id)}/summary", JobSummary.model_validate_json)

    def trace(self, job_id: str, position: int) -> bytes:
        return self._call("GET", f"{_path_of(job_id)}/results/{position}/trace", bytes)

    def cancel(self, job_id: str) -> Job:
        return self._job("POST", f"{_path_of(job_id)}/cancel", params={"results": False})

    def cancel_all(self, project: str | None, submitter: str | None) -> int:
        wanted = {"project": project, "submitter": submitter}
        return self._call("POST", "jobs/cancel", Cancelled.model_validate_json, json=wanted).cancelled

    def import_file(self, project: str, data: bytes, choices: dict[str, Any]) -> bytes:
        """Imports a file. A retry is safe, since a second import adds nothing."""
        path = f"{_project_path(project)}/imports"
        return self._call("POST", path, bytes, params=choices, content=data, timeout=6 * _UPLOAD_SECONDS)

    def start_demo(self, project: str) -> list[str]:
        return self._call("POST", f"{_project_path(project)}/demo", Page[str].model_validate_json).items

    def alerts(self, project: str) -> bytes:
        return self._call("GET", f"{_project_path(project)}/alerts", bytes)

    def alert(self, alert_id: int) -> Alert:
        return self._call("GET", f"alerts/{alert_id}", Alert.model_validate_json)

    def open_alerts(self, project: str) -> list[Alert]:
        return self._every(f"{_project_path(project)}/alerts", Page[Alert], status="open")

    def history(self, project: str, branch: str, metric: str) -> list[HistoryItem]:
        """Is empty for a project that does not exist yet."""
        path = f"{_project_path(project)}/history"
        if self._send("GET", f"{self.url}/api/v1/{path}", params={"limit": 1}).status_code == 404:
            return []
        return self._every(path, Page[HistoryItem], branch=branch, metric=metric, excluded=True)

    def put_bisection(self, project: str, bisection_id: str, update: BisectionUpdate) -> Bisection:
        path = f"{_project_path(project)}/bisections/{bisection_id}"
        return self._call("PUT", path, Bisection.model_validate_json, json=update.model_dump(mode="json"))

    def _every(self, path: str, kind: type[Page[Parsed]], **params: Any) -> list[Parsed]:
        page = self._call("GET", path, kind.model_validate_json, params=params | {"limit": _PAGE_SIZE})
        items = page.items
        while page.next:
            further = {"limit": _PAGE_SIZE, "cursor": page.next}
            items += (
                page := self._call("GET", path, kind.model_validate_json, params=params | further)
            ).items
        return items

    def _job(self, method: str, path: str, **options: Any) -> Job:
        job = self._call(method, path, Job.model_validate_json, **options)
        # A newer server may have more.
        for result in job.results:
            result.keep_metrics(METRICS)
        return job

    def _call(self, method: str, path: str, read: Callable[[bytes], Parsed], **options: Any) -> Parsed:
        response = self._send(method, f"{self.url}/api/v1/{path}", **options)
        if response.status_code == 401:
            raise ClientError(f"{self.url} does not know the token in SYNCPOINT_TOKEN. It may have expired.")
        try:
            if response.is_success:
                return read(response.content)
            error = response.json()
            raise ClientError(error["message"], error.get("fields", ()), error.get("mapping", ()))
        except (ValueError, KeyError, TypeError):
            hint = " A proxy may be limiting the size of requests." if response.status_code == 413 else ""
            raise ClientError(
                f"{self.url} answered {response.status_code}, and not as Syncpoint does.{hint}"
            ) from None

    def _send(self, method: str, url: str, **options: Any) -> httpx2.Response:
        began = time.monotonic()
        while True:
            message = None
            try:
                response = self._http.request(method, url, **options)
            except httpx2.InvalidURL as error:
                raise ClientError(f"SYNCPOINT_URL is not a valid URL: {error}") from error
            except httpx2.TransportError as error:
                problem = str(error) or type(error).__name__
            else:
                is_throttled = response.status_code == 429 and "retry-after" in response.headers
                if not (is_throttled or response.status_code in _UNAVAILABLE):
                    self._has_answered = True
                    return response
                if message := _message_in(response):
                    # The error is Syncpoint's own, so the URL is right and a retry may succeed.
                    self._has_answered = True
                problem = f"it answered {response.status_code}"
            seconds = _RETRY_SECONDS if self._has_answered else _FIRST_CONTACT_SECONDS
            if time.monotonic() > began + self._retry_factor * seconds:
                if message:
                    raise ClientError(message)
                raise UnreachableError(
                    f"Cannot reach {self.url}: {problem}. Is it running, and is SYNCPOINT_URL right?"
                )
            self.on_retry()
            time.sleep(0.5)


def connect(is_unattended: bool = False) -> Client:
    settings = read_settings()
    if not settings.token:
        raise CommandError("Set SYNCPOINT_TOKEN to a token. The server prints one in its login URL.")
    return Client(settings.url, settings.token, is_unattended)


def _message_in(response: httpx2.Response) -> str | None:
    try:
        return str(response.json()["message"])
    except (ValueError, KeyError, TypeError):
        return None


def _project_path(project: str) -> str:
    return f"projects/{quote(project, safe='')}"


def _path_of(job_id: str) -> str:
    return f"jobs/{quote(job_id, safe='')}"
