"""Users' text is neither Rich's markup nor the terminal's escape codes."""

import re

from rich.text import Text


def plain(content: str, style: str = "") -> Text:
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", content), style)
