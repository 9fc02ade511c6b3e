"""Runs git commands in one repository."""

import os
import re
import subprocess
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Self

from syncpoint.ci import CiError

_DEEPEN = (
    "This clone is shallow. Deepen it with `git fetch --unshallow`; or set `fetch-depth: 0` for GitHub's "
    "actions/checkout, or `GIT_DEPTH: 0` on GitLab."
)


class Git:
    def __init__(self, root: Path, env: Mapping[str, str] | None = None) -> None:
        self.root, self._env = root, env or {}

    @classmethod
    def containing(cls, folder: Path) -> Self:
        try:
            top = cls(folder).run("rev-parse", "--show-toplevel")
        except CiError as error:
            raise CiError(
                f"The files to upload are chosen by git, so this must run in a repository. {error}"
            ) from None
        return cls(Path(top.removesuffix("\n")))

    def run(self, *arguments: str, stdin: str = "") -> str:
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self.root,
                env={**os.environ, **self._env},
                input=os.fsencode(stdin),
                capture_output=True,
            )
        except FileNotFoundError:
            raise CiError("git is not installed.") from None
        if done.returncode:
            raise CiError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
        return os.fsdecode(done.stdout)

    def listing(self, command: str, *arguments: str) -> list[str]:
        return self.run(command, "-z", *arguments).split("\0")[:-1]

    def commit(self, name: str) -> str | None:
        return self._try("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")

    def commit_time(self, name: str) -> datetime | None:
        commit = self.commit(name)
        time = commit and self._try("log", "-1", "--no-show-signature", "--format=%cI", commit, "--")
        return datetime.fromisoformat(time) if time else None

    def branch(self) -> str | None:
        return (self._try("symbolic-ref", "HEAD") or "").removeprefix("refs/heads/") or None

    def setting(self, name: str) -> str | None:
        return self._try("config", "--get", name)

    def default_branch(self) -> str:
        if remotes := self._try("symbolic-ref", "refs/remotes/origin/HEAD"):
            return remotes.removeprefix("refs/remotes/origin/")
        usual = (name for name in ("main", "master") if self.commit(f"refs/heads/{name}"))
        return next(usual, None) or self.branch() or "main"

    def merge_base(self, name: str) -> str:
        # A CI checkout has only the remote's branch, and a local copy may lag behind it. Given both,
        # git finds the later of the two commits at which HEAD left them.
        names = [name] if name.startswith("HEAD") else [name, f"refs/remotes/origin/{name}"]
        bases = list(filter(None, map(self.commit, names)))
        if bases and (merge_base := self._try("merge-base", "HEAD", *bases)):
            return merge_base
        if not self.commit("HEAD"):
            raise CiError("There is no commit yet, so there is no base to compare with.")
        problem = f"HEAD and {name} have no commit in common."
        if not bases:
            branch = name.removeprefix("origin/")
            problem = (
                f"git does not know {name}. If it is a branch, fetch it with "
                f"`git fetch origin {branch}:refs/remotes/origin/{branch}`."
            )
        raise CiError(self.with_hint_if_shallow(problem))

    def with_hint_if_shallow(self, problem: str) -> str:
        is_shallow = self._try("rev-parse", "--is-shallow-repository") == "true"
        return f"{problem} {_DEEPEN}" if is_shallow else problem

    def branch_named(self, name: str) -> str | None:
        """Returns None unless the name is that of a branch, here or on a remote."""
        full = self._try("rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", name) or ""
        found = re.fullmatch(r"refs/(?:heads|remotes/[^/]+)/(.+)", full)
        return found[1] if found else None

    def is_ancestor(self, commit: str, later: str) -> bool:
        return self._try("merge-base", "--is-ancestor", commit, later) is not None

    def _try(self, *arguments: str) -> str | None:
        try:
            return self.run(*arguments).strip()
        except CiError:
            return None
