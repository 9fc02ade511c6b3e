"""Routes for the caller's account, users and tokens."""

from fastapi import APIRouter

from syncpoint.access import logins, tokens, users
from syncpoint.api.context import CurrentRequest, RawBody, RowId
from syncpoint.api.openapi import json_body
from syncpoint.api.rules import allow
from syncpoint.contract.access import Identity, NewToken, NewUser, PasswordChange, Token, User, UserUpdate
from syncpoint.contract.job import Page
from syncpoint.contract.parsing import parse

router = APIRouter(prefix="/api/v1", tags=["accounts"])


@router.get("/me", dependencies=[allow("viewer", "any")])
async def get_identity(request: CurrentRequest) -> Identity:
    """Says whose token this is, and what it may do."""
    return Identity(name=request.caller.name, role=request.caller.role, project=request.caller.project)


@router.post(
    "/me/password", dependencies=[allow("viewer")], status_code=204, openapi_extra=json_body(PasswordChange)
)
def change_password(request: CurrentRequest, body: RawBody) -> None:
    """Changes the caller's password, and ends their logins."""
    change = parse(PasswordChange, body)
    logins.change_password(request.database, request.caller, change, request.client_address, None)


@router.get("/users", dependencies=[allow("admin")])
def list_users(request: CurrentRequest) -> Page[User]:
    """Lists the users, with the disabled ones last."""
    return Page(items=users.listed(request.database), next=None)


@router.post("/users", dependencies=[allow("admin")], status_code=201, openapi_extra=json_body(NewUser))
def add_user(request: CurrentRequest, body: RawBody) -> User:
    """Adds a user. Without a password, the answer has a link at which they choose one."""
    return users.create(request.database, parse(NewUser, body), request.site, request.caller.name)


@router.patch("/users/{name}", dependencies=[allow("admin")], openapi_extra=json_body(UserUpdate))
def update_user(request: CurrentRequest, name: str, body: RawBody) -> User:
    """Changes a user's role, or disables or enables them.

    Disabling cancels their jobs, stops their schedules and webhooks, and revokes their tokens, share links
    and the invitations that they made. A lower role does that for whatever it could not start.
    """
    return users.change(request.database, name, parse(UserUpdate, body), request.caller.name)


@router.post("/users/{name}/invitation", dependencies=[allow("admin")], status_code=201)
def invite_user(request: CurrentRequest, name: str) -> User:
    """Makes a link at which the user chooses a password. It replaces any earlier link."""
    return users.invite(request.database, name, request.site, request.caller.name)


@router.get("/tokens", dependencies=[allow("viewer")])
def list_tokens(request: CurrentRequest) -> Page[Token]:
    """Lists the caller's tokens, or everyone's for an admin."""
    owner = None if request.caller.is_admin else request.caller.user_id
    return Page(items=tokens.listed(request.database, owner), next=None)


@router.post("/tokens", dependencies=[allow("viewer")], status_code=201, openapi_extra=json_body(NewToken))
def add_token(request: CurrentRequest, body: RawBody) -> Token:
    """Makes a token for the caller. Only this answer has its secret."""
    return tokens.create(request.database, request.caller, parse(NewToken, body))


@router.delete("/tokens/{token_id}", dependencies=[allow("viewer")], status_code=204)
def revoke_token(request: CurrentRequest, token_id: RowId) -> None:
    """Revokes one of the caller's tokens, or anyone's for an admin."""
    tokens.revoke(request.database, request.caller, token_id)
