"""Grants access without a login, to whoever can open the database: the first admin, tokens and recovery."""

import logging

from sqlalchemy import select

from syncpoint.access import callers, failed_logins, tokens, users
from syncpoint.contract.access import NewToken, Token, User
from syncpoint.contract.parsing import invalid
from syncpoint.settings import Settings, StartupError, make_private_folder
from syncpoint.store.database import Database, insert_if_new
from syncpoint.store.tables import UserRow

_FIRST_ADMIN = "admin"

_log = logging.getLogger(__name__)


def first_token(database: Database, settings: Settings) -> str | None:
    """Gives an empty database its first admin. Returns a token for the login URL, if this host has one."""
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
        _log.warning(
            "SYNCPOINT_TOKEN is ignored: the database already has an admin, and this token is not valid"
        )
    token = saved.read_text().strip() if saved.exists() else ""
    return token if _logs_in(database, token) else None


def issue_token(database: Database, name: str, requested: NewToken) -> Token:
    """Creates a token. A user who is new gets the token's role, and no password."""
    # A project's token is for CI, which only needs to submit.
    wanted = requested.role or ("submitter" if requested.project else "admin")
    with database.transaction() as session:
        insert_if_new(session, UserRow, name=name, role=wanted)
        user = users.find(session, name)
        if user.is_disabled:
            raise invalid("name", f"{name} is disabled; an admin can enable them, as can `syncpoint recover`")
        role = callers.lower_role(wanted, user.role)
        if requested.role not in (None, role):
            raise invalid("role", f"cannot be higher than that of {name}, who is a {user.role}")
        return tokens.store(session, user.id, requested.model_copy(update={"role": role}), tokens.generate())


def recover(database: Database, name: str, site: str) -> User:
    """Makes the user an admin who can choose a new password, and lifts the limits on failed logins."""
    with database.transaction() as session:
        insert_if_new(session, UserRow, name=name, role="admin")
        user = users.find(session, name)
        user.role = "admin"
        if user.is_disabled:
            users.set_disabled(session, user, False)
        failed_logins.forget(session)
        return users.invited(user, site, name)


def _logs_in(database: Database, token: str) -> bool:
    caller = callers.of_token(database, token)
    return caller is not None and caller.project is None
