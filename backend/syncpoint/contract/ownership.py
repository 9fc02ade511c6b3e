"""Defines the documents for what a user owns."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from syncpoint.contract.access import UserName
from syncpoint.contract.fields import Name, Spec

OwnedKind = Literal["jobs", "schedule", "webhook", "invitation", "share_link", "token"]

_Ids = Annotated[list[Name], Field(min_length=1, max_length=1_000)]


class Owned(BaseModel):
    """Something that goes on in a user's name while they are away."""

    id: str = Field(description="What to put in `items` to stop it or hand it over.")
    kind: OwnedKind = Field(description="`jobs` stands for all of their unfinished jobs in one project.")
    name: str = Field(description="Its name, a webhook's host, the invited user, or the number of jobs.")
    project: str | None = Field(description="The project that it belongs to.")
    detail: str = Field(description="A few words about it, such as when a token was last used.")
    stopped: bool = Field(
        default=False, description="Whether it is stopped. Handing it over starts it again."
    )
    can_hand_over: bool = Field(default=True, description="False for what can only be stopped.")
    owner_unknown: bool = Field(
        default=False, description="It was made before owners were recorded, so it is listed for every admin."
    )


class Stop(Spec):
    items: _Ids | None = Field(
        default=None,
        description="The ids to stop. By default, all but tokens and those whose owner is unknown.",
    )


class Handover(Spec):
    to: UserName = Field(description="The new owner, who needs the role that could make each item.")
    items: _Ids | None = Field(
        None,
        description="The ids to hand over. By default, their schedules and webhooks. Tokens and share links "
        "must be named, since the former owner may still know their secrets.",
    )
