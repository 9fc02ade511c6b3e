"""Plotly figures as plain dictionaries.

A colour is the name of a CSS variable, which charts.js looks up for the current theme.
A point's `customdata` is the address that a click on it opens.
"""

import html
from typing import Any

Figure = dict[str, Any]


def colour(name: str) -> str:
    return f"var(--{name})"


def plain(text: str) -> str:
    """Plotly reads HTML in labels, links included, and %{...} in hover text."""
    return html.escape(text, quote=False).replace("%{", "&#37;{")


def axis(title: str, **settings: Any) -> dict[str, Any]:
    return {"title": {"text": title}, **settings}
