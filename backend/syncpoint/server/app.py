"""The FastAPI application."""

from collections.abc import Collection
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware

from syncpoint.api import client_wheel, comparisons, history, jobs, sources
from syncpoint.api.context import Service
from syncpoint.api.errors import Error
from syncpoint.contract.spec import JobSpec
from syncpoint.server import errors
from syncpoint.server.guard import Guard
from syncpoint.web import assets, compare_page, fix_pages, history_pages, job_pages, login, submit_page


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what FastAPI cannot see: the guard's token, and the job that a route parses itself."""
        document = super().openapi()
        job = JobSpec.model_json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= job.pop("$defs") | {"JobSpec": job}
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
        return document


def create_app(service: Service, hosts: Collection[str]) -> FastAPI:
    # FastAPI's documentation pages load their scripts from the internet.
    app = _App(title="Syncpoint", version=version("syncpoint"), docs_url=None, redoc_url=None)
    app.state.service = service

    @app.get("/healthz", openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    for routes in (jobs, sources, comparisons, history, client_wheel):
        app.include_router(routes.router, responses={"4XX": {"model": Error}})
    for pages in (assets, login, submit_page, job_pages, fix_pages, compare_page, history_pages):
        app.include_router(pages.router, include_in_schema=False)
    errors.install(app)
    app.add_middleware(GZipMiddleware, compresslevel=4)
    app.add_middleware(Guard, database=service.database, hosts=hosts)
    return app
