"""Every environment variable that Syncpoint reads."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

DEFAULT_PORT = 8000
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
_SQLITE = "sqlite:///"


@dataclass(frozen=True)
class Settings:
    data_dir: Path
    database_url: str
    broker_url: str
    url: str
    token: str | None
    allowed_hosts: tuple[str, ...]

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
            allowed_hosts=tuple(_read("SYNCPOINT_ALLOWED_HOSTS").lower().replace(",", " ").split()),
        )

    def make_folders(self) -> None:
        for url in (self.database_url, self.broker_url.removeprefix("sqla+")):
            if url.startswith(_SQLITE):
                make_private_folder(Path(url.removeprefix(_SQLITE)).parent)


class StartupError(Exception):
    """A server or worker cannot start, for a reason that its operator can mend."""


def make_private_folder(folder: Path) -> None:
    try:
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise StartupError(f"Cannot create the data folder {folder}: {error.strerror}.") from error


def _read(name: str) -> str:
    return os.environ.get(name, "").strip()
