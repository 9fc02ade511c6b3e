"""Defines the JSON body of every API error."""

from collections.abc import Mapping, Sequence

from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from syncpoint.contract.parsing import FieldError


class Error(BaseModel):
    message: str = Field(description="What went wrong, in words")
    fields: list[FieldError] = Field(description="The same by field, where the mistake is in one")


def error_response(
    status: int, message: str, fields: Sequence[FieldError] = (), headers: Mapping[str, str] | None = None
) -> JSONResponse:
    return JSONResponse(Error(message=message, fields=list(fields)).model_dump(), status, headers)
