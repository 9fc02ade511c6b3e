"""What this process has, and the benchmarks that it starts must not get."""

import ctypes
import os
import re
import sys
from collections.abc import Mapping
from urllib.parse import unquote

_SERVICE_NAME = re.compile(r"SYNCPOINT_|CELERY_|PG[A-Z]{4}|POSTGRES_|REDIS|DATABASE_URL")
_SERVICE_URL = re.compile(r"\b(postgres(ql)?(\+\w+)?|rediss?)://")
_PASSWORD_IN_URL = re.compile(r"://[^:/@]*:(.+)@|[?&]password=([^&]+)")
# A shorter secret may be a word that paths contain too, such as "syncpoint".
_UNMISTAKABLE_LENGTH = 16
# REDIS_AUTH=1 must not take OMP_NUM_THREADS=1 with it.
_SHORTEST_SECRET = 4

_PR_SET_DUMPABLE = 4
_CAPABILITY_VERSION = 0x20080522


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """Less the service's own variables, and any other that repeats a secret of theirs."""
    secrets = set()
    for name, value in environment.items():
        if _SERVICE_NAME.match(name):
            if re.search("PASSWORD|TOKEN|AUTH", name):
                secrets.add(value.strip())
            for password in map("".join, _PASSWORD_IN_URL.findall(value)):
                secrets |= {password, unquote(password)}
    return {
        name: value
        for name, value in environment.items()
        if not _SERVICE_NAME.match(name)
        and not _SERVICE_URL.search(value)
        and not any(_holds(value, secret) for secret in secrets if len(secret) >= _SHORTEST_SECRET)
    }


def _holds(value: str, secret: str) -> bool:
    if len(secret) >= _UNMISTAKABLE_LENGTH:
        return secret in value
    return value == secret or f":{secret}@" in value or f"password={secret}" in value


def hide_this_process() -> None:
    """Only root may then read its environment and memory in /proc, or attach a debugger."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def keep_capabilities_from_children() -> None:
    """Root's end with a change of user, but another user's ambient ones would pass to any program.

    It acts on the calling thread, and on those that it starts.
    """
    if sys.platform != "linux":
        return
    libc, header = ctypes.CDLL(None, use_errno=True), (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
    # Effective, permitted and inheritable, for the low capabilities and then for the high ones.
    sets = (ctypes.c_uint32 * 6)()
    libc.capget(header, sets)
    if sets[2] or sets[5]:
        # No capability can be ambient that is not inheritable.
        sets[2] = sets[5] = 0
        if libc.capset(header, sets):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
