"""Builds the FastAPI application from the API's routes, the pages and the middleware."""

import pkgutil
from collections.abc import Collection
from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from fastapi import APIRouter, FastAPI
from fastapi.middleware.gzip import GZipMiddleware

from syncpoint import api, web
from syncpoint.api import monitoring
from syncpoint.api.context import Service
from syncpoint.api.errors import Error
from syncpoint.server import errors
from syncpoint.server.forms import OncePerPost
from syncpoint.server.guard import Guard, RouteRules
from syncpoint.server.large_bodies import LargeBodies


def routers(package: ModuleType) -> list[APIRouter]:
    """Finds the `router` of each module in the package, so that a new module needs no registration."""
    names = (found.name for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."))
    return [module.router for module in map(import_module, names) if hasattr(module, "router")]


def create_app(service: Service, hosts: Collection[str]) -> FastAPI:
    # FastAPI's own /openapi.json and /docs could not declare an access rule.
    app = FastAPI(title="Syncpoint", version=version("syncpoint"), openapi_url=None)
    app.state.service = service
    for router in routers(api):
        app.include_router(router, responses={"4XX": {"model": Error}, 503: {"model": Error}})
    for router in routers(web):
        app.include_router(router, include_in_schema=False)
    for kind in (*errors.EXPECTED, Exception):
        app.add_exception_handler(kind, errors.response_for)
    # The last one added sees a request first.
    app.add_middleware(OncePerPost, database=service.database)
    app.add_middleware(GZipMiddleware, compresslevel=2)
    app.add_middleware(LargeBodies)
    app.add_middleware(Guard, service=service, hosts=hosts, rules=RouteRules(app.routes))
    app.add_middleware(monitoring.RequestTimer)
    return app
