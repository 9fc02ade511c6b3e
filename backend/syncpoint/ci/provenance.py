"""Which commit, branch and pull request are being measured."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from syncpoint.ci.git import Git
from syncpoint.report.units import printable

_LONGEST_NAME = 200
_HOST, _PATH = r"[a-z0-9][a-z0-9.-]{0,250}", r"(?P<path>[\w%~][\w%~./-]{0,500})"
_ON_THE_WEB = re.compile(
    rf"(?P<scheme>https?)://(?:[^/]*@)?(?P<host>{_HOST}(?::[1-5]?\d{{2,4}})?)/{_PATH}", re.A | re.I
)
_OVER_SSH = re.compile(rf"(?:ssh://)?\w+@(?P<host>{_HOST})(?::\d+/|[:/]){_PATH}", re.A | re.I)


class Provenance(NamedTuple):
    commit: str | None = None
    commit_time: datetime | None = None
    branch: str | None = None
    pull_request: int | None = None
    submitter: str | None = None
    repository: str | None = None


class _Told(NamedTuple):
    """By a CI service's variables."""

    # What it meant to check out. For a pull request that may be a merge, made just for this run.
    checked_out: str | None = None
    pushed: str | None = None
    branch: str | None = None
    pull_request: int | None = None


def find(git: Git, environ: Mapping[str, str]) -> Provenance:
    told, head = _from_github(environ) or _from_gitlab(environ) or _Told(), git.commit("HEAD")
    commit, branch = told.pushed or told.checked_out or head, told.branch or git.branch()
    # A later step may have checked out something else, which is then not that branch's latest.
    if told.checked_out and git.commit(told.checked_out) not in (None, head):
        commit, branch = head, (told.branch if told.pull_request else git.branch())
    time = (git.commit_time(commit) or git.commit_time("HEAD")) if commit else None
    actor = environ.get("GITHUB_ACTOR") or environ.get("GITLAB_USER_LOGIN") or git.setting("user.name") or ""
    submitter = " ".join(printable(actor).split())[:_LONGEST_NAME] or None
    return Provenance(commit, time, branch, told.pull_request, submitter, _repository(git, environ))


def _repository(git: Git, environ: Mapping[str, str]) -> str | None:
    """Its web address. A remote's may be one for SSH, or hold a password."""
    on_github = "/".join(environ.get(name, "") for name in ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY"))
    for address in (on_github, environ.get("CI_PROJECT_URL"), git.setting("remote.origin.url")):
        if found := _ON_THE_WEB.fullmatch(address or ""):
            return f"{found['scheme']}://{found['host']}/{found['path']}"
        if found := _OVER_SSH.fullmatch(address or ""):
            return f"https://{found['host']}/{found['path']}"
    return None


def _from_github(environ: Mapping[str, str]) -> _Told | None:
    if not (environ.get("GITHUB_ACTIONS") or environ.get("GITHUB_SHA")):
        return None
    reference, pull_request = environ.get("GITHUB_REF", ""), _github_event(environ).get("pull_request") or {}
    numbered = re.fullmatch(r"refs/pull/(\d+)/\w+", reference)
    name = environ.get("GITHUB_REF_NAME") or reference.removeprefix("refs/heads/")
    name = "" if reference.startswith("refs/tags/") else name
    return _Told(
        checked_out=environ.get("GITHUB_SHA"),
        pushed=pull_request.get("head", {}).get("sha") if numbered else None,
        branch=environ.get("GITHUB_HEAD_REF") or (f"pull/{numbered[1]}" if numbered else name),
        pull_request=int(numbered[1]) if numbered else pull_request.get("number"),
    )


def _github_event(environ: Mapping[str, str]) -> dict[str, Any]:
    try:
        return dict(json.loads(Path(environ["GITHUB_EVENT_PATH"]).read_bytes()))
    except (KeyError, OSError, TypeError, ValueError):
        return {}


def _from_gitlab(environ: Mapping[str, str]) -> _Told | None:
    if not (environ.get("GITLAB_CI") or environ.get("CI_COMMIT_SHA")):
        return None
    names = ("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH", "CI_COMMIT_REF_NAME")
    number = environ.get("CI_MERGE_REQUEST_IID", "")
    return _Told(
        checked_out=environ.get("CI_COMMIT_SHA"),
        pushed=environ.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA"),
        branch=None if environ.get("CI_COMMIT_TAG") else next(filter(None, map(environ.get, names)), None),
        pull_request=int(number) if number.isdecimal() else None,
    )
