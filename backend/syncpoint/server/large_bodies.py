"""Keeps large request bodies on disk until their turn, so that memory does not grow with their number.

Each route works on one at a time. A body is received in full first, so a slow client keeps nobody waiting.
"""

import asyncio
import errno
from collections import defaultdict
from contextlib import AsyncExitStack
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from fastapi import Request, Response, UploadFile
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from syncpoint.api.context import LARGE_BODY_BYTES
from syncpoint.contract.data_files import MAX_DATA_BYTES
from syncpoint.server import errors


class LargeBodies:
    """Sits inside the guard, so that only a request that is allowed takes any space."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        # By the identity of the route's rule, since different routes have equal ones.
        self._turns = defaultdict[int, asyncio.Lock](asyncio.Lock)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        # The route for data files stores its body as it arrives.
        if request.state.rule.max_bytes >= MAX_DATA_BYTES or not _may_be_large(request):
            await self._app(scope, receive, send)
            return
        with SpooledTemporaryFile(LARGE_BODY_BYTES) as file:
            body = UploadFile(cast(BinaryIO, file), size=0)
            if refusal := await _receive_into(body, request):
                await refusal(scope, receive, send)
            else:
                await self._run_in_turn(request, body, send)

    async def _run_in_turn(self, request: Request, body: UploadFile, send: Send) -> None:
        is_unread = True

        async def replay() -> Message:
            nonlocal is_unread
            if not is_unread:
                return await request.receive()
            is_unread = bool(piece := await body.read(LARGE_BODY_BYTES))
            return {"type": "http.request", "body": piece, "more_body": is_unread}

        async def answer(message: Message) -> None:
            """The turn ends as the answer begins, since its reader may be slow too."""
            await turn.aclose()
            await send(message)

        async with AsyncExitStack() as turn:
            if (body.size or 0) > LARGE_BODY_BYTES:
                await turn.enter_async_context(self._turns[id(request.state.rule)])
            await self._app(request.scope, replay, answer)


def _may_be_large(request: Request) -> bool:
    declared = request.headers.get("content-length", "")
    return "transfer-encoding" in request.headers or (
        declared.isdecimal() and int(declared) > LARGE_BODY_BYTES
    )


async def _receive_into(body: UploadFile, request: Request) -> Response | None:
    try:
        async for piece in request.stream():
            await body.write(piece)
        await body.seek(0)
    except errors.EXPECTED as error:
        return errors.response_for(request, error)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        return errors.refusal(request, 503, "The server's temporary folder has run out of space.")
    return None
