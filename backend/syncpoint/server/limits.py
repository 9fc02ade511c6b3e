"""Limits the size of a request, and the rate of each client's requests."""

import time
from collections.abc import Callable, Hashable

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

from syncpoint.access.errors import RateLimitError

_MINUTE = 60
_UNITS = {"GB": 10**9, "MB": 10**6, "kB": 10**3, "B": 1}


def within_size(request: Request, receive: Receive, max_bytes: int) -> Receive:
    """Refuses a large Content-Length at once, and otherwise counts the body as it arrives.

    Starlette's own limit lets the route run first, and answers in plain text that does not name the limit.
    """
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > max_bytes:
        raise _too_large(max_bytes)
    received = 0

    async def counted() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > max_bytes:
            raise _too_large(max_bytes)
        return message

    return counted


def _too_large(max_bytes: int) -> HTTPException:
    limit = next(f"{max_bytes // size} {unit}" for unit, size in _UNITS.items() if max_bytes >= size)
    return HTTPException(413, f"The request is larger than the limit of {limit}.")


class RequestRate:
    """Keeps a token bucket of one minute's requests for each client. Only the event loop may call it."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_minute, self._clock = per_minute, clock
        # How many are left, and as of when.
        self._buckets: dict[Hashable, tuple[float, float]] = {}
        self._swept_at = clock()

    def take(self, client: Hashable) -> None:
        now = self._clock()
        if now - self._swept_at > _MINUTE:
            # One that has not been used for a minute is full, as a new one would be.
            self._buckets = {key: one for key, one in self._buckets.items() if now - one[1] < _MINUTE}
            self._swept_at = now
        left, as_of = self._buckets.get(client, (self._per_minute, now))
        left = min(left + (now - as_of) * self._per_minute / _MINUTE, self._per_minute)
        if left < 1:
            raise RateLimitError(
                f"The limit is {self._per_minute:,} requests a minute for each token, login or anonymous "
                "address (SYNCPOINT_REQUESTS_A_MINUTE).",
                (1 - left) * _MINUTE / self._per_minute,
            )
        self._buckets[client] = (left - 1, now)
