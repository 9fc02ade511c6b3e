"""Why a caller is refused."""

import math


class ForbiddenError(Exception):
    pass


class LockoutError(Exception):
    """The change would shut its own maker out, or every admin."""


class TooOftenError(Exception):
    def __init__(self, message: str, wait_seconds: float) -> None:
        super().__init__(message)
        self.headers = {"Retry-After": str(max(math.ceil(wait_seconds), 1))}
