"""Sets up Jinja, with the names and filters that the templates use."""

from typing import Any

import jinja2
import pygments
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexers.python import PythonLexer

from syncpoint.contract.access import SHORTEST_PASSWORD
from syncpoint.contract.memory import CATEGORIES
from syncpoint.contract.metrics import METRICS, describe, gated
from syncpoint.report import (
    alerts,
    answer,
    bisection,
    comparison,
    findings,
    frontier,
    gate,
    grid,
    history,
    memory,
    ranking,
    ratios,
    roofline,
    script,
    script_change,
    sentences,
    tuning,
    units,
)
from syncpoint.report.kernels import short_name
from syncpoint.web import sections
from syncpoint.web.asset_files import STYLESHEETS
from syncpoint.web.figures import interval
from syncpoint.web.figures.memory import TONES
from syncpoint.web.figures.timeline import line_colour


def _flag_label(kind: str) -> str:
    return kind.replace("_", " ").replace("gpu", "GPU")


def _highlighted_lines(code: str) -> list[Markup]:
    # Pygments escapes the code, and closes its tags at the end of each line.
    html = pygments.highlight(code.rstrip(), PythonLexer(stripnl=False), HtmlFormatter(nowrap=True))
    return [Markup(line) for line in html.removesuffix("\n").split("\n")]


def environment(**names: Any) -> jinja2.Environment:
    """`names` are further globals: those that differ between the server's pages and a saved file."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("syncpoint.web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals.update(
        names,
        STYLESHEETS=STYLESHEETS,
        interval_positions=interval.positions,
        line_colour=line_colour,
        alert_words=alerts,
        bisection_words=bisection,
        tuning_words=tuning,
        answer=answer,
        memory=memory,
        roofline=roofline,
        script=script,
        script_change=script_change,
        sections=sections,
        ratios=ratios,
        comparison=comparison,
        history=history,
        findings=findings,
        frontier=frontier,
        ranking=ranking,
        gate=gate,
        grid=grid,
        sentences=sentences,
        units=units,
        METRICS=METRICS,
        describe=describe,
        MEMORY_CATEGORIES=CATEGORIES,
        MEMORY_TONES=TONES,
        gated_metrics=gated,
        SHORTEST_PASSWORD=SHORTEST_PASSWORD,
    )
    templates.filters.update(
        flag_label=_flag_label,
        highlighted_lines=_highlighted_lines,
        short_commit=units.short_commit,
        short_name=short_name,
    )
    return templates
