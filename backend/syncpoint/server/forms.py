"""Handles a form that a browser posts twice, or posts after its login has expired.

Each page that is served has a new random key in its forms. A post with the same key, sender, URL and fields
as an earlier one is a double click or a reload: it waits for the first post's response, and gets that.
Opening the page again gives a new key, so doing the same thing twice on purpose still works.

A response may contain a new token or a login cookie, so it is stored encrypted. The encryption key is derived
from the form's key, which only the browser keeps.
"""

import asyncio
import base64
import contextlib
import hashlib
import hmac
import json
import re
import time
from urllib.parse import parse_qsl

from cryptography.fernet import Fernet
from fastapi import Request, Response
from python_multipart.multipart import parse_options_header
from sqlalchemy.exc import SQLAlchemyError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from syncpoint.api.context import ServiceRequest, read_body
from syncpoint.server import errors, limits
from syncpoint.store import form_posts
from syncpoint.store.database import Database
from syncpoint.web import form_keys, login
from syncpoint.web.rendering import this_address

# More than the routes accept.
MAX_FIELDS = 5_000
# Anyone can send this much without a login, so it is less than a route's own limit.
_MAX_BYTES_WITHOUT_LOGIN = 2_000_000
# As it is sent. Starlette's own limit, which answers 400.
_MAX_FIELD_BYTES = 2**20
_MAX_WAIT_SECONDS = 30
_POLL_SECONDS = 0.1
_PIECE_BYTES = 2**18

_URL_ENCODED, _MULTIPART = b"application/x-www-form-urlencoded", b"multipart/form-data"
_URL_ENCODED_KEY = re.compile(rf"{form_keys.FIELD}=(.*)".encode())
_MULTIPART_KEY = re.compile(
    rf'\r\ncontent-disposition: form-data; name="{form_keys.FIELD}"\r\n\r\n(.*)\r\n'.encode(), re.IGNORECASE
)
_IS_FILE = re.compile(
    rb"\r\n(?:[^\r\n]{1,200}\r\n)?content-disposition:[^\r\n]{1,2000}; *filename", re.IGNORECASE
)
_DONE = "This form was already sent and carried out, so it was not carried out again."
_UNKNOWN = (
    "This form was already sent, and the server is still working on it or stopped before it could answer. "
    "Reload to wait longer. Check whether it took effect before you go back and send it again."
)


async def after_expired_login(request: ServiceRequest, receive: Receive) -> Response | None:
    """Returns a login page that carries the form's fields, or None if this is not a form from our pages."""
    if not (encoding := _form_encoding(request)):
        return None
    fields = None
    # A page cannot carry a file over to its next post.
    if encoding == _URL_ENCODED:
        with contextlib.suppress(HTTPException, ValueError):
            limited = Request(request.scope, limits.within_size(request, receive, _MAX_BYTES_WITHOUT_LOGIN))
            text = (await limited.body()).decode()
            fields = parse_qsl(text, keep_blank_values=True, max_num_fields=MAX_FIELDS)
    if not ("text/html" in request.headers.get("accept", "") or form_keys.FIELD in dict(fields or ())):
        return None
    # A password is never written into a page.
    has_password = any("password" in name and value for name, value in fields or ())
    return login.for_unsent_form(request, None if has_password else fields)


class OncePerPost:
    """Runs a form's route once. It sits inside the guard, so a repeat passes the same checks as the first."""

    def __init__(self, app: ASGIApp, database: Database) -> None:
        self._app, self._database = app, database

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, respond = Request(scope, receive), self._app
        try:
            if _form_encoding(request):
                key, digests, receive = await _without_key(request, receive)
                if key:
                    respond = await self._respond_once(request, key, digests, receive)
        except errors.EXPECTED as error:
            respond = errors.response_for(request, error)
        await respond(scope, receive, send)

    async def _respond_once(
        self, request: Request, key: bytes, digests: list[bytes], receive: Receive
    ) -> Response:
        post_id, cipher = await run_in_threadpool(_id_and_cipher, request, key, digests)
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        while time.monotonic() < deadline:
            earlier = await run_in_threadpool(form_posts.find, self._database, post_id)
            if earlier is None:
                if await run_in_threadpool(form_posts.claim, self._database, post_id):
                    return await self._run_route(request.scope, receive, post_id, cipher)
            elif earlier.encrypted_answer:
                head, _, body = cipher.decrypt(earlier.encrypted_answer).partition(b"\n")
                return _response(form_keys.renewed(body), *json.loads(head))
            elif earlier.answered_at:
                return errors.refusal(request, 409, _DONE, title="Already sent")
            await asyncio.sleep(_POLL_SECONDS)
        return errors.refusal(request, 409, _UNKNOWN, title="Already sent")

    async def _run_route(self, scope: Scope, receive: Receive, post_id: str, cipher: Fernet) -> Response:
        messages: list[Message] = []

        async def collect(message: Message) -> None:
            messages.append(message)

        try:
            await self._app(scope, receive, collect)
        except Exception:
            await run_in_threadpool(self._record, post_id, cipher, None)
            raise
        status, headers = messages[0]["status"], MutableHeaders(scope=messages[0]).items()
        body = b"".join(message.get("body", b"") for message in messages)
        stored = json.dumps([status, headers]).encode() + b"\n" + body if status < 400 else None
        await run_in_threadpool(self._record, post_id, cipher, stored)
        return _response(body, status, headers)

    def _record(self, post_id: str, cipher: Fernet, response: bytes | None) -> None:
        """Stores the response, or releases a refused or failed post so that it can be sent again."""
        # The sender still gets the response, and a repeat is told that the outcome is unknown.
        with contextlib.suppress(SQLAlchemyError):
            if response:
                form_posts.finish(self._database, post_id, cipher.encrypt(response).decode())
            else:
                form_posts.release(self._database, post_id)


