"""Hashes data files, and remembers the hashes between runs in the user's cache folder."""

import contextlib
import hashlib
import os
import tempfile
import time
from pathlib import Path

from pydantic import TypeAdapter

from syncpoint.contract.data_files import DataId

# Some file systems keep times only to this, so a file that is younger may yet change and keep its time.
_SETTLED_SECONDS = 2
# By path: what identifies the file's version, and its hash.
_Known = dict[str, tuple[str, DataId]]
_KNOWN = TypeAdapter(_Known)


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class FileHashes:
    """Those of one checkout. A cache that cannot be read or written only costs time."""

    def __init__(self, root: Path) -> None:
        # Path.expanduser raises for a user with no home, as in some containers.
        cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "syncpoint")  # noqa: PTH111
        self._root, self._known = root, _Known()
        self._file = cache / f"hashes-{hashlib.sha256(os.fsencode(root)).hexdigest()[:16]}.json"
        with contextlib.suppress(OSError, ValueError):
            self._known = _KNOWN.validate_json(self._file.read_bytes())
        self._used = _Known()

    def known(self, path: str) -> str | None:
        known = self._used.get(path) or self._known.get(path)
        if not known or known[0] != _version((self._root / path).stat()):
            return None
        self._used[path] = known
        return known[1]

    def compute(self, path: str) -> str:
        status = (self._root / path).stat()
        is_settled = time.time() - status.st_ctime > _SETTLED_SECONDS
        digest = sha256(self._root / path)
        if is_settled:
            self._used[path] = (_version(status), digest)
        return digest

    def save(self) -> None:
        """Forgets the files that are gone."""
        kept = {path: one for path, one in self._known.items() if os.path.lexists(self._root / path)}
        if kept | self._used != self._known and self._file.is_absolute():
            with contextlib.suppress(OSError):
                self._file.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile(dir=self._file.parent, delete=False) as partial:
                    partial.write(_KNOWN.dump_json(kept | self._used))
                Path(partial.name).replace(self._file)


def _version(status: os.stat_result) -> str:
    """Unlike the time of modification, that of the last change cannot be set back, as `cp -p` does."""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
