"""Makes the requests that hold a large job in memory take turns. A waiting one uses no thread."""

import asyncio
from collections.abc import AsyncIterator

from fastapi import Depends
from fastapi.concurrency import run_in_threadpool

from syncpoint.api.context import CurrentRequest
from syncpoint.jobs import reading

_reading_turn, _export_turn = asyncio.Lock(), asyncio.Lock()


async def _take_turn_if_large(request: CurrentRequest, job_id: str) -> AsyncIterator[None]:
    job = await run_in_threadpool(reading.summary, request.database, job_id)
    # Nothing reads all the results of a large job that is still running. In an uploaded job, a single
    # result or timeline may fill the whole upload.
    if job.finished and (job.progress.done > reading.LARGE_JOB_RESULTS or job.measured_elsewhere):
        async with _reading_turn:
            yield
    else:
        yield


async def _take_export_turn() -> AsyncIterator[None]:
    async with _export_turn:
        yield


# For a route with `{job_id}` in its path. The turn ends before the answer is sent, so that a slow client
# keeps nobody waiting.
TAKES_TURNS = Depends(_take_turn_if_large, scope="function")
# Even a small job's HTML file has megabytes. A large one's takes so long that pages must not wait for it.
ONE_EXPORT_AT_A_TIME = Depends(_take_export_turn, scope="function")
