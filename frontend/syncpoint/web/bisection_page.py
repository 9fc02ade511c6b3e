"""Shows a bisection: its answer, what each culprit changed, and the commits that were tried."""

import contextlib
from typing import NamedTuple

from fastapi import APIRouter, Response

from syncpoint.api.bisections import BisectionId
from syncpoint.api.context import CurrentRequest
from syncpoint.api.rules import allow
from syncpoint.contract.bisection import Culprit
from syncpoint.contract.comparison import Comparison
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import code_changes, reading
from syncpoint.store import projects
from syncpoint.store.database import Database, NotFoundError
from syncpoint.trends import bisections
from syncpoint.web.figures import bisection as figures
from syncpoint.web.rendering import link, render

router = APIRouter()

# One commit may slow hundreds of benchmarks.
_MOST_CHARTS = 10


class _Explained(NamedTuple):
    culprit: Culprit
    compared: Comparison | None = None
    edits: str = ""


@router.get("/projects/{project}/bisections/{bisection_id}", dependencies=[allow("viewer")])
def bisection_page(request: CurrentRequest, project: str, bisection_id: BisectionId) -> Response:
    database = request.database
    bisection = bisections.find(database, project, bisection_id)
    searched = [course for course in bisection.courses if len(course.comparisons) > 1]
    return render(
        request,
        "bisection.html",
        bisection=bisection,
        project=projects.describe(database, project),
        found=[_explained(database, one) for one in (*bisection.culprits, *bisection.ranges)],
        courses=[
            (course, figures.figure(bisection, course, lambda job: link("jobs", job)))
            for course in searched[:_MOST_CHARTS]
        ],
        unshown=searched[_MOST_CHARTS:],
        unsearched=[course for course in bisection.courses if len(course.comparisons) == 1],
    )


def _explained(database: Database, culprit: Culprit) -> _Explained:
    with contextlib.suppress(NotFoundError):
        job = reading.without_results(database, culprit.job)
        if (suite := JobSpec.model_validate(job.spec).suite) and suite.base:
            # One function can make several benchmarks.
            every = filter(None, (result.comparison for result in reading.each_result(database, job)))
            compared = next((one for one in every if one.metrics.get(culprit.metric) == culprit.change), None)
            return _Explained(culprit, compared, code_changes.of_trees(database, suite.base, suite.source))
    return _Explained(culprit)
