"""Keeps data files on a worker's disk between jobs. The workers that run as one user on a host share it.

    files/ID                    each file once, in a folder that only the worker's user can open
    syncpoint-RANDOM/head/PATH  hard links for one job, which its benchmarks can read

The links give a file its own name and neighbours, and keep it whole if it is evicted while the job runs.
Files are read-only, but root and their owner can write them all the same. So each has a time of
modification that follows from its id, and one with any other time is not trusted.
"""

import contextlib
import fcntl
import hashlib
import logging
import os
import stat
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Protocol

from syncpoint.contract.job import Progress
from syncpoint.measure import scratch
from syncpoint.report.units import quantity
from syncpoint.runner.job_context import JobError
from syncpoint.store.database import NotFoundError

_log = logging.getLogger(__name__)

# Unlike a home folder, other users can reach it. Unlike /tmp, it is on disk and outlasts a restart.
_DEFAULT_PARENT = "/var/tmp"
# A data file may be a program.
_MODE = 0o555
_POLL_SECONDS = 0.1
_PROGRESS_STEP_PERCENT = 10


class DataSource(Protocol):
    """The job for which files are fetched."""

    def data_sizes(self, file_ids: Collection[str]) -> dict[str, int]: ...
    def data_chunk(self, file_id: str, position: int) -> bytes: ...
    def progress(self, progress: Progress) -> None: ...
    def check(self) -> None: ...


class DataCache:
    def __init__(self, max_bytes: int, parent: Path | None = None) -> None:
        parent = parent or Path(os.environ.get("TMPDIR") or _DEFAULT_PARENT)
        self.folder = parent.absolute() / f"syncpoint-data-{os.geteuid()}"
        self._files, self._max_bytes = self.folder / "files", max_bytes

    @contextlib.contextmanager
    def job_folder(self) -> Iterator[Path]:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        if not stat.S_ISDIR((found := self.folder.lstat()).st_mode) or found.st_uid != os.geteuid():
            raise JobError(
                f"The worker's data cache, {self.folder}, is another user's. Remove it, or set TMPDIR."
            )
        # Benchmarks may pass through, but cannot list other jobs' folders.
        self.folder.chmod(0o711)
        self._files.mkdir(mode=0o700, exist_ok=True)
        for abandoned in scratch.abandoned(self.folder, {os.geteuid()}):
            scratch.remove(abandoned)
        folder = Path(tempfile.mkdtemp(prefix=scratch.PREFIX, dir=self.folder))
        try:
            with scratch.in_use(folder):
                yield folder
        finally:
            scratch.remove(folder)
            with contextlib.suppress(OSError):
                self.make_room(0)

    def link(self, file_id: str, size: int, target: Path) -> bool:
        """Returns False if the cache has no copy to trust."""
        try:
            target.hardlink_to(self._files / file_id)
        except FileNotFoundError:
            return False
        if not (is_whole := _is_unchanged(target, file_id, size)):
            _log.warning("The cached data file %s has been changed, and is discarded", file_id)
            target.unlink()
            (self._files / file_id).unlink(missing_ok=True)
        return is_whole

    def add(self, file_id: str, content: Iterable[bytes], target: Path) -> bool:
        """Writes the file at `target`, and keeps it if its hash is its id."""
        digest = hashlib.sha256()
        with target.open("xb") as file:
            for chunk in content:
                digest.update(chunk)
                file.write(chunk)
            file.flush()
            # After a power cut, the name and the time must not vouch for content that was never written.
            os.fsync(file.fileno())
        if digest.hexdigest() != file_id:
            return False
        target.chmod(_MODE)
        os.utime(target, (time.time(), _stamp(file_id)))
        (self._files / file_id).hardlink_to(target)
        return True

    @contextlib.contextmanager
    def fetching(self, wait: Callable[[], None]) -> Iterator[None]:
        """Lets one worker fetch at a time, so that a file which two want is fetched once."""
        descriptor = os.open(self._files, os.O_RDONLY)
        try:
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                wait()
            yield
        finally:
            os.close(descriptor)

    def make_room(self, needed_bytes: int) -> None:
        """Evicts the files that no job holds, least recently used first."""
        found = {}
        for file in self._files.iterdir():
            with contextlib.suppress(FileNotFoundError):
                found[file] = file.stat()
        excess = needed_bytes + sum(status.st_size for status in found.values()) - self._max_bytes
        # Making or removing a job's link renews this time.
        for file, status in sorted(found.items(), key=lambda item: item[1].st_ctime_ns):
            if excess > 0 and status.st_nlink == 1:
                file.unlink(missing_ok=True)
                excess -= status.st_size


