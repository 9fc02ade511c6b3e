"""Shows the submit form, and submits its job."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, Response

from syncpoint.access import callers
from syncpoint.api import jobs as job_routes
from syncpoint.api.context import CurrentRequest
from syncpoint.api.rules import allow
from syncpoint.contract.diagnosis import Finding
from syncpoint.contract.models import COMPILE_MODES, DTYPES
from syncpoint.contract.narrowing import exactly
from syncpoint.contract.parsing import InvalidInputError
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import derive, reading, workers
from syncpoint.store import projects
from syncpoint.store.database import NotFoundError
from syncpoint.web import new_project
from syncpoint.web.examples import EXAMPLES, Example
from syncpoint.web.job_form import FormError, JobForm
from syncpoint.web.rendering import by_field, link, redirect, render

router = APIRouter()

_NOT_SENT = 'The file was not sent. Choose it again, and press "Run the chosen file".'


@router.get("/submit", dependencies=[allow("submitter")])
def form_page(
    request: CurrentRequest,
    job: str | None = None,
    benchmark: Annotated[int, Query(ge=0)] = 0,
    example: str | None = None,
    project: str = callers.SANDBOX,
) -> Response:
    if job is None and example is None:
        return render_form(request, JobForm(project=project), {})
    if job is None:
        spec, results = _example(example or "").spec, []
    else:
        stored = reading.without_results(request.database, job)
        spec, results = JobSpec.model_validate(stored.spec), reading.device_results(request.database, stored)
    if benchmark >= len(spec.benchmarks):
        raise HTTPException(404)
    form = JobForm.of(derive.edit(spec, spec.benchmarks[benchmark], results), parent=job or "")
    return render_form(request, form, {})


async def _chosen_file(request: Request) -> tuple[str, bytes | None] | None:
    """Returns its name and its content. A form that is not sent as multipart has only the name."""
    sent = (await request.form()).get("script_upload")
    if isinstance(sent, str):
        return (sent, None) if sent else None
    return (sent.filename, await sent.read()) if sent and sent.filename else None


async def _pressed(request: Request) -> str | None:
    """Returns "add", or the prefix of a baseline to remove, if such a button sent the form."""
    sent = (await request.form()).get("change_baselines")
    return sent if isinstance(sent, str) else None


async def _confirmed_project(request: Request) -> str:
    return str((await request.form()).get("new_project", ""))


@router.post("/submit", dependencies=[allow("submitter")])
def submit_form(
    request: CurrentRequest,
    form: Annotated[JobForm, Form()],
    chosen: Annotated[tuple[str, bytes | None] | None, Depends(_chosen_file)],
    pressed: Annotated[str | None, Depends(_pressed)],
    confirmed: Annotated[str, Depends(_confirmed_project)],
) -> Response:
    try:
        if chosen and form.kind == "script":
            name, content = chosen
            if content is None:
                raise FormError({"script_upload": _NOT_SENT})
            form = form.with_upload(name, content)
        if pressed:
            form = form.with_another_baseline() if pressed == "add" else form.without_baseline(pressed)
            return render_form(request, form, {}, confirmed_project=confirmed)
        spec = form.to_spec()
        callers.require_existing_or_creatable(request.database, request.caller, spec.project)
        new_project.check(request.database, spec.project, confirmed)
    except FormError as error:
        return render_form(request, form, error.by_field, confirmed_project=confirmed)
    except InvalidInputError as error:
        return render_form(request, form, by_field(error))
    except NotFoundError as error:
        return render_form(request, form, {"project": str(error)})
    return submit_and_show(request, spec, _existing_job(request, form.parent))


@router.post("/examples/{name}", dependencies=[allow("submitter")])
def run_example(request: CurrentRequest, name: str) -> Response:
    return submit_and_show(request, _example(name).spec)


def _example(name: str) -> Example:
    if name not in EXAMPLES:
        raise HTTPException(404)
    return EXAMPLES[name]


def _existing_job(request: CurrentRequest, job_id: str) -> str | None:
    try:
        return reading.summary(request.database, job_id).id if job_id.isalnum() else None
    except NotFoundError:
        return None


def submit_and_show(request: CurrentRequest, spec: JobSpec, parent: str | None = None) -> Response:
    return redirect(link("jobs", job_routes.submit(request, spec, parent=parent)))


def render_form(
    request: CurrentRequest,
    form: JobForm,
    errors: dict[str, str],
    finding: Finding | None = None,
    confirmed_project: str = "",
) -> Response:
    devices = list(dict.fromkeys(workers.live_devices(request.database)))
    return render(
        request,
        "submit.html",
        form=form,
        errors=errors,
        finding=finding,
        confirmed_project=confirmed_project,
        is_a_fix=bool(form.compare) and form.track == "False" and not form.is_a_ranking,
        examples=EXAMPLES,
        projects=projects.names(request.database),
        devices=devices,
        device_choices=["gpu", "cpu", *map(exactly, devices)],
        dtypes=[(dtype, dtype) for dtype in DTYPES],
        compile_choices=[("false", "off"), ("true", "on"), *((mode, mode) for mode in COMPILE_MODES)],
    )
