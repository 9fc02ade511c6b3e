"""Starts a server: migrates, listens, and stops on a signal."""

import ctypes
import gc
import signal
import socket
import sys
from urllib.parse import quote, urlsplit

import uvicorn

from syncpoint.access import bootstrap
from syncpoint.api.context import Service
from syncpoint.jobs.broker import Broker
from syncpoint.server import background
from syncpoint.server.app import create_app
from syncpoint.settings import DEFAULT_URL, Settings, StartupError
from syncpoint.store import network_folders
from syncpoint.store.database import Database
from syncpoint.store.schema import migrate

# Postgres ends a transaction that is idle for this long, so a frozen server cannot block the others.
_IDLE_TRANSACTION_SECONDS = 60
_THREAD_SWITCH_SECONDS = 0.001
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_FREE_BYTES, _LARGEST_HEAP_BLOCK = 4 * 2**20, 2**20
_EVERY_ADDRESS = ("0.0.0.0", "::")


class Server:
    """Listens and migrates the database as soon as it is created, so that workers can start beside it."""

    def __init__(self, settings: Settings, host: str, port: int) -> None:
        self._service = Service(
            Database(settings.database_url, _IDLE_TRANSACTION_SECONDS), Broker(settings.broker_url), settings
        )
        self._socket = _listen(host, port)
        settings.make_folders()
        network_folders.warn_of(settings.sqlite_folders)
        migrate(self._service.database)
        self._service.broker.open()
        self.token = bootstrap.first_token(self._service.database, settings)

        name = "127.0.0.1" if host in _EVERY_ADDRESS else host
        self.url = f"http://{f'[{name}]' if ':' in name else name}:{self._socket.getsockname()[1]}"
        self._public_url = self.url if settings.url == DEFAULT_URL else settings.url.rstrip("/")
        hosts = {name.lower(), urlsplit(settings.url).hostname or name, *settings.allowed_hosts}
        self._uvicorn = uvicorn.Server(
            # No access log, since the login URL contains a token.
            uvicorn.Config(
                create_app(self._service, hosts),
                log_config=None,
                access_log=False,
                lifespan="off",
                ws="none",
                forwarded_allow_ips=list(settings.trusted_proxies),
                timeout_graceful_shutdown=3,
            )
        )
        # uvicorn raises a signal again once it has stopped, which would skip our own clean-up.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._stop)

    @property
    def login_url(self) -> str:
        return f"{self.url}/login" + (f"?token={quote(self.token, safe='')}" if self.token else "")

    def serve(self) -> None:
        # Modules and routes live as long as the server. Each full garbage collection would otherwise go
        # through all of them, and hold up every request for about 0.1 s.
        gc.freeze()
        # A request gives up the GIL at each database call. Beside an import, getting it back takes this long.
        sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
        _return_freed_memory()
        with background.running(self._service, self._public_url):
            self._uvicorn.run([self._socket])

    def _stop(self, *_: object) -> None:
        self._uvicorn.should_exit = True


def _return_freed_memory() -> None:
    """Fixes glibc's thresholds. After one large request it would let each thread keep up to 64 MB.

    `MALLOC_` variables would do the same, but workers would inherit them and measure differently.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_TRIM_THRESHOLD, _KEPT_FREE_BYTES)
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_HEAP_BLOCK)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise StartupError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port."
        ) from error
    # asyncio sets this only on sockets that it made. Without it, each answer can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
