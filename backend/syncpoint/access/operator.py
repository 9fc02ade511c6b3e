"""What whoever holds the database may do, without logging in."""

from syncpoint.access import attempts, tokens, users
from syncpoint.access.callers import lower
from syncpoint.contract.access import NewToken, Token, User
from syncpoint.contract.parsing import invalid
from syncpoint.store.database import Database, insert_if_new
from syncpoint.store.tables import UserRow


def issue_token(database: Database, name: str, wish: NewToken) -> Token:
    """A user who is new gets the token's role, and no password."""
    # What a CI runner needs, and no more.
    usual = wish.role or ("submitter" if wish.project else "admin")
    with database.transaction() as session:
        insert_if_new(session, UserRow, name=name, role=usual)
        user = users.find(session, name)
        if user.is_disabled:
            raise invalid("name", f"{name} is disabled; an admin can enable them, as can `syncpoint recover`")
        role = lower(usual, user.role)
        if wish.role not in (None, role):
            raise invalid("role", f"cannot be higher than that of {name}, who is a {user.role}")
        return tokens.store(session, user.id, wish.model_copy(update={"role": role}), tokens.generate())


def recover(database: Database, name: str, site: str) -> User:
    """Makes the user an admin who can choose a new password, and lifts the limits on failed logins."""
    with database.transaction() as session:
        insert_if_new(session, UserRow, name=name, role="admin")
        user = users.find(session, name)
        user.role = "admin"
        if user.is_disabled:
            users.set_disabled(session, user, False)
        attempts.forget(session)
        return users.invited(user, site)
