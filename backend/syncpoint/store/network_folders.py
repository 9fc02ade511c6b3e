"""Warns of SQLite on a network file system, where its locks and its shared memory do not hold."""

import logging
from collections.abc import Iterable
from pathlib import Path

import psutil

_log = logging.getLogger(__name__)

# As /proc/mounts names them, without a prefix such as `fuse.`.
_NETWORK_TYPES = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afs", "9p", "davfs", "sshfs"),
    *("ceph", "ceph-fuse", "glusterfs", "lustre", "gpfs", "beegfs", "wekafs", "panfs", "juicefs"),
    *("s3fs", "gcsfuse", "blobfuse", "blobfuse2", "mountpoint-s3", "rclone"),
}


def warn_of(folders: Iterable[Path]) -> None:
    # Of two mounts at one place, the later hides the earlier.
    types = {Path(one.mountpoint): one.fstype for one in psutil.disk_partitions(all=True)}
    for folder in map(Path.resolve, folders):
        kind = next((types[up] for up in (folder, *folder.parents) if up in types), "")
        if kind.rpartition(".")[2] in _NETWORK_TYPES:
            _log.warning(
                "SQLite's folder %s is on a network file system (%s), which can corrupt the database. "
                "Move it to a local disk and name that with --data, or use Postgres and Redis.",
                folder,
                kind,
            )
