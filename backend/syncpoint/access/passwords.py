"""Argon2id. Each hash takes 64 MB and much of a core, so only a few run at once."""

import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from syncpoint.access.errors import TooOftenError

_MOST_AT_ONCE = 2
# Each holds one of the server's 40 threads, which the API needs too.
_MOST_IN_LINE = 10

_hasher = PasswordHasher()
_running, _in_line = threading.Semaphore(_MOST_AT_ONCE), threading.Semaphore(_MOST_IN_LINE)


def hashed(password: str) -> str:
    with _turn():
        return _hasher.hash(_normal(password))


def matches(stored: str | None, password: str) -> bool:
    """Takes as long without a stored hash, so that the time does not tell which users exist."""
    if stored is None:
        hashed(password)
        return False
    try:
        with _turn():
            return _hasher.verify(stored, _normal(password))
    except VerifyMismatchError:
        return False


def _normal(password: str) -> bytes:
    # Keyboards differ in whether é is one character or two.
    return unicodedata.normalize("NFKC", password).encode(errors="backslashreplace")


@contextmanager
def _turn() -> Iterator[None]:
    if not _in_line.acquire(blocking=False):
        raise TooOftenError(
            f"The server is at its limit of {_MOST_IN_LINE} password checks at once. Try again in a moment.",
            1,
        )
    try:
        with _running:
            yield
    finally:
        _in_line.release()
