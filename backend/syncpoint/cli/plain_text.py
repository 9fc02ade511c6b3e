"""Users' text is neither Rich's markup nor the terminal's escape codes."""

import re

from rich.console import Console
from rich.padding import Padding
from rich.text import Text


def plain(content: str, style: str = "") -> Text:
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", content), style)


def say(console: Console, content: str, style: str = "", indent: int = 0) -> None:
    """Wrapped for a person. In a log a sentence stays on one line, so that it can be searched for."""
    if console.is_terminal:
        console.print(Padding(plain(content, style), (0, 0, 0, indent), expand=False))
    else:
        console.print(plain(" " * indent + content, style), soft_wrap=True)