class HeldFiles:
    """One job's data files."""

    def __init__(self, cache: DataCache, source: DataSource) -> None:
        self._cache, self._source, self._stack = cache, source, contextlib.ExitStack()
        self._sizes: dict[str, int] = {}
        # One link to each file, by its id; and the path by which its users know it.
        self._held: dict[str, Path] = {}
        self._names: dict[str, str] = {}

    def hold(self, files: Mapping[str, str]) -> Path:
        """Takes ids by SIDE/PATH, and returns a folder that has those files until `release`."""
        self._names = {file_id: path.partition("/")[2] for path, file_id in files.items()}
        self._sizes = self._source.data_sizes(self._names)
        if absent := [name for file_id, name in self._names.items() if file_id not in self._sizes]:
            raise JobError(f"The data file {absent[0]} is no longer on the server.")
        folder = self._stack.enter_context(self._cache.job_folder())
        for path in files:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
        self._held = {file_id: folder / path for path, file_id in files.items()}
        if missing := self._link_cached(self._held):
            with self._cache.fetching(self._wait):
                self._fetch(self._link_cached(missing))
        for path, file_id in files.items():
            if folder / path != self._held[file_id]:
                (folder / path).hardlink_to(self._held[file_id])
        for parent, _, _ in os.walk(folder):
            Path(parent).chmod(0o755)
        return folder

    def check_unchanged(self) -> None:
        """Raises JobError, since later processes and the other side would have read something else."""
        for file_id, file in self._held.items():
            if not _is_unchanged(file, file_id, self._sizes[file_id]):
                raise JobError(
                    f"The data file {self._names[file_id]} was changed while the job ran, by this job or "
                    "another on its host. Data files are shared and read-only: "
                    "write to another path, or replace the link with a copy first."
                )

    def release(self) -> None:
        self._stack.close()

    def _link_cached(self, file_ids: Iterable[str]) -> list[str]:
        """Returns the others."""
        return [one for one in file_ids if not self._cache.link(one, self._sizes[one], self._held[one])]

    def _fetch(self, file_ids: list[str]) -> None:
        total, done = sum(self._sizes[file_id] for file_id in file_ids), 0

        def content(file_id: str) -> Iterator[bytes]:
            nonlocal done
            position, end = 0, done + self._sizes[file_id]
            while done < end:
                percent = 100 * done // total // _PROGRESS_STEP_PERCENT * _PROGRESS_STEP_PERCENT
                self._say(f"Fetching {quantity(total, 'bytes')} of data: {percent}%")
                yield (chunk := self._source.data_chunk(file_id, position))
                position, done = position + 1, done + len(chunk)

        self._cache.make_room(total)
        for file_id in file_ids:
            with contextlib.suppress(NotFoundError):
                if self._cache.add(file_id, content(file_id), self._held[file_id]):
                    continue
            raise JobError(
                f"The server's copy of the data file {self._names[file_id]} is damaged. "
                f"Upload it again with PUT /api/v1/data/{file_id}."
            )

    def _wait(self) -> None:
        self._say("Waiting for another worker on this host to fetch its data")
        time.sleep(_POLL_SECONDS)

    def _say(self, message: str) -> None:
        self._source.check()
        self._source.progress(Progress(done=0, total=0, message=message))


def _stamp(file_id: str) -> int:
    """Returns a time between 2001 and 2010. It differs between files, since `cp -p` copies it."""
    return 10**9 + int(file_id[:7], 16)


def _is_unchanged(file: Path, file_id: str, size: int) -> bool:
    try:
        status = file.lstat()
    except FileNotFoundError:
        return False
    return (status.st_size, status.st_mtime, stat.S_IMODE(status.st_mode)) == (size, _stamp(file_id), _MODE)
