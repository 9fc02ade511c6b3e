"""Lets an admin see what a user owns, and stop it or hand it over."""

from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import case, update
from sqlalchemy.orm import Session

from syncpoint.access import last_admin, owned, stopping, users
from syncpoint.access.callers import Caller, lower_role
from syncpoint.access.errors import LockoutError
from syncpoint.contract.access import ROLES
from syncpoint.contract.ownership import Handover, Owned, OwnedKind, Stop
from syncpoint.contract.parsing import invalid
from syncpoint.report.units import joined
from syncpoint.store import audit_log
from syncpoint.store.database import Database, NotFoundError, changed_rows, chunks
from syncpoint.store.tables import TokenRow, UserRow


def listed(database: Database, name: str) -> list[Owned]:
    with database.reading() as session:
        return owned.of_user(session, users.find(session, name))


def stop(database: Database, name: str, requested: Stop, admin: Caller) -> None:
    with last_admin.protected(database) as session:
        user = users.find(session, name)
        items = _chosen(session, user, requested.items, lambda item: item.kind != "token")
        if any(item.id == f"token:{admin.token_id}" for item in items):
            raise LockoutError("One of those is the token that you are using.")
        stopped = [
            words
            for kind, keys in _keys_by_kind(items).items()
            for words in stopping.chosen(session, user, kind, keys, admin.name)
        ]
        if stopped:
            audit_log.record(session, None, admin.name, "stopped", None, f"{user.name}: {joined(stopped)}")


def hand_over(database: Database, name: str, requested: Handover, admin: str) -> None:
    """Gives the items to another user, all or none, and starts those that were stopped."""
    # Its lock also keeps the new owner from being disabled meanwhile.
    with last_admin.protected(database) as session:
        user, heir = users.find(session, name), _heir(session, requested.to)
        items = _chosen(session, user, requested.items, lambda item: item.kind in ("schedule", "webhook"))
        for item in items:
            _check(item, heir)
        for kind, keys in _keys_by_kind(items).items():
            columns = stopping.KINDS[kind]
            values = {columns.owner.key: columns.owner_value(heir), **_further_changes(kind, user)}
            for some in chunks(keys):
                changed_rows(
                    session, update(columns.key.class_).where(columns.among(user, some)).values(values)
                )
        if items:
            detail = f"{user.name} to {heir.name}: {owned.summary(items)}"
            audit_log.record(session, None, admin, "handed_over", None, detail)


def _chosen(
    session: Session, user: UserRow, ids: Sequence[str] | None, is_default: Callable[[Owned], bool]
) -> list[Owned]:
    items = {item.id: item for item in owned.of_user(session, user)}
    if ids is None:
        return [item for item in items.values() if is_default(item) and not item.owner_unknown]
    # Jobs finish by themselves, which is no reason to leave the rest running.
    if missing := [one for one in ids if one not in items and not one.startswith("jobs:")]:
        raise invalid("items", f"{user.name} does not own {missing[0]!r}, or no longer does")
    return [items[one] for one in dict.fromkeys(ids) if one in items]


def _keys_by_kind(items: Sequence[Owned]) -> dict[OwnedKind, list[str]]:
    keys: dict[OwnedKind, list[str]] = {}
    for item in items:
        keys.setdefault(item.kind, []).append(owned.key_of(item))
    return keys


def _heir(session: Session, name: str) -> UserRow:
    try:
        heir = users.find(session, name)
    except NotFoundError:
        raise invalid("to", f"there is no user named {name}") from None
    if heir.is_disabled:
        raise invalid("to", f"{heir.name} is disabled")
    return heir


def _check(item: Owned, heir: UserRow) -> None:
    if not item.can_hand_over:
        why = {
            "jobs": "jobs stay in the name of who sent them",
            "invitation": f"its maker knows the link; make {item.name} a new one",
            "token": "only a project's token can be, since any other logs in as its owner; make a new one",
        }[item.kind]
        raise invalid("items", f"“{item.name}” cannot be handed over: {why}")
    # A viewer's token could not submit, so CI would break as surely as if it were revoked.
    needed = "submitter" if item.kind == "token" else stopping.KINDS[item.kind].role
    if lower_role(heir.role, needed) != needed:
        kind = item.kind.replace("_", " ")
        raise invalid("to", f"{heir.name} is a {heir.role}, and a {kind}'s owner needs the role {needed}")


def _further_changes(kind: OwnedKind, former: UserRow) -> dict[str, Any]:
    match kind:
        case "schedule":
            return {"stopped_because": None}
        case "webhook":
            return {"stopped_because": None, "disabled_at": None}
        case "token":
            # The former owner's role has been holding it down, and the new owner's must not raise it.
            return {"role": case({one: lower_role(one, former.role) for one in ROLES}, value=TokenRow.role)}
    return {}
