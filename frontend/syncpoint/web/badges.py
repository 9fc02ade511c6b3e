"""Draws a series' latest value as an image for a README. It needs no token, so a project must opt in."""

import unicodedata

from fastapi import APIRouter, Response

from syncpoint.api.context import CurrentRequest
from syncpoint.api.rules import PUBLIC
from syncpoint.report.long_names import shortened
from syncpoint.report.units import case_label, printable, quantity
from syncpoint.store import projects
from syncpoint.store.database import NotFoundError
from syncpoint.trends import dashboard
from syncpoint.web.rendering import render

router = APIRouter()

_HEADERS = {"Content-Type": "image/svg+xml", "Cache-Control": "public, max-age=300"}
_MAX_LABEL = 60
_CHARACTER_PIXELS, _PADDING_PIXELS = 6.6, 12


@router.get("/badges/{series_id}.svg", dependencies=[PUBLIC])
def badge(request: CurrentRequest, series_id: str, metric: str | None = None) -> Response:
    try:
        standing, _, alerts = dashboard.of_series(request.database, series_id, metric, "all")
        is_public = projects.describe(request.database, standing.project).badges
    except NotFoundError:
        is_public = False
    if not is_public:
        # Both cases get the same response, so that a stranger learns nothing of what exists.
        return Response(
            "There is no such badge, or its project has not turned badges on.", 404, media_type="text/plain"
        )
    name = case_label(standing.benchmark, standing.params)
    label = printable(f"{shortened(name, _MAX_LABEL)} {standing.metric}")
    value = "no results" if standing.value is None else printable(quantity(standing.value, standing.unit))
    state: str = standing.health if standing.health != "reporting" else "regressed" if alerts else ""
    state = "archived" if standing.archived else state
    value += state and f" ({state})"
    widths = _width(label), _width(value)
    return render(request, "badge.svg", 200, _HEADERS, label=label, value=value, state=state, widths=widths)


def _width(text: str) -> int:
    cells = sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
    return round(cells * _CHARACTER_PIXELS + _PADDING_PIXELS)
