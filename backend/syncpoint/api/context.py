"""What a route may use."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Path, Request
from pydantic import BaseModel

from syncpoint.access.tokens import Caller
from syncpoint.jobs.broker import Broker
from syncpoint.settings import Settings
from syncpoint.store.database import Database
from syncpoint.trends.import_turns import ImportTurns


@dataclass(frozen=True)
class Service:
    database: Database
    broker: Broker
    settings: Settings
    imports: ImportTurns = field(default_factory=ImportTurns)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _admin(request: Request) -> Caller:
    if not (caller := await _caller(request)).is_admin:
        raise HTTPException(403, f"Only an admin may do this, and {caller.name} is not one.")
    return caller


async def _body(request: Request) -> bytes:
    return await request.body()


CurrentService = Annotated[Service, Depends(_service)]
CurrentCaller = Annotated[Caller, Depends(_caller)]
ADMIN_ONLY = [Depends(_admin)]
RawBody = Annotated[bytes, Depends(_body)]
RowId = Annotated[int, Path(ge=0, lt=2**31)]

# Routes parse their own bodies, whatever content type curl gave them, so FastAPI cannot see these.
BODY_MODELS: list[type[BaseModel]] = []


def json_body(model: type[BaseModel], is_required: bool = True) -> dict[str, Any]:
    """For a route's `openapi_extra`."""
    BODY_MODELS.append(model)
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    return {"requestBody": {"required": is_required, "content": {"application/json": {"schema": schema}}}}


def file_body(media_type: str) -> dict[str, Any]:
    schema = {"type": "string", "format": "binary"}
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}
