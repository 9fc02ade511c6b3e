"""Turns an exception into a response: an error page for a browser, or the API's JSON error."""

import logging
from collections.abc import Mapping, Sequence

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from syncpoint.access.errors import ForbiddenError, LockoutError, RateLimitError
from syncpoint.api.errors import error_response
from syncpoint.contract.parsing import FieldError, InvalidInputError, field_error
from syncpoint.jobs.submission import KeyReusedError, QueueFullError
from syncpoint.sources.archive import ArchiveError, ArchiveTooLargeError
from syncpoint.store.database import NotFoundError, is_out_of_space
from syncpoint.store.owners import OwnerError
from syncpoint.web.rendering import render

# These exceptions' messages are written for the user.
_STATUSES: dict[type[Exception], int] = {
    ForbiddenError: 403,
    OwnerError: 403,
    NotFoundError: 404,
    KeyReusedError: 409,
    LockoutError: 409,
    ArchiveTooLargeError: 413,
    ArchiveError: 422,
    InvalidInputError: 422,
    QueueFullError: 429,
    RateLimitError: 429,
}
EXPECTED: tuple[type[Exception], ...] = (
    *_STATUSES,
    *(HTTPException, RequestValidationError, ClientDisconnect, OperationalError, PoolTimeoutError),
)

_log = logging.getLogger(__name__)


def wants_page(request: Request) -> bool:
    return not request.scope["path"].startswith(("/api/", "/openapi.json", "/healthz", "/readyz", "/metrics"))


def refusal(
    request: Request,
    status: int,
    message: str,
    fields: Sequence[FieldError] = (),
    headers: Mapping[str, str] | None = None,
    title: str | None = None,
) -> Response:
    if wants_page(request):
        return render(request, "error.html", status, headers, code=status, message=message, title=title)
    return error_response(status, message, fields, headers)


def response_for(request: Request, error: Exception) -> Response:
    fields, headers = getattr(error, "fields", ()), getattr(error, "headers", None)
    match error:
        case RequestValidationError():
            # The first part of each location is only "query" or "header".
            fields = [field_error({**detail, "loc": detail["loc"][1:]}) for detail in error.errors()]
            error = InvalidInputError(fields)
        case ArchiveError():
            fields = [FieldError(field="archive", message=str(error))]
        case ClientDisconnect():
            return refusal(request, 400, "The request ended before its body did.")
        case HTTPException(status_code=404):
            return refusal(request, 404, "There is nothing at this address.")
        case HTTPException():
            return refusal(request, error.status_code, error.detail, headers=headers)
        case OperationalError() | PoolTimeoutError():
            cause = getattr(error, "orig", error)
            _log.warning("A request found no database: %s", cause)
            state = "has run out of space" if is_out_of_space(cause) else "is not answering"
            return refusal(request, 503, f"The database {state}. Try again in a moment.")
    # The most specific class decides.
    for kind in type(error).__mro__:
        if kind in _STATUSES:
            return refusal(request, _STATUSES[kind], str(error), fields, headers)
    return refusal(request, 500, "Something went wrong in the server. Its log has the details.")
