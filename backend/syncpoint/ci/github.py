"""Reports to GitHub Actions: annotations, the step summary, and one comment on the pull request."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import httpx2

from syncpoint.ci import CiError
from syncpoint.contract.job import Job
from syncpoint.contract.result import Result
from syncpoint.report import comparison, gate, markdown, memory_change

# GitHub's limits. A comment's is in characters, of which UTF-8 never has more than bytes.
_MAX_COMMENT_BYTES = 65_536
_MAX_SUMMARY_BYTES = 2**20
_MAX_PER_PAGE = 100

_UNCHECKED_TITLE = "Syncpoint did not check this change"
_MAX_PAGES = 100
_TIMEOUT_SECONDS = 20


def annotations(job: Job) -> list[str]:
    """Returns workflow commands. GitHub shows ten of each level, so stalls come first, one for each line."""
    stalls: dict[object, str] = {}
    grown: dict[object, str] = {}
    others, skipped = [], []
    for label, result in zip(comparison.labels(job.results), job.results, strict=True):
        compared = result.comparison
        for stall in compared.stalls if compared else ():
            if compared and stall.change == "gained":
                finding, is_gated = stall.finding, getattr(compared.metrics.get("stalls"), "verdict", True)
                message = f"{label}: {finding.message}" + (f"\nFix: {finding.fix}" if finding.fix else "")
                location = (finding.file, finding.line) if finding.file else (result.file, result.line)
                command = _command(
                    "error" if is_gated else "warning", *location, comparison.stall_title(stall), message
                )
                stalls.setdefault(location, command)
        if result.is_skipped:
            skipped.append(
                _command("warning", result.file, result.line, "Not measured", f"{label}: {result.error}")
            )
        elif error := result.error or (compared and compared.error):
            others.append(
                _command("error", result.file, result.line, "Benchmark failed", f"{label}: {error}")
            )
        elif compared and any(one.verdict == "slower" and one.threshold for one in compared.metrics.values()):
            message = f"{label}: {comparison.headline(compared)}"
            others.append(_command("error", result.file, result.line, "Benchmark is slower", message))
            for place, command in _grown_line(label, result).items():
                grown.setdefault(place, command)
        if compared and compared.outputs and compared.mismatch:
            level = "error" if compared.mismatch == "failed" else "warning"
            message = f"{label}: {compared.outputs.message}"
            others.append(_command(level, result.file, result.line, "Outputs differ", message))
    unmeasured = gate.unmeasured(job)
    first = [_command("warning", None, None, "Not measured", unmeasured)] if unmeasured else []
    return [*first, *stalls.values(), *others, *grown.values(), *skipped]


def _grown_line(label: str, result: Result) -> dict[object, str]:
    """Annotates the line that grew most, by its place, if memory failed the gate.

    It is a warning, so that it takes none of the ten errors, of which the benchmark has one already.
    """
    compared = result.comparison
    if not (compared and compared.memory and compared.metrics["memory"].verdict == "slower"):
        return {}
    lines = [line for line in memory_change.named(compared.memory) if line.file and result.file]
    return {
        (line.file, line.line): _command(
            "warning",
            line.file,
            line.line,
            "Holds more memory",
            f"{label}: {memory_change.line_sentence(line)}",
        )
        for line in lines[:1]
    }


def why_unchecked(job: Job, environ: Mapping[str, str]) -> str | None:
    """Explains why a run passed without checking the change that triggered it, if it did."""
    event, suite = environ.get("GITHUB_EVENT_NAME", ""), job.spec.get("suite")
    if job.gate != "passed" or event not in ("pull_request", "pull_request_target", "merge_group"):
        return None
    if event != "merge_group" and not job.spec.get("pull_request"):
        return "The workflow checked out other code than the pull request's, and only that was measured."
    if isinstance(suite, dict) and not suite.get("base"):
        return "No base was given, so nothing was compared and no regression could fail this run."
    return None


def unchecked_annotation(reason: str) -> str:
    return _command("warning", None, None, _UNCHECKED_TITLE, reason)


def _command(level: str, file: str | None, line: int | None, title: str, message: str) -> str:
    given = {"file": file, "line": line, "title": title}
    properties = ",".join(f"{name}={_escaped(str(value), ':,')}" for name, value in given.items() if value)
    return f"::{level} {properties}::{_escaped(message)}"


def _escaped(text: str, also: str = "") -> str:
    return text.translate({ord(special): f"%{ord(special):02X}" for special in f"%\r\n{also}"})


def write_summary(job: Job, job_url: str, file: Path, unchecked: str | None = None) -> None:
    try:
        with file.open("ab") as summary:
            if unchecked:
                summary.write(f"\n### ⚠️ {_UNCHECKED_TITLE}\n\n{unchecked}\n".encode())
            room = _MAX_SUMMARY_BYTES - summary.tell() - 1
            summary.write(b"\n" + markdown.report(job, job_url, room).encode())
    except OSError as error:
        raise CiError(f"The step summary could not be written: {error}") from error


def comment(job: Job, job_url: str, key: str, environ: Mapping[str, str]) -> None:
    """Creates or updates the pull request's comment for this project and key."""
    if not (token := environ.get("GITHUB_TOKEN") or environ.get("GH_TOKEN")):
        raise CiError("No comment was made on the pull request, since GITHUB_TOKEN is not set.")
    marker = f"<!-- syncpoint {hashlib.sha256(f'{job.project}/{key}'.encode()).hexdigest()[:16]} -->\n"
    body = {"body": marker + markdown.report(job, job_url, _MAX_COMMENT_BYTES - len(marker))}
    issues = f"repos/{environ.get('GITHUB_REPOSITORY')}/issues"
    thread = f"{issues}/{job.spec['pull_request']}/comments"
    headers = {
        "Authorization": f"Bearer {token}",
        "Accept": "application/vnd.github+json",
        "X-GitHub-Api-Version": "2022-11-28",
    }
    api = environ.get("GITHUB_API_URL") or "https://api.github.com"
    try:
        with httpx2.Client(base_url=api, headers=headers, timeout=_TIMEOUT_SECONDS) as http:
            marked = (
                one for one in _comments(http, thread) if (one.get("body") or "").startswith(marker.strip())
            )
            earlier = next((one for one in marked if _is_ours(http, one)), None)
            updated = http.patch(f"{issues}/comments/{earlier['id']}", json=body) if earlier else None
            # Someone may have deleted it since.
            answer = (
                updated
                if updated is not None and updated.status_code != 404
                else http.post(thread, json=body)
            )
            answer.raise_for_status()
    except httpx2.HTTPStatusError as error:
        raise CiError(f"No comment was made on the pull request. {_refusal(error.response)}") from error
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, AttributeError, TypeError) as error:
        # Only the type is shown, since some of these errors' messages contain the token.
        raise CiError(
            f"No comment was made on the pull request: {api} failed ({type(error).__name__})."
        ) from error


def _comments(http: httpx2.Client, thread: str) -> Iterator[dict[str, Any]]:
    address = f"{thread}?per_page={_MAX_PER_PAGE}"
    for _ in range(_MAX_PAGES):
        page = http.get(address).raise_for_status()
        yield from page.json()
        address = page.links.get("next", {}).get("url", "")
        # The token must not be sent to another host.
        if not address.startswith(str(http.base_url)):
            return


def _is_ours(http: httpx2.Client, found: dict[str, Any]) -> bool:
    """Checks the author, since a person may paste our comment with its marker. A workflow writes as a bot."""
    author = found.get("user") or {}
    return author.get("type") != "User" or http.get("user").json().get("login") == author.get("login")


def _refusal(response: httpx2.Response) -> str:
    if response.status_code in (403, 404) and "rate limit" not in response.text:
        return (
            f"GitHub answered {response.status_code}: the token may not write there. A fork's token is "
            "read-only; otherwise give the job the permission `pull-requests: write`."
        )
    return f"GitHub answered {response.status_code}: {response.text[:200]}"