def _form_encoding(request: Request) -> bytes | None:
    """Returns None for a request that is not a form's post, or that is safe to repeat."""
    is_safe_to_repeat = request.scope["path"] in form_keys.SAFE_TO_REPEAT
    if request.method != "POST" or is_safe_to_repeat or not errors.wants_page(request):
        return None
    media_type = parse_options_header(request.headers.get("content-type"))[0]
    return media_type if media_type in (_URL_ENCODED, _MULTIPART) else None


async def _without_key(request: Request, receive: Receive) -> tuple[bytes, list[bytes], Receive]:
    """Returns the key, each other field's hash, and the body without the key.

    It keeps no other copy of the body, which may be a file of 50 MB.
    """
    key, parts, separator = _split_off_key(request, await read_body(request))
    for part in parts:
        if len(part) > _MAX_FIELD_BYTES and not _IS_FILE.match(part):
            raise HTTPException(422, f"A field is larger than the limit of {_MAX_FIELD_BYTES // 10**6} MB.")
    digests = await run_in_threadpool(lambda: [hashlib.sha256(part).digest() for part in parts])
    return key, digests, _replaying(separator.join(parts), request.scope, receive)


def _split_off_key(request: Request, body: bytes) -> tuple[bytes, list[bytes], bytes]:
    """Returns the last key (empty if a script sent the form), the other encoded fields, and their separator.

    A route may refuse an unknown field, so it must not see the key. A multipart body has a new separator each
    time that it is sent, so only the fields identify a post.
    """
    media_type, options = parse_options_header(request.headers.get("content-type"))
    separator, pattern = (
        (b"--" + options.get(b"boundary", b""), _MULTIPART_KEY)
        if media_type == _MULTIPART
        else (b"&", _URL_ENCODED_KEY)
    )
    key, parts = b"", []
    for part in body.split(separator, MAX_FIELDS):
        if found := pattern.fullmatch(part):
            key = found[1]
        else:
            parts.append(part)
    return key, parts, separator


def _id_and_cipher(request: Request, key: bytes, digests: list[bytes]) -> tuple[str, Fernet]:
    """Splits one hash into the post's id and its encryption key, so the id does not reveal the key."""
    caller = request.state.caller
    context = [caller and (caller.user_id, caller.token_id), this_address(request)]
    keyed = hmac.new(key, json.dumps(context).encode(), hashlib.sha512)
    keyed.update(b"".join(digests))
    digest = keyed.digest()
    return digest[:32].hex(), Fernet(base64.urlsafe_b64encode(digest[32:]))


def _response(body: bytes, status: int, headers: list[tuple[str, str]]) -> Response:
    response = Response(body, status)
    for name, value in headers:
        if name != "content-length":
            response.headers.append(name, value)
    return response


def _replaying(body: bytes, scope: Scope, receive: Receive) -> Receive:
    """Gives the route a body that has already been read."""
    MutableHeaders(scope=scope)["content-length"] = str(len(body))
    # In pieces, since the parser copies each, and writes a file's to disk.
    starts = reversed(range(0, len(body) or 1, _PIECE_BYTES))
    unread = [body[start : start + _PIECE_BYTES] for start in starts]

    async def replay() -> Message:
        if not unread:
            return await receive()
        return {"type": "http.request", "body": unread.pop(), "more_body": bool(unread)}

    return replay
