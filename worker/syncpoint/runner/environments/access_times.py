"""Tells which files other programs have read.

Linux renews an access time only if it is old, and a file system that is mounted with `noatime` never does.
"""

import contextlib
import os
from pathlib import Path

_LONG_AGO_NANOSECONDS = 86_400 * 10**9


def mark_unread(file: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(file, ns=(_LONG_AGO_NANOSECONDS, file.stat().st_mtime_ns))


def was_read(file: Path) -> bool:
    try:
        return file.stat().st_atime_ns > _LONG_AGO_NANOSECONDS
    except OSError:
        return False


def are_kept_in(folder: Path) -> bool:
    (probe := folder / "access-time").write_text("Read once.")
    mark_unread(probe)
    probe.read_text()
    return was_read(probe)
