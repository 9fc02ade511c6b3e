"""Uploads the data files that a server lacks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from syncpoint.ci.data_files import DataFiles
from syncpoint.cli.client import Client, ClientError
from syncpoint.cli.terminal import progress_line
from syncpoint.contract.job import Progress
from syncpoint.report.units import plural, quantity

_READ_BYTES = 2**20
_PROGRESS_STEP_PERCENT = 10


def upload_data(client: Client, data: DataFiles) -> None:
    """Covers every listing that `data` has returned so far, and may be called again after more."""
    if not (missing := {one: data.contents[one] for one in client.missing_data(list(data.contents))}):
        return
    total, done = sum(content.size for content in missing.values()), 0
    what = f"Uploading {plural(len(missing), 'data file')} ({quantity(total, 'bytes')})"

    def show_sent(sent: int) -> None:
        percent = 100 * (done + sent) // max(total, 1)
        show(Progress(done=0, total=0, message=f"{what}: {percent - percent % _PROGRESS_STEP_PERCENT}%"))

    with progress_line() as show:
        for data_id, content in missing.items():
            try:
                with content.on_disk() as file:
                    client.put_data(data_id, content.size, _Body(file, content.size, show_sent))
            except ClientError as error:
                raise ClientError(f"{content.path} could not be uploaded. {error.message}") from error
            done += content.size


@dataclass(frozen=True)
class _Body:
    """Reads the file anew for each try."""

    file: Path
    size: int
    show_sent: Callable[[int], None]

    def __iter__(self) -> Iterator[bytes]:
        sent = 0
        with self.file.open("rb") as stream:
            for piece in iter(partial(stream.read, _READ_BYTES), b""):
                if (sent := sent + len(piece)) > self.size:
                    break
                yield piece
                self.show_sent(sent)
        if sent != self.size:
            raise ClientError("It has changed since it was hashed. Run again once nothing is writing to it.")
