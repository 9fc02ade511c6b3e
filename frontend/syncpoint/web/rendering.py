"""Renders the Jinja templates, and builds the site's URLs."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse

from syncpoint.contract.parsing import InvalidInputError
from syncpoint.web import assets, form_keys, templating


def link(*segments: object, **query: object) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    path = "/" + "/".join(quote(str(segment), safe="") for segment in segments)
    return f"{path}?{urlencode(given)}" if given else path


def on_this_site(address: str, otherwise: str) -> str:
    return address if re.fullmatch(r"/(?![/\\])[!-~]*", address) else otherwise


def this_address(request: Request) -> str:
    query: str = request.scope["query_string"].decode("latin-1")
    return quote(request.scope["path"]) + (query and f"?{query}")


def previous_page(request: Request) -> str:
    """Returns the path and query of our page that this request came from, or else the home page."""
    address = request.headers.get("referer", "").partition("://")[2]
    return on_this_site(address.removeprefix(request.url.netloc), "/")


def by_field(error: InvalidInputError) -> dict[str, str]:
    """Maps each field of a form to its error message."""
    return {one.field.partition("[")[0]: one.message[:1].upper() + one.message[1:] for one in error.fields}


def _here(request: Request, **changes: object) -> str:
    """Returns this page's URL with some query parameters changed. None removes one."""
    query = [
        (name, value) for name, value in request.query_params.multi_items() if value and name not in changes
    ]
    query += [(name, str(value)) for name, value in changes.items() if value is not None]
    return quote(request.scope["path"]) + (f"?{urlencode(query)}" if query else "")


_templates = templating.environment(saved=False, asset=assets.url, link=link)


def redirect(address: str) -> RedirectResponse:
    return RedirectResponse(address, 303)


def render(
    request: Request,
    template: str,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
    /,
    **context: Any,
) -> HTMLResponse:
    """Renders a page. Its status is 422 if the context has `errors` for a form, and otherwise 200."""
    status = status or (422 if context.get("errors") else 200)
    common = {"path": request.scope["path"], "here": partial(_here, request)}
    page = _templates.get_template(template).render(
        common, me=getattr(request.state, "caller", None), **context
    )
    # A form in an odd character set can contain half of a surrogate pair.
    return HTMLResponse(form_keys.added(page).encode(errors="replace"), status, headers)
