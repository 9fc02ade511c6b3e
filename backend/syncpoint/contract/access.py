"""Defines the documents for users, tokens and the audit log."""

import re
from datetime import datetime
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from syncpoint.contract.fields import Moment, Name, Spec
from syncpoint.contract.spec import ProjectName

# Each role includes the rights of those before it.
Role = Literal["viewer", "submitter", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)

SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 500
# ASCII in one case, so that no name can be made to look like another with a foreign or invisible letter.
_USER_NAME = "[A-Za-z0-9][A-Za-z0-9._@+-]{0,63}"


def user_name(text: str) -> str | None:
    return text.strip().lower() if re.fullmatch(_USER_NAME, text.strip()) else None


def _checked_user_name(text: str) -> str:
    if name := user_name(text):
        return name
    raise ValueError("should be 1 to 64 of a-z, 0-9 and . _ @ + -, and start with a letter or a digit")


def _long_enough(password: str) -> str:
    if len(password) < SHORTEST_PASSWORD:
        raise ValueError(f"should have at least {SHORTEST_PASSWORD} characters")
    return password


UserName = Annotated[
    str, AfterValidator(_checked_user_name), Field(json_schema_extra={"pattern": f"^{_USER_NAME}$"})
]
_PasswordText = Annotated[str, StringConstraints(max_length=LONGEST_PASSWORD)]
Password = Annotated[
    _PasswordText, AfterValidator(_long_enough), Field(json_schema_extra={"minLength": SHORTEST_PASSWORD})
]


class Identity(BaseModel):
    name: str
    role: Role
    project: str | None


class Invitation(BaseModel):
    """A link at which a user chooses a password. It works once."""

    url: str
    expires_at: datetime


class User(BaseModel):
    name: str
    role: Role
    disabled: bool
    has_password: bool
    invited_until: datetime | None
    created_at: datetime
    # Only in the response that created it.
    invitation: Invitation | None = None


class NewUser(Spec):
    name: UserName
    role: Role = "viewer"
    # Without one, the user is invited.
    password: Password | None = None


class UserUpdate(Spec):
    role: Role | None = None
    disabled: bool | None = None


class NewPassword(Spec):
    password: Password


class PasswordChange(NewPassword):
    current: _PasswordText = ""


class NewToken(Spec):
    name: Name
    # Defaults to submitter, or to viewer if the user is a viewer.
    role: Role | None = None
    project: ProjectName | None = None
    expires_at: Moment | None = None


class Token(BaseModel):
    id: int
    name: str
    user: str
    # The effective role, which is never above the user's.
    role: Role
    project: str | None
    status: Literal["active", "expired", "revoked"]
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None
    # Only in the response that created it.
    secret: str | None = None
