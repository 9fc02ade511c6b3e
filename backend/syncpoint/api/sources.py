"""Routes that upload and look up source trees."""

from fastapi import APIRouter

from syncpoint.api.context import CurrentRequest, RawBody
from syncpoint.api.openapi import file_body
from syncpoint.api.rules import allow
from syncpoint.contract.suite import Source
from syncpoint.sources.archive import MAX_ARCHIVE_BYTES
from syncpoint.store import sources

router = APIRouter(prefix="/api/v1/sources", tags=["sources"])


@router.post(
    "", dependencies=[allow("submitter", "any", max_bytes=MAX_ARCHIVE_BYTES)], openapi_extra=file_body()
)
def upload_source(request: CurrentRequest, archive: RawBody) -> Source:
    """Stores a tar archive of a repository, plain or gzipped, for a job's `suite` to name by its `id`."""
    return sources.add(request.database, archive)


@router.get("/{source_id}", dependencies=[allow("viewer", "any")])
def get_source(request: CurrentRequest, source_id: str) -> Source:
    """Describes a stored archive. Its id depends only on the files' paths, contents and kinds."""
    return sources.find(request.database, source_id)
