"""Routes that upload a suite's data files."""

from collections.abc import AsyncIterator

from fastapi import APIRouter
from starlette.concurrency import run_in_threadpool

from syncpoint.api.context import CurrentRequest, RawBody
from syncpoint.api.openapi import file_body, json_body
from syncpoint.api.rules import allow
from syncpoint.contract.data_files import MAX_DATA_BYTES, DataFile, DataId, DataIds
from syncpoint.contract.parsing import parse
from syncpoint.store import data_files

router = APIRouter(prefix="/api/v1/data", tags=["sources"])


@router.post("/missing", dependencies=[allow("submitter", "any")], openapi_extra=json_body(DataIds))
def find_missing_data(request: CurrentRequest, body: RawBody) -> DataIds:
    """Returns those of the files that have yet to be uploaded, and postpones the others' expiry."""
    wanted = parse(DataIds, body).ids
    with request.database.transaction() as session:
        stored = data_files.mark_used(session, wanted)
    return DataIds(ids=[file_id for file_id in wanted if file_id not in stored])


@router.put(
    "/{data_id}",
    dependencies=[allow("submitter", "any", max_bytes=MAX_DATA_BYTES)],
    openapi_extra=file_body(),
)
async def upload_data(request: CurrentRequest, data_id: DataId) -> DataFile:
    """Stores the body, if its SHA-256 is the id."""
    upload = data_files.Upload(request.database, data_id)
    try:
        async for chunk in _in_chunks(request.stream()):
            await run_in_threadpool(upload.add, chunk)
        return await run_in_threadpool(upload.finish)
    finally:
        await run_in_threadpool(upload.discard)


async def _in_chunks(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    pending = bytearray()
    async for piece in pieces:
        pending += piece
        while len(pending) >= data_files.CHUNK_BYTES:
            yield bytes(pending[: data_files.CHUNK_BYTES])
            del pending[: data_files.CHUNK_BYTES]
    if pending:
        yield bytes(pending)
