"""Records which of a tree's files an installation has read, so that only a tree with the same ones reuses it.

A cache key cannot name them beforehand: a setup.py may take its dependencies from any file, and a package
that is built from a folder may compile sources outside it.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from syncpoint.runner.environments import access_times

_RECORD = "inputs.json"
# uv reads these whole, and the key has the parts of them that matter.
_SETTINGS = ("pyproject.toml", "uv.toml", ".python-version")


@contextmanager
def recording(root: Path, in_the_key: Collection[Path], environment: Path) -> Iterator[None]:
    found = (Path(parent, name) for parent, _, names in os.walk(root) for name in names)
    # A link leads to another of these files, or to a data file, whose times are not ours to set.
    files = [
        file for file in found if not (file.is_symlink() or file.name in _SETTINGS or file in in_the_key)
    ]
    # Beforehand, since a build may rewrite a file, as when it stamps a version.
    digests = {file: _digest(file) for file in files}
    for file in files:
        access_times.mark_unread(file)
    yield
    read = filter(access_times.was_read, files)
    (environment / _RECORD).write_text(json.dumps({str(one.relative_to(root)): digests[one] for one in read}))


def recorded(environment: Path) -> dict[str, str]:
    """Returns each file's digest, by its path from the root."""
    return dict(json.loads((environment / _RECORD).read_text()))


def are_the_same_in(root: Path, environment: Path) -> bool:
    return all(_digest(root / path) == digest for path, digest in recorded(environment).items())


def _digest(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None
