"""Points uv and pip at an operator's package index, and keeps its password out of what they print."""

import base64
import contextlib
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote, urlsplit

from syncpoint.runner.accounts import Account

_MASK = "****"


class PackageIndex:
    def __init__(self, url: str | None) -> None:
        parts = urlsplit(url or "")
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._host = parts.hostname
        self._user, self._password = unquote(parts.username or ""), unquote(parts.password or "")
        # Some indexes take a token in place of the user's name.
        secret = self._password or self._user
        header = base64.b64encode(f"{self._user}:{self._password}".encode()).decode()
        forms = {secret, quote(secret, safe=""), _escaped(secret), parts.password or secret, header}
        self._secrets = sorted(forms, key=len, reverse=True) if secret else []

    @contextlib.contextmanager
    def variables(self, account: Account) -> Iterator[dict[str, str]]:
        """Yields an installer's variables. The password is in a file, which is gone on leaving.

        In a variable it would be printed by any build that lists its environment, and kept in uv's cache.
        """
        variables = dict.fromkeys(("UV_DEFAULT_INDEX", "PIP_INDEX_URL"), self._url) if self._url else {}
        if not self._secrets:
            yield variables
            return
        with account.scratch_folder(is_given=False) as folder:
            (file := folder / "netrc").touch(0o600)
            login = f'login "{_escaped(self._user)}" password "{_escaped(self._password)}"'
            file.write_text(f"machine {self._host} {login}\n", encoding="utf-8")
            account.give(folder)
            yield variables | {"NETRC": str(file)}

    def masked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, _MASK)
        return text

    def split(self, text: str) -> tuple[str, str]:
        """Returns what may be shown of a stream so far, and an end that may be the start of a password."""
        text = self.masked(text)
        held = max(
            (size for secret in self._secrets for size in range(len(secret)) if text.endswith(secret[:size])),
            default=0,
        )
        return text[: len(text) - held], text[len(text) - held :]


def _escaped(text: str) -> str:
    return re.sub(r'(["\\])', r"\\\1", text)
