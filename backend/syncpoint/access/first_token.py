"""The token that a server prints in its login URL."""

import logging

from sqlalchemy import select

from syncpoint.access import callers, tokens, users
from syncpoint.contract.access import NewToken
from syncpoint.settings import Settings, StartupError, make_private_folder
from syncpoint.store.database import Database, insert_if_new
from syncpoint.store.tables import UserRow

_FIRST_ADMIN = "admin"

_log = logging.getLogger(__name__)


def ensure(database: Database, settings: Settings) -> str | None:
    """Gives an empty database its first admin. Returns a token that logs in, if this host knows any."""
    saved = settings.data_dir / "token"
    if settings.token and not (settings.token.isascii() and settings.token.isprintable()):
        raise StartupError("SYNCPOINT_TOKEN is sent in a header, so it must be printable ASCII.")
    with database.transaction() as session:
        has_an_admin = session.scalar(select(UserRow.id).where(UserRow.role == "admin").limit(1)) is not None
        # Of several servers, one inserts the user. The others wait here until its token is stored too.
        if not has_an_admin and insert_if_new(session, UserRow, name=_FIRST_ADMIN, role="admin"):
            token = settings.token or tokens.generate()
            if not settings.token:
                # The database keeps only a digest, and the next start should print a login URL too.
                make_private_folder(settings.data_dir)
                saved.touch(mode=0o600)
                saved.write_text(token + "\n")
            first = NewToken(name="The first token", role="admin")
            tokens.store(session, users.find(session, _FIRST_ADMIN).id, first, token)
            return token
    if settings.token:
        if _logs_in(database, settings.token):
            return settings.token
        _log.warning("SYNCPOINT_TOKEN is ignored: this database already has an admin, and it logs none in")
    token = saved.read_text().strip() if saved.exists() else ""
    return token if _logs_in(database, token) else None


def _logs_in(database: Database, token: str) -> bool:
    caller = callers.of_token(database, token)
    return caller is not None and caller.project is None
