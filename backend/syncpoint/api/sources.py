"""/api/v1/sources"""

from fastapi import APIRouter

from syncpoint.api.context import CurrentService, RawBody
from syncpoint.contract.suite import Source
from syncpoint.store import sources

router = APIRouter(prefix="/api/v1/sources", tags=["sources"])

_ARCHIVE_BODY = {
    "required": True,
    "content": {"application/gzip": {"schema": {"type": "string", "format": "binary"}}},
}


@router.post("", openapi_extra={"requestBody": _ARCHIVE_BODY})
def upload_source(service: CurrentService, archive: RawBody) -> Source:
    return sources.add(service.database, archive)


@router.get("/{source_id}")
def get_source(service: CurrentService, source_id: str) -> Source:
    return sources.find(service.database, source_id)
