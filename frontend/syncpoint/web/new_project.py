"""Asks before a form creates a project whose name is close to another's."""

from syncpoint.access import callers
from syncpoint.contract.parsing import invalid
from syncpoint.store import projects
from syncpoint.store.database import Database


def check(database: Database, name: str, confirmed: str) -> None:
    """`confirmed` is the field `new_project`, which has the name once its box is ticked."""
    is_settled = name in (confirmed, callers.SANDBOX, callers.EXAMPLES)
    if not is_settled and (close := projects.close_to(database, name)):
        raise invalid("new_project", f"Did you mean {close}? There is no project named {name} yet.")
