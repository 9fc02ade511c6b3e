"""Serves styles and scripts. Each URL contains its file's digest, so browsers can cache it forever."""

import base64
import gzip
import hashlib
import re
from functools import cache

from fastapi import APIRouter, HTTPException, Request, Response

from syncpoint.api.rules import PUBLIC
from syncpoint.web import asset_files

router = APIRouter()

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = asset_files.of_pages() | asset_files.of_api_reference()


@cache
def url(name: str) -> str:
    return f"/static/{name}?v={hashlib.sha256(_FILES[name].read_bytes()).hexdigest()[:12]}"


def plotly_style_hashes() -> list[str]:
    """Hashes the <style> elements that Plotly adds: an empty one that it fills by script, and any inline."""
    inline = re.findall(
        rb'createElement\("style"\);[^`]{0,100}textContent=`([^`]*)`', _FILES["plotly.min.js"].read_bytes()
    )
    return [f"'sha256-{base64.b64encode(hashlib.sha256(text).digest()).decode()}'" for text in (b"", *inline)]


@cache
def _compressed(name: str) -> bytes:
    return gzip.compress(_FILES[name].read_bytes(), compresslevel=6)


@router.get("/static/{name}", dependencies=[PUBLIC])
def static_file(request: Request, name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    media_type = _MEDIA_TYPES[_FILES[name].suffix]
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_compressed(name), 200, headers | {"Content-Encoding": "gzip"}, media_type)
    return Response(_FILES[name].read_bytes(), 200, headers, media_type)
