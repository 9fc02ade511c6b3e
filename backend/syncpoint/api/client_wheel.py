"""Serves this installation as a wheel, so that CI installs a client that matches the server."""

import base64
import functools
import hashlib
import io
import sys
import zipfile
from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, Response

from syncpoint.api.openapi import produces
from syncpoint.api.rules import allow

router = APIRouter(prefix="/api/v1/client", tags=["client"])

_PACKAGED = (".py", ".html", ".css", ".js", ".svg", ".mako", ".md", ".toml", ".txt", ".yml")
_WHEEL = b"Wheel-Version: 1.0\nGenerator: syncpoint\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


@router.get(
    "", dependencies=[allow("viewer", "any")], response_class=Response, responses=produces("application/zip")
)
def get_client() -> Response:
    """This version of Syncpoint as a wheel. `curl -OJ` gives it the name that pip needs."""
    name, content = _wheel()
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type="application/zip", headers=headers)


@functools.cache
def _wheel() -> tuple[str, bytes]:
    installed = distribution("syncpoint")
    stem = f"syncpoint-{installed.version}"
    files = {
        f"syncpoint/{file.relative_to(folder).as_posix()}": file.read_bytes()
        for folder in map(Path, sys.modules["syncpoint"].__path__)
        for file in sorted(folder.rglob("*"))
        if file.suffix in _PACKAGED
    }
    for name in ("METADATA", "entry_points.txt"):
        files[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL
    record = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{stem}.dist-info/RECORD"] = "".join([*record, f"{stem}.dist-info/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return f"{stem}-py3-none-any.whl", packed.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
