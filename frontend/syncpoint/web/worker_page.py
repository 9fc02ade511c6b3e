"""Shows the workers and the queue, and lets an admin pause, resume and forget a worker."""

import itertools
import platform
import shlex
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Form, Response

from syncpoint.api import workers as worker_routes
from syncpoint.api.context import CurrentRequest, FormText
from syncpoint.api.rules import allow
from syncpoint.jobs import worker_status
from syncpoint.jobs.dispatch import FALLBACK_SECONDS
from syncpoint.settings import Settings
from syncpoint.web.rendering import redirect, render

router = APIRouter()

_SQLITE = "sqlite:///"


@router.get("/workers", dependencies=[allow("viewer")])
def worker_list(request: CurrentRequest) -> Response:
    workers, settings = worker_status.all_workers(request.database), request.service.settings
    return render(
        request,
        "workers.html",
        workers=workers,
        demands=worker_status.demands(request.database),
        fallback_seconds=FALLBACK_SECONDS,
        host=platform.node(),
        command=_command_to_add(settings, {worker.name for worker in workers}),
        is_on_sqlite=settings.database_url.startswith(_SQLITE),
        has_redis=settings.broker_url.startswith("redis"),
    )


@router.post("/workers/pause", dependencies=[allow("admin")])
def pause_worker(request: CurrentRequest, name: FormText, paused: Annotated[bool, Form()]) -> Response:
    worker_routes.set_paused(request, name, paused)
    return redirect("/workers")


@router.post("/workers/forget", dependencies=[allow("admin")])
def forget_worker(request: CurrentRequest, name: FormText) -> Response:
    worker_routes.forget_worker(request, name)
    return redirect("/workers")


def _command_to_add(settings: Settings, taken_names: Collection[str]) -> str:
    """Returns a command that starts a worker beside a server on SQLite.

    It works from any folder, and with nothing on the PATH, as after `make run`.
    """
    variables = {"SYNCPOINT_RUN_AS": settings.run_as} if settings.run_as else {}
    database = settings.database_url.removeprefix(_SQLITE)
    if settings.database_url.startswith(_SQLITE) and database != str(settings.data_dir / "syncpoint.db"):
        variables["SYNCPOINT_DATABASE_URL"] = f"{_SQLITE}{Path(database).absolute()}"
    script = Path(sys.executable).with_name("syncpoint")
    program = [str(script)] if script.exists() else [sys.executable, "-m", "syncpoint.cli"]
    names = (f"{platform.node()[:150]}:worker{number}" for number in itertools.count(2))
    name = next(name for name in names if name not in taken_names)
    command = shlex.join([*program, "worker", "--data", str(settings.data_dir), "--name", name])
    return " ".join([*(f"{key}={shlex.quote(value)}" for key, value in variables.items()), command])
