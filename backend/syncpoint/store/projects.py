"""Finds, creates, locks and describes projects. A project also answers to its former names."""

import contextlib
import difflib
import re
from collections import defaultdict

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from syncpoint.contract.job import MAIN_BRANCH
from syncpoint.contract.parsing import invalid
from syncpoint.contract.project import Project
from syncpoint.store.database import Database, NotFoundError, insert_if_new
from syncpoint.store.tables import FormerProjectNameRow, ProjectRow, TokenRow

_OTHER_MAIN_BRANCHES = ("master", "trunk")
# No name that a user gives has a slash.
_DELETED = "/deleted-"
_LEAST_SIMILARITY = 0.8

_BY_NAME = select(ProjectRow).where(ProjectRow.name == bindparam("name"))
_BY_FORMER_NAME = (
    select(ProjectRow).join(FormerProjectNameRow).where(FormerProjectNameRow.name == bindparam("name"))
)
_FORMER_NAMES = (
    select(FormerProjectNameRow.name, ProjectRow.name).join(ProjectRow).order_by(FormerProjectNameRow.name)
)


def named(session: Session, name: str) -> ProjectRow | None:
    return session.scalar(_BY_NAME, {"name": name}) or session.scalar(_BY_FORMER_NAME, {"name": name})


def find(session: Session, name: str) -> ProjectRow:
    if project := named(session, name):
        return project
    raise NotFoundError(f"There is no project named {name!r}.")


def find_by_own_name(session: Session, name: str) -> ProjectRow:
    """For removing a project. Whoever clears away a misspelt name must not remove the project behind it."""
    if (project := find(session, name)).name != name:
        raise NotFoundError(f"{name!r} is only a former name of {project.name!r}, so nothing was changed.")
    return project


def exists(database: Database, name: str) -> bool:
    with database.reading() as session:
        return named(session, name) is not None


def find_or_create(session: Session, name: str, branch: str | None = None) -> ProjectRow:
    """If a new project's first results are from `master` or `trunk`, that becomes its main branch."""
    if project := named(session, name):
        return project
    main_branch = branch if branch in _OTHER_MAIN_BRANCHES else MAIN_BRANCH
    is_new = insert_if_new(session, ProjectRow, name=name, main_branch=main_branch)
    # Another request may have created it meanwhile, and then renamed or merged it.
    if is_new and session.scalar(_BY_FORMER_NAME, {"name": name}):
        session.connection().execute(delete(ProjectRow).filter_by(name=name))
    return find(session, name)


def lock(session: Session, project_id: int) -> None:
    """Locks the project until the transaction ends. It uses a write, since SQLite has no row locks."""
    session.connection().execute(
        update(ProjectRow).where(ProjectRow.id == project_id).values(badges=ProjectRow.badges)
    )


def keep(session: Session, project_id: int) -> bool:
    """Makes a merge of the project wait for the transaction, or returns False if one has just removed it.

    On Postgres, other writers do not wait.
    """
    if session.get_bind().dialect.name == "sqlite":
        lock(session, project_id)
    own = select(ProjectRow.id).where(ProjectRow.id == project_id)
    return session.connection().scalar(own.with_for_update(read=True, key_share=True)) is not None


def lock_for_removal(session: Session, project_id: int) -> None:
    """First waits for the transactions that `keep` the project, since those may go on to lock it."""
    session.connection().execute(select(ProjectRow.id).where(ProjectRow.id == project_id).with_for_update())
    lock(session, project_id)


def find_and_lock(session: Session, name: str) -> ProjectRow:
    """Finds it again once it is locked, since it may have been renamed, merged or deleted meanwhile."""
    while True:
        project_id = find(session, name).id
        lock(session, project_id)
        session.expire_all()
        if (project := find(session, name)).id == project_id:
            return project


def find_or_create_and_lock(session: Session, name: str, branch: str | None) -> ProjectRow:
    while True:
        find_or_create(session, name, branch)
        # It may be deleted before it is locked, and its name is then free.
        with contextlib.suppress(NotFoundError):
            return find_and_lock(session, name)


def set_name(session: Session, project: ProjectRow, name: str) -> None:
    """Its tokens follow, since they know it by name."""
    session.execute(update(TokenRow).filter_by(project=project.name).values(project=name))
    session.execute(delete(FormerProjectNameRow).filter_by(name=name))
    project.name = name
    try:
        session.flush()
    except IntegrityError:
        raise invalid("name", "has just been taken by another project; choose another") from None


def name_while_deleted(name: str, deletion_id: str) -> str:
    return f"{name}{_DELETED}{deletion_id}"


def name_before_deletion(name: str) -> str:
    return name.partition(_DELETED)[0]


def is_deleted(name: str) -> bool:
    return _DELETED in name


def former_names(session: Session, name: str) -> list[str]:
    return list(session.scalars(_FORMER_NAMES.where(ProjectRow.name == name)))


def document(session: Session, project: ProjectRow) -> Project:
    return project.to_document(Project, former_names=former_names(session, project.name))


def describe(database: Database, name: str) -> Project:
    with database.reading() as session:
        return document(session, find(session, name))


def described(database: Database) -> dict[str, Project]:
    with database.reading() as session:
        former = defaultdict[str, list[str]](list)
        for old, name in session.execute(_FORMER_NAMES):
            former[name].append(old)
        rows = session.scalars(select(ProjectRow).order_by(ProjectRow.name))
        return {row.name: row.to_document(Project, former_names=former[row.name]) for row in rows}


def names(database: Database) -> list[str]:
    """Returns those to choose from, which the archived ones are not."""
    with database.reading() as session:
        return list(
            session.scalars(select(ProjectRow.name).where(~ProjectRow.archived).order_by(ProjectRow.name))
        )


def close_to(database: Database, name: str) -> str | None:
    """Returns the project for which this new name may be a slip. None if the name is in use."""
    if exists(database, name):
        return None
    known = {
        _plain(one): project.name
        for project in described(database).values()
        for one in (*project.former_names, project.name)
    }
    plain = _plain(name)
    # Two swapped letters make much of a short name.
    same_letters = [one for one in known if sorted(one) == sorted(plain)]
    close = difflib.get_close_matches(plain, known, 1, _LEAST_SIMILARITY) or same_letters
    return known[close[0]] if close else None


def _plain(name: str) -> str:
    return re.sub(r"[\s._-]", "", name.casefold())
