"""Answers with a stored job's page as one HTML file."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import IO

from fastapi.responses import StreamingResponse

from syncpoint.contract.job import Job
from syncpoint.contract.result import Result
from syncpoint.contract.timeline import Timeline
from syncpoint.jobs import reading
from syncpoint.store.database import Database, NotFoundError
from syncpoint.web import standalone

_CHUNK_BYTES = 500_000


def response(database: Database, job_id: str, headers: Mapping[str, str]) -> StreamingResponse:
    """Takes a finished job. Its route needs `large_jobs.ONE_EXPORT_AT_A_TIME`.

    The file is written to disk first, so that a slow client holds neither that turn nor any memory.
    """
    job = reading.job(database, job_id, with_samples=False, with_diagnosis=False)

    def whole(position: int) -> Result:
        return reading.result(database, job_id, position) or job.results[position]

    with ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.TemporaryFile())
        file.writelines(standalone.job_file(job, whole, _StoredTimelines(database, job)))
        on_failure.pop_all()
    length = {"Content-Length": str(file.tell())}
    return StreamingResponse(_chunks(file), headers={**headers, **length}, media_type="text/html")


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(partial(file.read, _CHUNK_BYTES), b"")


class _StoredTimelines(Mapping[int, Timeline]):
    """Reads a timeline only when it is asked for, since a large grid's would not all fit in memory."""

    def __init__(self, database: Database, job: Job) -> None:
        self._database, self._job = database, job

    def __getitem__(self, position: int) -> Timeline:
        try:
            return reading.timeline(self._database, self._job.id, position)
        except NotFoundError:
            raise KeyError(position) from None

    def __iter__(self) -> Iterator[int]:
        has_one = partial(reading.has_timeline, self._database, self._job.id)
        return filter(has_one, range(len(self._job.results)))

    def __len__(self) -> int:
        return sum(1 for _ in self)
