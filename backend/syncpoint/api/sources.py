"""/api/v1/sources"""

from fastapi import APIRouter

from syncpoint.api.context import CurrentService, RawBody, file_body
from syncpoint.contract.suite import Source
from syncpoint.store import sources

router = APIRouter(prefix="/api/v1/sources", tags=["sources"])


@router.post("", openapi_extra=file_body("application/octet-stream"))
def upload_source(service: CurrentService, archive: RawBody) -> Source:
    return sources.add(service.database, archive)


@router.get("/{source_id}")
def get_source(service: CurrentService, source_id: str) -> Source:
    return sources.find(service.database, source_id)
