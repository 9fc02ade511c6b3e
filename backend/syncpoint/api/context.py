"""What a route may use."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from syncpoint.jobs.broker import Broker
from syncpoint.store.database import Database


@dataclass(frozen=True)
class Service:
    database: Database
    broker: Broker


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _body(request: Request) -> bytes:
    return await request.body()


CurrentService = Annotated[Service, Depends(_service)]
RawBody = Annotated[bytes, Depends(_body)]
