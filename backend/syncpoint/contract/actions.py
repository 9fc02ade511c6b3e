"""Defines the audit log's entries."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

ActionKind = Literal[
    "muted",
    "unmuted",
    "excluded",
    "restored",
    "removed_note",
    "renamed",
    "joined",
    "merged",
    "forgot_name",
    "archived",
    "unarchived",
    "deleted",
    "undeleted",
    "undid_import",
    "replaced_import",
    "restored_import",
    "changed_direction",
    "cancelled_jobs",
    "shared",
    "revoked_link",
    "allowed_links",
    "forbade_links",
    "paused",
    "resumed",
    "forgot",
    "disabled",
    "enabled",
    "handed_over",
    "stopped",
    "added_user",
    "invited",
    "changed_role",
]
# For the kinds that do not read as "KIND benchmark". The detail names the rest.
_SUMMARIES: dict[ActionKind, str] = {
    "removed_note": "removed a note on {}",
    "merged": "merged two projects",
    "forgot_name": "forgot a former name of {}",
    "undeleted": "undid the deletion of {}",
    "undid_import": "undid an import",
    "replaced_import": "replaced an import",
    "restored_import": "restored an import",
    "changed_direction": "changed a metric's direction in {}",
    "cancelled_jobs": "cancelled jobs",
    "shared": "made a share link",
    "revoked_link": "revoked a share link",
    "allowed_links": "turned share links on",
    "forbade_links": "turned share links off",
    "paused": "paused a worker",
    "resumed": "resumed a worker",
    "forgot": "forgot a worker",
    "disabled": "disabled a user",
    "enabled": "enabled a user",
    "handed_over": "handed over what a user owned",
    "stopped": "stopped what a user owned",
    "added_user": "added a user",
    "invited": "made a password link",
    "changed_role": "changed a role",
}


class Action(BaseModel):
    id: int = Field(description="Higher for a later action")
    author: str = Field(description="The user who did it")
    kind: ActionKind = Field(description="What was done")
    benchmark: str | None = Field(description="The benchmark that it was done to, if any")
    detail: str | None = Field(
        description="What else it was done to, such as a point, a worker or a user, or a note's text"
    )
    created_at: datetime = Field(description="When it was done")

    @property
    def summary(self) -> str:
        return _SUMMARIES.get(self.kind, f"{self.kind} {{}}").format(self.benchmark or "the project")
