"""Defines the documents for users and tokens."""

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
    name: str = Field(description="The user whose token or login this is.")
    role: Role = Field(description="What this token or login may do.")
    project: str | None = Field(description="The only project that it works in, if it is limited to one.")


class Invitation(BaseModel):
    """A link at which a user chooses a password. It works once."""

    url: str = Field(description="The link to send them.")
    expires_at: datetime = Field(description="When it stops working.")


class User(BaseModel):
    name: str = Field(description="The name to log in with.")
    role: Role = Field(description="Their role, in every project.")
    disabled: bool = Field(description="Whether they are locked out, with everything of theirs stopped.")
    has_password: bool = Field(description="Without one, only a token logs them in.")
    invited_until: datetime | None = Field(description="When their open invitation expires.")
    created_at: datetime = Field(description="When they were added.")
    invitation: Invitation | None = Field(default=None, description="Only in the response that created it.")


class NewUser(Spec):
    name: UserName = Field(description="The name to log in with. It cannot be changed.")
    role: Role = Field(default="viewer", description="A submitter can run any code on the workers.")
    password: Password | None = Field(default=None, description="Without one, the user is invited.")


class UserUpdate(Spec):
    role: Role | None = Field(
        default=None, description="A lower role stops what they own that it could not start."
    )
    disabled: bool | None = Field(
        default=None, description="True stops all that they own. False restarts nothing."
    )


class NewPassword(Spec):
    password: Password = Field(description="The new password.")


class PasswordChange(NewPassword):
    current: _PasswordText = Field(default="", description="The present password, if there is one.")


class NewToken(Spec):
    name: Name = Field(description="A label to tell it from the user's other tokens.")
    role: Role | None = Field(
        default=None, description="By default submitter, or viewer if the user is a viewer."
    )
    project: ProjectName | None = Field(
        default=None, description="Limits it to this project, and to the API."
    )
    expires_at: Moment | None = Field(
        default=None, description="By default, it lasts as long as the caller's own."
    )


class Token(BaseModel):
    id: int = Field(description="What to revoke it by.")
    name: str = Field(description="Its label.")
    user: str = Field(description="The user in whose name it acts.")
    role: Role = Field(description="Its effective role, which is never above the user's.")
    project: str | None = Field(description="The only project that it works in, if it is limited to one.")
    status: Literal["active", "expired", "revoked"] = Field(description="Only an active one works.")
    created_at: datetime = Field(description="When it was made.")
    expires_at: datetime | None = Field(description="When it stops working.")
    last_used_at: datetime | None = Field(description="Its last use, to within a minute.")
    secret: str | None = Field(default=None, description="Only in the response that created it.")
