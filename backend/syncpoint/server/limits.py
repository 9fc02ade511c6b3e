"""How large a request may be, and how often one may come."""

import time
from collections.abc import Callable, Hashable

from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

from syncpoint.access.errors import TooOftenError

_MINUTE = 60


def within_size(receive: Receive, declared: str, most_bytes: int) -> Receive:
    """Refuses at once by the declared length. A body that declares none is counted as it comes."""
    if declared.isdecimal() and int(declared) > most_bytes:
        raise _too_large(most_bytes)
    received = 0

    async def counted() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > most_bytes:
            raise _too_large(most_bytes)
        return message

    return counted


def _too_large(most_bytes: int) -> HTTPException:
    limit = f"{most_bytes // 10**6} MB" if most_bytes >= 10**6 else f"{most_bytes // 10**3} kB"
    return HTTPException(413, f"The request is larger than the limit of {limit}.")


class RequestRate:
    """A token bucket for each client, which holds a minute's requests. For the event loop's thread only."""

    def __init__(self, a_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._a_minute, self._clock = a_minute, clock
        # How many are left, and as of when.
        self._buckets: dict[Hashable, tuple[float, float]] = {}
        self._swept_at = clock()

    def take(self, client: Hashable) -> None:
        now = self._clock()
        if now - self._swept_at > _MINUTE:
            # One that has not been used for a minute is full, as a new one would be.
            self._buckets = {key: one for key, one in self._buckets.items() if now - one[1] < _MINUTE}
            self._swept_at = now
        left, as_of = self._buckets.get(client, (self._a_minute, now))
        left = min(left + (now - as_of) * self._a_minute / _MINUTE, self._a_minute)
        if left < 1:
            raise TooOftenError(
                f"The limit is {self._a_minute:,} requests a minute for each token, login or anonymous "
                "address (SYNCPOINT_REQUESTS_A_MINUTE).",
                (1 - left) * _MINUTE / self._a_minute,
            )
        self._buckets[client] = (left - 1, now)
