"""The request that every route receives, and the parameter types that routes share."""

import gc
import io
import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Form, Path, Query, Request

from syncpoint.access.callers import Caller
from syncpoint.jobs.broker import Broker
from syncpoint.settings import DEFAULT_URL, Settings
from syncpoint.store.database import Database

LARGE_BODY_BYTES = 500_000
_COLLECT_ABOVE_BYTES = 3_000_000


class OneAtATime:
    """Lets large bodies take turns, since one may need hundreds of megabytes. A small one never waits."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def turn(self, body_bytes: int) -> AbstractContextManager[object]:
        return self._lock if body_bytes > LARGE_BODY_BYTES else nullcontext()


@dataclass(frozen=True)
class Service:
    database: Database
    broker: Broker
    settings: Settings
    # An imported file may take a minute, so other large bodies do not wait behind it.
    files: OneAtATime = field(default_factory=OneAtATime)
    documents: OneAtATime = field(default_factory=OneAtATime)


class ServiceRequest(Request):
    """Adds the service and the caller to a request. A route asks for it as `request: CurrentRequest`."""

    def __init__(self, request: Request) -> None:
        super().__init__(request.scope, request.receive)
        self.service: Service = self.app.state.service
        self.database = self.service.database
        # Behind a trusted proxy, uvicorn has already replaced the proxy's address.
        self.client_address = self.client.host if self.client else ""

    @property
    def caller(self) -> Caller:
        """Returns whom the guard identified. A public route has no caller."""
        caller: Caller = self.state.caller
        return caller

    @property
    def site(self) -> str:
        """Returns the base URL of a link that somebody else will open."""
        public_url = self.service.settings.url
        return str(self.base_url) if public_url == DEFAULT_URL else public_url


async def _with_service(request: Request) -> ServiceRequest:
    return ServiceRequest(request)


async def read_body(request: Request) -> bytes:
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > _COLLECT_ABOVE_BYTES:
        # The traceback of an earlier refusal keeps its body and document in a cycle. Python collects by the
        # number of new objects and not by their size, so several would pile up.
        gc.collect()
    # `request.body()` would keep every piece until it has joined them, which doubles the memory.
    body = io.BytesIO()
    async for piece in request.stream():
        body.write(piece)
    return body.getvalue()


CurrentRequest = Annotated[ServiceRequest, Depends(_with_service)]
RawBody = Annotated[bytes, Depends(read_body)]
RowId = Annotated[int, Path(ge=0, lt=2**31)]
RowCursor = Annotated[int | None, Query(ge=0, lt=2**31)]
FormText = Annotated[str, Form()]
