"""The route that stores a job which was measured elsewhere."""

from fastapi import APIRouter, Response

from syncpoint.api.context import CurrentRequest, RawBody
from syncpoint.api.openapi import json_body
from syncpoint.api.rules import allow
from syncpoint.contract.job import JobSummary
from syncpoint.contract.parsing import checked_project
from syncpoint.contract.upload import MAX_UPLOAD_BYTES, Upload, parse_upload
from syncpoint.jobs import reading, uploads

router = APIRouter(prefix="/api/v1", tags=["jobs"])


@router.post(
    "/projects/{project}/jobs",
    dependencies=[allow("submitter", "project", max_bytes=MAX_UPLOAD_BYTES, creates_project=True)],
    status_code=201,
    responses={200: {"model": JobSummary, "description": "The project already had this job."}},
    openapi_extra=json_body(Upload),
)
def upload_job(request: CurrentRequest, project: str, body: RawBody, response: Response) -> JobSummary:
    """Stores a finished job that was measured elsewhere, whole or not at all."""
    caller = request.caller
    with request.service.documents.turn(len(body)):
        upload = parse_upload(body, checked_project(project))
        job_id, is_new = uploads.add(request.database, upload, caller.name, caller.may_create(project))
    response.status_code = 201 if is_new else 200
    response.headers["Location"] = f"{router.prefix}/jobs/{job_id}"
    return reading.summary(request.database, job_id)
