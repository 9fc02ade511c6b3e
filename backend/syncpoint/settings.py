"""Every environment variable that Syncpoint reads."""

import contextlib
import os
import re
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

DEFAULT_PORT = 8000
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
_SQLITE = "sqlite:///"


@dataclass(frozen=True)
class EnvironmentSettings:
    """How a worker installs a suite's `requirements` and runs its `build`."""

    may_install: bool
    may_build: bool
    # It may contain a password.
    index_url: str | None = field(repr=False)
    # None for the cache folder of the benchmark's user.
    folder: Path | None
    cache_bytes: int
    # For each installation and each build. None for the memory limit of benchmarks.
    seconds: int
    memory_bytes: int | None

    @classmethod
    def from_environment(cls) -> Self:
        folder = _read("SYNCPOINT_ENVIRONMENTS_DIR")
        return cls(
            may_install=_is_allowed("SYNCPOINT_ALLOW_REQUIREMENTS"),
            may_build=_is_allowed("SYNCPOINT_ALLOW_BUILD"),
            index_url=_index_url("SYNCPOINT_INDEX_URL"),
            folder=Path(folder).expanduser().absolute() if folder else None,
            cache_bytes=_whole_number("SYNCPOINT_ENVIRONMENTS_MB", 30_000, least=1) * 10**6,
            seconds=_whole_number("SYNCPOINT_BUILD_SECONDS", 3_600, least=1),
            memory_bytes=_whole_number("SYNCPOINT_BUILD_MEMORY_MB", 0, least=1) * 10**6 or None,
        )


@dataclass(frozen=True)
class Settings:
    data_dir: Path
    database_url: str
    broker_url: str
    url: str
    token: str | None
    allowed_hosts: tuple[str, ...]
    trusted_proxies: tuple[str, ...]
    lease: timedelta
    queue_limit: int
    requests_a_minute: int
    # How long a project must get no result before its alerts are announced.
    notify_after: timedelta
    # None keeps them for good.
    keep_traces: timedelta | None
    keep_sources: timedelta | None
    run_as: str | None
    # None leaves the choice to the worker.
    memory_limit_bytes: int | None
    environments: EnvironmentSettings
    # Of the data files that a worker keeps between jobs.
    data_cache_bytes: int

    @classmethod
    def from_environment(cls, data_dir: Path | None = None) -> Self:
        data_dir = (data_dir or Path(_read("SYNCPOINT_DATA_DIR") or ".syncpoint")).expanduser().absolute()
        database_url = _read("SYNCPOINT_DATABASE_URL") or f"{_SQLITE}{data_dir / 'syncpoint.db'}"
        # Beside the database, so that every process that shares the one shares the other.
        on_sqlite = database_url.startswith(_SQLITE)
        broker_dir = Path(database_url.removeprefix(_SQLITE)).absolute().parent if on_sqlite else data_dir
        return cls(
            data_dir=data_dir,
            database_url=database_url,
            broker_url=_read("SYNCPOINT_BROKER_URL") or f"sqla+{_SQLITE}{broker_dir / 'broker.db'}",
            url=_read("SYNCPOINT_URL") or DEFAULT_URL,
            token=_read("SYNCPOINT_TOKEN") or None,
            allowed_hosts=_list("SYNCPOINT_ALLOWED_HOSTS"),
            trusted_proxies=_list("SYNCPOINT_TRUSTED_PROXIES") or ("127.0.0.1", "::1"),
            lease=timedelta(seconds=_whole_number("SYNCPOINT_LEASE_SECONDS", 30, least=2)),
            queue_limit=_whole_number("SYNCPOINT_QUEUE_LIMIT", 100_000, least=1),
            requests_a_minute=_whole_number("SYNCPOINT_REQUESTS_A_MINUTE", 30_000, least=1),
            notify_after=timedelta(
                seconds=_whole_number("SYNCPOINT_NOTIFY_AFTER_SECONDS", 15, least=0, most=300)
            ),
            keep_traces=_days("SYNCPOINT_KEEP_TRACES_DAYS", 90),
            keep_sources=_days("SYNCPOINT_KEEP_SOURCES_DAYS", 365),
            run_as=_read("SYNCPOINT_RUN_AS") or None,
            memory_limit_bytes=_whole_number("SYNCPOINT_MEMORY_LIMIT_MB", 0, least=1) * 10**6 or None,
            environments=EnvironmentSettings.from_environment(),
            data_cache_bytes=_whole_number("SYNCPOINT_DATA_CACHE_MB", 50_000, least=1) * 10**6,
        )

    @property
    def sqlite_folders(self) -> set[Path]:
        urls = (self.database_url, self.broker_url.removeprefix("sqla+"))
        return {Path(url.removeprefix(_SQLITE)).parent for url in urls if url.startswith(_SQLITE)}

    def make_folders(self) -> None:
        for folder in self.sqlite_folders:
            make_private_folder(folder)


class StartupError(Exception):
    """A server or worker cannot start, for a reason that its operator can fix."""


def make_private_folder(folder: Path) -> None:
    try:
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise StartupError(f"Cannot create the data folder {folder}: {error.strerror}.") from error


def _read(name: str) -> str:
    return os.environ.get(name, "").strip()


def _list(name: str) -> tuple[str, ...]:
    return tuple(_read(name).lower().replace(",", " ").split())


def _whole_number(name: str, default: int, least: int, most: int = 999_999_999) -> int:
    if not (text := _read(name)):
        return default
    if not (re.fullmatch(r"[0-9]{1,9}", text) and least <= int(text) <= most):
        raise StartupError(f"{name} should be a whole number from {least} to {most}, but it is {text!r}.")
    return int(text)


def _is_allowed(name: str) -> bool:
    answers = dict.fromkeys(("", "yes", "on", "true", "1"), True) | dict.fromkeys(
        ("no", "off", "false", "0"), False
    )
    if (text := _read(name)).lower() not in answers:
        raise StartupError(f"{name} should be yes or no, but it is {text!r}.")
    return answers[text.lower()]


def _index_url(name: str) -> str | None:
    if not (url := _read(name)):
        return None
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        # A password with a bare / or # ends the host early, and would pass for a port or a path.
        has_host = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if (has_host or parts.scheme == "file") and "@" not in parts.path + parts.query + parts.fragment:
            return url
    raise StartupError(
        f"{name} should look like https://USER:PASSWORD@HOST/simple, with any / ? # or @ in the user or the "
        "password percent-encoded. It is not shown here, since it may contain a password."
    )


def _days(name: str, default: int) -> timedelta | None:
    return timedelta(days=_whole_number(name, default, least=0, most=36_500)) or None
