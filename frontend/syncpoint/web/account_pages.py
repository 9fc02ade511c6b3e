"""Lets a user change their password and tokens, and an admin manage everyone's."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Form, Response
from pydantic import BaseModel, Field

from syncpoint.access import logins, owned, tokens, users
from syncpoint.access.callers import lower_role
from syncpoint.api.context import CurrentRequest, FormText, RowId
from syncpoint.api.rules import allow
from syncpoint.contract.access import ROLES, NewToken, NewUser, PasswordChange, Token, User, UserUpdate
from syncpoint.contract.parsing import InvalidInputError, validate
from syncpoint.store import projects
from syncpoint.store.tables import now
from syncpoint.web.login import read_cookie, typed_twice
from syncpoint.web.rendering import by_field, link, on_this_site, redirect, render

router = APIRouter()


class _TokenForm(BaseModel):
    name: str = ""
    role: str = ""
    project: str = ""
    # 0 means no expiry.
    days: Annotated[int, Field(ge=0, le=36_500)] = 90

    def to_request(self) -> NewToken:
        given = {"name": self.name, "role": self.role or None, "project": self.project.strip() or None}
        return validate(NewToken, given | {"expires_at": now() + timedelta(self.days) if self.days else None})


@router.get("/account", dependencies=[allow("viewer")])
def account_page(request: CurrentRequest) -> Response:
    return _account(request, {})


@router.post("/account/password", dependencies=[allow("viewer")])
def change_password(
    request: CurrentRequest, current: FormText = "", password: FormText = "", again: FormText = ""
) -> Response:
    try:
        change = validate(PasswordChange, {"current": current, "password": typed_twice(password, again)})
        logins.change_password(
            request.database, request.caller, change, request.client_address, read_cookie(request)
        )
    except InvalidInputError as error:
        return _account(request, by_field(error))
    return redirect("/account#saved")


@router.post("/account/tokens", dependencies=[allow("viewer")])
def add_token(request: CurrentRequest, form: Annotated[_TokenForm, Form()]) -> Response:
    try:
        created = tokens.create(request.database, request.caller, form.to_request())
    except InvalidInputError as error:
        return _account(request, by_field(error), form)
    # No redirect, since only this response has the secret.
    return _account(request, {}, created=created)


@router.post("/account/tokens/{token_id}/revoke", dependencies=[allow("viewer")])
def revoke_token(request: CurrentRequest, token_id: RowId, back: FormText = "") -> Response:
    tokens.revoke(request.database, request.caller, token_id)
    return redirect(f"{on_this_site(back, '/account')}#tokens")


def _account(
    request: CurrentRequest,
    errors: dict[str, str],
    form: _TokenForm | None = None,
    created: Token | None = None,
) -> Response:
    form = form or _TokenForm(role=lower_role("submitter", request.caller.role))
    return render(
        request,
        "account.html",
        user=users.describe(request.database, request.caller.name),
        tokens=tokens.listed(request.database, request.caller.user_id),
        roles=[(role, role.capitalize()) for role in ROLES if request.caller.has(role)],
        projects=projects.names(request.database),
        created=created,
        form={name: str(value) for name, value in form},
        errors=errors,
    )


@router.get("/users", dependencies=[allow("admin")])
def user_list(request: CurrentRequest) -> Response:
    return _users(request)


@router.post("/users", dependencies=[allow("admin")])
def add_user(
    request: CurrentRequest, name: FormText = "", role: FormText = "viewer", password: FormText = ""
) -> Response:
    form = {"name": name, "role": role}
    try:
        requested = validate(NewUser, form | {"password": password or None})
        return _users(request, users.create(request.database, requested, request.site, request.caller.name))
    except InvalidInputError as error:
        return _users(request, None, form, by_field(error))


@router.post("/users/{name}", dependencies=[allow("admin")])
def update_user(request: CurrentRequest, name: str, role: FormText = "", disabled: FormText = "") -> Response:
    changes = validate(UserUpdate, {"role": role or None, "disabled": disabled or None})
    user = users.change(request.database, name, changes, request.caller.name)
    # Their own page says what has stopped, and offers to hand it over.
    return redirect("/users#saved" if changes.disabled is None else link("users", user.name))


@router.post("/users/{name}/invitation", dependencies=[allow("admin")])
def invite_user(request: CurrentRequest, name: str) -> Response:
    # No redirect, since only this response has the link.
    return _users(request, users.invite(request.database, name, request.site, request.caller.name))


def _users(
    request: CurrentRequest,
    added: User | None = None,
    form: dict[str, str] | None = None,
    errors: dict[str, str] | None = None,
) -> Response:
    return render(
        request,
        "users.html",
        users=users.listed(request.database),
        owns=owned.summaries(request.database),
        tokens=[token for token in tokens.listed(request.database, None) if token.status == "active"],
        roles=[(role, role.capitalize()) for role in ROLES],
        added=added,
        form=form or {"name": "", "role": "viewer"},
        errors=errors or {},
    )
