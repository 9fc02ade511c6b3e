"""Confines benchmarks: the user they run as, their memory, and the secrets and privileges they do not get."""

import ctypes
import os
import re
import sys
from collections.abc import Mapping
from typing import Self
from urllib.parse import unquote

from syncpoint.measure.descendants import prctl
from syncpoint.protocol.device import Device
from syncpoint.runner.accounts import Account, OtherAccount
from syncpoint.runner.process import memory_limit
from syncpoint.settings import EnvironmentSettings, Settings

_SERVICE_NAME = re.compile(r"SYNCPOINT_|CELERY_|PG[A-Z]{4}|POSTGRES_|REDIS|DATABASE_URL")
_SERVICE_URL = re.compile(r"\b(postgres(ql)?(\+\w+)?|rediss?)://")
_PASSWORD_IN_URL = re.compile(r"://[^:/@]*:(.+)@|[?&]password=([^&]+)")
# A shorter secret may be a word that paths contain too, such as "syncpoint".
_UNMISTAKABLE_LENGTH = 16
# REDIS_AUTH=1 must not remove OMP_NUM_THREADS=1.
_SHORTEST_SECRET = 4

_PR_SET_DUMPABLE = 4
_CAPABILITY_VERSION = 0x20080522


class Confinement:
    def __init__(
        self,
        account: Account | None = None,
        memory_limit_bytes: int | None = None,
        environments: EnvironmentSettings | None = None,
    ) -> None:
        """Without `environments`, as on a user's own machine, nothing is installed or built."""
        self.account, self.environments = account or Account(), environments
        self.memory_limit_bytes = memory_limit_bytes or memory_limit.default_bytes()

    @classmethod
    def of_worker(cls, settings: Settings, device: Device) -> Self:
        """Must be called in the main thread, before any thread or process is started."""
        hide_this_process()
        _drop_inheritable_capabilities()
        account = OtherAccount(settings.run_as, settings) if settings.run_as else None
        if account and device.type == "cuda":
            account.check_gpu_access()
        return cls(account, settings.memory_limit_bytes, settings.environments)

    def memory_watch(self) -> memory_limit.MemoryWatch:
        return memory_limit.MemoryWatch(self.memory_limit_bytes, self.account)


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """Removes the service's own variables, and any other that contains one of their secrets."""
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
        and not any(_contains(value, secret) for secret in secrets if len(secret) >= _SHORTEST_SECRET)
    }


def _contains(value: str, secret: str) -> bool:
    if len(secret) >= _UNMISTAKABLE_LENGTH:
        return secret in value
    return value == secret or f":{secret}@" in value or f"password={secret}" in value


def hide_this_process() -> None:
    """Lets only root read this process's environment and memory in /proc, or attach a debugger."""
    prctl(_PR_SET_DUMPABLE, 0)


def _drop_inheritable_capabilities() -> None:
    """Keeps the worker's capabilities from benchmarks, in the calling thread and those that it starts.

    Root loses its capabilities on changing user, but another user's ambient ones pass to any program.
    """
    if sys.platform != "linux":
        return
    libc, header = ctypes.CDLL(None, use_errno=True), (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
    # Effective, permitted and inheritable, for the low capabilities and then for the high ones.
    sets = (ctypes.c_uint32 * 6)()
    libc.capget(header, sets)
    if sets[2] or sets[5]:
        # An ambient capability must be inheritable, so this clears those too.
        sets[2] = sets[5] = 0
        if libc.capset(header, sets):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
