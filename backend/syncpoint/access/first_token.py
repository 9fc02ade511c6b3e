"""The token that a server prints in its login URL."""

import logging

from syncpoint.access import tokens
from syncpoint.settings import Settings, StartupError, make_private_folder
from syncpoint.store.database import Database

_log = logging.getLogger(__name__)


def ensure(database: Database, settings: Settings) -> str | None:
    """Gives an empty database its first token. Returns one that works, if this host knows any."""
    saved = settings.data_dir / "token"
    if settings.token and not (settings.token.isascii() and settings.token.isprintable()):
        raise StartupError("SYNCPOINT_TOKEN is sent in a header, so it must be printable ASCII.")
    if not tokens.any_exist(database):
        token = settings.token or tokens.generate()
        if not settings.token:
            # The database keeps only a digest, and the next start should print a login URL too.
            make_private_folder(settings.data_dir)
            saved.touch(mode=0o600)
            saved.write_text(token + "\n")
        tokens.add(database, token)
        return token
    if settings.token:
        if tokens.is_valid(database, settings.token):
            return settings.token
        _log.warning("SYNCPOINT_TOKEN is ignored: this database already has other tokens")
    token = saved.read_text().strip() if saved.exists() else ""
    return token if tokens.is_valid(database, token) else None
