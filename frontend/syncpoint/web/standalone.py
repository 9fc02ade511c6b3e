"""Makes a job's page into one HTML file that needs no server and no network, or into a share link's page.

It needs Jinja, Pygments and Plotly, and none of the server's other packages. Importing it raises
ModuleNotFoundError, with the package's name, if one of them is not installed.
"""

import base64
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from markupsafe import Markup

from syncpoint.contract.job import Job, JobSummary
from syncpoint.contract.result import Result
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.timeline import Timeline
from syncpoint.report.units import case_label, job_title
from syncpoint.web import asset_files, job_details, templating
from syncpoint.web.figures import timeline as timeline_figures

# The server draws each window of a timeline on request. A file has it ready at these magnifications.
_TIMELINE_ZOOMS = (4, 16, 64)
# Once the results' pages come to this much, the remaining results keep only their row in the table.
_MOST_CHARACTERS = 40_000_000
_SCRIPTS = ("theme.js", "plotly.min.js", "page.js", "timeline.js", "sections.js", "charts.js", "saved.js")

_FILES = asset_files.of_pages()
# It lacks `link` and `asset`, so a template that would point to the server fails instead.
_templates = templating.environment(saved=True, view_link=None, may_run_again=False)


def job_html(job: Job, timelines: Mapping[int, Timeline]) -> str:
    """Returns the page of a finished job. `timelines` are by the position of their result.

    Of the timelines, it reads only those that fit in the file, so the mapping may load them lazily.
    """
    return b"".join(job_file(job, job.results.__getitem__, timelines)).decode()


def job_file(job: Job, whole: Callable[[int], Result], timelines: Mapping[int, Timeline]) -> Iterator[bytes]:
    """Yields that page in parts. `whole` reads a result with the samples and diagnosis that `job` lacks."""
    first = job_details.first_shown(job)

    def view(position: int) -> Markup:
        result = whole(position) if position < len(job.results) else None
        return job_view(job, position, result, timelines.get(position), _result_link)

    views = _while_they_fit(view, list(dict.fromkeys([first, *range(len(job.results))])))
    return _page(job_title(job.benchmarks), views, left_out=max(len(job.results) - len(views), 0))


def job_view(
    job: Job, position: int, result: Result | None, timeline: Timeline | None, link_to: Callable[[int], str]
) -> Markup:
    """Returns the content of a job's page for one result. `link_to` gives the address of another."""
    spec, cases, details = JobSpec.model_validate(job.spec), job.cases(), None
    if result:
        details = _details(result, timeline)
        details |= job_details.of_grid(job, cases, position, details["timing"], link_to)

    def link_to_view(position: int) -> str | None:
        return link_to(position) if position < len(job.results) else None

    context = {"job": job, "spec": spec, "cases": cases, "position": position, "details": details}
    on_a_server = {"repository": None, "edits": None, "lacks_code": False}
    return render("job.html", **context, **on_a_server, result_link=link_to_view)


def served_page(title: str, content: str, plotly_address: str) -> tuple[bytes, str]:
    """Returns a page that the server sends, and its content policy. A browser then caches Plotly's 5 MB."""
    page = b"".join(_page(title, {0: Markup(content)}, plotly_address=plotly_address))
    return (
        page,
        f"{_content_policy(is_served=True)}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    )


def result_html(result: Result, timeline: Timeline | None = None) -> str:
    """Returns a whole document with one result's sections and no header, such as for an iframe's srcdoc.

    Its charts need scripts, so a sandboxed frame must have `allow-scripts`.
    """
    view = render("saved_result.html", details=_details(result, timeline))
    return b"".join(_page(case_label(result.benchmark, result.params), {0: view}, is_embedded=True)).decode()


def file_name(job: JobSummary) -> str:
    return f"syncpoint-{job.id}.html"


def _result_link(position: int) -> str:
    return f"#result-{position}"


def _details(result: Result, timeline: Timeline | None) -> dict[str, Any]:
    details = job_details.of_result(result)
    if timeline and result.diagnosis:
        details["timeline"] = timeline_figures.figure(timeline)
        details["timeline_zooms"] = {
            zoom: timeline_figures.figure(timeline, zoom=zoom)["data"] for zoom in _TIMELINE_ZOOMS
        }
    return details


def _while_they_fit(view: Callable[[int], Markup], positions: list[int]) -> dict[int, Markup]:
    views, characters = {}, 0
    for position in positions:
        views[position] = view(position)
        if (characters := characters + len(views[position])) > _MOST_CHARACTERS:
            break
    return views


def render(template: str, **context: Any) -> Markup:
    return Markup(_templates.get_template(template).render(context))


def _page(
    title: str,
    views: dict[int, Markup],
    left_out: int = 0,
    is_embedded: bool = False,
    plotly_address: str = "",
) -> Iterator[bytes]:
    parts = _templates.get_template("saved.html").generate(
        title=title,
        views=views,
        left_out=left_out,
        is_embedded=is_embedded,
        inline=_inline,
        icon=f"data:image/svg+xml;base64,{base64.b64encode(_FILES['icon.svg'].read_bytes()).decode()}",
        policy=_content_policy(is_served=bool(plotly_address)),
        plotly_address=plotly_address,
    )
    # Text from a user's program can contain half of a surrogate pair, which no file could store.
    return (part.encode(errors="replace") for part in parts)


@cache
def _inline(name: str) -> Markup:
    """Returns a file's text, with nothing in it that an HTML parser would take for the element's end."""
    text = _FILES[name].read_text(encoding="utf-8")
    return Markup(re.sub(r"<(?=/script|/style|!--)", r"\\x3C", text, flags=re.IGNORECASE))


@cache
def _content_policy(is_served: bool) -> str:
    """Has the browser refuse every script but ours, and every request but a served page's for Plotly."""
    digests = (base64.b64encode(hashlib.sha256(_inline(name).encode()).digest()) for name in _SCRIPTS)
    scripts = " ".join(f"'sha256-{digest.decode()}'" for digest in digests) + " 'self'" * is_served
    return f"default-src 'none'; script-src {scripts}; style-src 'unsafe-inline'; img-src data: blob:"
