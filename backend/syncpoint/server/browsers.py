"""Keeps other sites from using a visitor's browser against this one."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers

_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "connect")),
    # Plotly adds an empty <style>, whose hash this is, and fills it by script. It also sets style attributes.
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='",
    "style-src-attr 'unsafe-inline'",
    # Plotly draws a heat map as a data URL, and saves a chart through a blob.
    "img-src 'self' data: blob:",
    "base-uri 'none'",
    "form-action 'self'",
    "frame-ancestors 'none'",
)
HEADERS = [
    (b"content-security-policy", "; ".join(_POLICY).encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


def hostname(host: str) -> str | None:
    try:
        parts = urlsplit(f"//{host}")
        _ = parts.port
    except ValueError:
        return None
    return parts.hostname if parts.netloc == host and "@" not in host else None


def is_from_elsewhere(headers: Headers) -> bool:
    """A browser says where each unsafe request comes from. Other clients cannot be tricked into one."""
    if headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        return True
    source = headers.get("origin") or headers.get("referer")
    return bool(source and source.partition("://")[2].partition("/")[0].lower() != headers["host"].lower())
