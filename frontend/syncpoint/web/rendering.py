"""Jinja, with the filters that the templates share."""

from typing import Any
from urllib.parse import quote, urlencode

import jinja2
import pygments
from fastapi import Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexers.python import PythonLexer

from syncpoint.contract.result import CLOCKS, UNITS
from syncpoint.report import comparison, findings, gate, sentences, units
from syncpoint.report.kernels import short_name
from syncpoint.web import assets
from syncpoint.web.figures import interval
from syncpoint.web.figures.timeline import line_colour


def link(*segments: object, **query: object) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    path = "/" + "/".join(quote(str(segment), safe="") for segment in segments)
    return f"{path}?{urlencode(given)}" if given else path


def _flag_label(kind: str) -> str:
    return kind.replace("_", " ").replace("gpu", "GPU")


def _highlighted_lines(code: str) -> list[Markup]:
    # Pygments escapes the code, and closes its tags at the end of each line.
    html = pygments.highlight(code.rstrip(), PythonLexer(stripnl=False), HtmlFormatter(nowrap=True))
    return [Markup(line) for line in html.removesuffix("\n").split("\n")]


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("syncpoint.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(
    asset=assets.url,
    link=link,
    interval_places=interval.places,
    line_colour=line_colour,
    comparison=comparison,
    findings=findings,
    gate=gate,
    sentences=sentences,
    units=units,
    UNITS=UNITS,
    CLOCKS=CLOCKS,
)
_templates.filters.update(
    flag_label=_flag_label,
    highlighted_lines=_highlighted_lines,
    short_commit=units.short_commit,
    short_name=short_name,
)


def render(request: Request, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
    return HTMLResponse(
        _templates.get_template(template).render(path=request.scope["path"], **context), status
    )
