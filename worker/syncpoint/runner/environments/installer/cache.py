"""Keeps environments between jobs, for all the workers that share a folder.

    KEY.lock                  held while an environment is looked for, made or removed
    KEY-RANDOM/in-use         each job that uses the environment holds a shared lock on this
    KEY-RANDOM/complete       written last: a digest of the other files. Its time is that of the last use
    downloads, downloads.lock uv's cache

The kernel releases the locks of a process that is killed, and what that left incomplete is never used. A
name is never used twice, so a fork server cannot outlive its environment and be taken for another's.
"""

import contextlib
import fcntl
import hashlib
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from syncpoint.measure import scratch

KEY_LENGTH = 24
_ENTRY = re.compile(rf"([0-9a-f]{{{KEY_LENGTH}}})-\w{{8}}")
_IN_USE, _COMPLETE = "in-use", "complete"
# Of the limit. uv's cache is always the last to have been used, and must not crowd out the environments.
_DOWNLOADS_SHARE = 0.5


class Cache:
    def __init__(self, folder: Path, limit_bytes: int) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder, self._limit_bytes = folder, limit_bytes
        self._downloads = folder / "downloads"

    def get(
        self, key: str, make: Callable[[Path, Path], None], fits: Callable[[Path], bool] = lambda _: True
    ) -> tuple[Path, int]:
        """Returns the environment, and a descriptor that keeps it from eviction until it is closed.

        `make` takes an empty folder to fill, and the folder for uv's cache. `fits` chooses among the
        environments of one key.
        """
        with _locked(
            self._lock_of(key), fcntl.LOCK_EX, "Another worker is installing the same requirements."
        ):
            if entry := self._find(key, fits):
                print("Using the cached environment.")
                _note_use(entry)
                return entry, _lock(entry / _IN_USE, fcntl.LOCK_SH)
            entry = Path(tempfile.mkdtemp(prefix=f"{key}-", dir=self._folder))
            in_use = _lock(entry / _IN_USE, fcntl.LOCK_SH)
            try:
                # Also beforehand, since what killed workers left may have filled the disk.
                self._evict()
                with _locked(self._lock_of(self._downloads.name), fcntl.LOCK_SH):
                    make(entry, self._downloads)
                (entry / _COMPLETE).write_text(_digest(entry))
                _note_use(entry)
            except BaseException:
                os.close(in_use)
                scratch.remove(entry)
                raise
        self._evict()
        return entry, in_use

    def _find(self, key: str, fits: Callable[[Path], bool]) -> Path | None:
        for marker in self._folder.glob(f"{key}-*/{_COMPLETE}"):
            if marker.read_text() != _digest(marker.parent):
                print("The cached environment has been changed, so it is made again.")
                marker.unlink()
            elif fits(marker.parent):
                return marker.parent
        return None

    def _evict(self) -> None:
        """Removes what is incomplete, and then the least recently used until the rest fits."""
        entries = {
            entry: _last_use(entry) for entry in self._folder.iterdir() if _ENTRY.fullmatch(entry.name)
        }
        sizes = {folder: _size(folder) for folder in (*entries, self._downloads)}
        order = [*sorted(entries, key=entries.__getitem__), self._downloads]
        if sizes[self._downloads] > self._limit_bytes * _DOWNLOADS_SHARE:
            order.insert(0, order.pop())
        for folder in order:
            is_incomplete = entries.get(folder) == 0
            if (is_incomplete or sum(sizes.values()) > self._limit_bytes) and self._remove_if_idle(folder):
                del sizes[folder]

    def _remove_if_idle(self, folder: Path) -> bool:
        at_once = fcntl.LOCK_EX | fcntl.LOCK_NB
        try:
            with _locked(self._lock_of(folder.name.partition("-")[0]), at_once):
                if folder != self._downloads:
                    # Nobody can start to use it while its key is locked.
                    os.close(_lock(folder / _IN_USE, at_once))
                    (folder / _COMPLETE).unlink(missing_ok=True)
                scratch.remove(folder)
        except BlockingIOError:
            return False
        except FileNotFoundError:
            # Another worker has just removed it.
            pass
        return True

    def _lock_of(self, name: str) -> Path:
        return self._folder / f"{name}.lock"


def _lock(file: Path, operation: int) -> int:
    descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, operation)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


@contextlib.contextmanager
def _locked(file: Path, operation: int, why_waiting: str | None = None) -> Iterator[None]:
    try:
        descriptor = _lock(file, operation | (fcntl.LOCK_NB if why_waiting else 0))
    except BlockingIOError:
        if not why_waiting:
            raise
        print(why_waiting)
        descriptor = _lock(file, operation)
    try:
        yield
    finally:
        os.close(descriptor)


def _note_use(entry: Path) -> None:
    # The file system's own clock ticks only every few milliseconds.
    os.utime(entry / _COMPLETE, (now := time.time(), now))


def _last_use(entry: Path) -> float:
    try:
        return (entry / _COMPLETE).stat().st_mtime
    except FileNotFoundError:
        return 0


def _files(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    for parent, _, names in os.walk(folder):
        for path in (f"{parent}/{name}" for name in names):
            with contextlib.suppress(FileNotFoundError):
                yield path, os.lstat(path)


def _size(folder: Path) -> int:
    return sum(status.st_size for _, status in _files(folder))


def _digest(entry: Path) -> str:
    """Changes if a benchmark installs, edits or removes a file. Reading gigabytes would take too long."""
    own = {f"{entry}/{name}" for name in (_IN_USE, _COMPLETE)}
    listing = sorted(
        (path, status.st_size, status.st_mtime_ns)
        for path, status in _files(entry)
        if path not in own and "/__pycache__/" not in path
    )
    return hashlib.sha256(ascii(listing).encode()).hexdigest()
