"""Serves the OpenAPI document, with what FastAPI cannot infer: access rules, bodies and exports."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel

from syncpoint.api import example_bodies, manual, rules

router = APIRouter(include_in_schema=False)

# Routes parse their own bodies, whatever content type curl gave them, so FastAPI does not see these.
_BODY_MODELS: list[type[BaseModel]] = []
_EXPORT = {
    "title": "Export",
    "description": "With export=json.",
    "type": "object",
    "properties": {"items": {"type": "array", "items": {"type": "object"}}},
    "required": ["items"],
}


def json_body(model: type[BaseModel], is_required: bool = True) -> dict[str, Any]:
    """Describes a JSON body, for a route's `openapi_extra`."""
    _BODY_MODELS.append(model)
    body = {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}
    if (example := example_bodies.BODIES.get(model.__name__)) is not None:
        body["example"] = example
    return {"requestBody": {"required": is_required, "content": {"application/json": body}}}


def file_body() -> dict[str, Any]:
    content = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    return {"requestBody": {"required": True, "content": content}}


def produces(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """Describes a response that is not JSON, for a route's `responses`."""
    return {200: {"content": {media_type: {} for media_type in media_types}}}


@router.api_route("/openapi.json", methods=["GET", "HEAD"], dependencies=[rules.allow("viewer", "any")])
async def get_document(request: Request) -> dict[str, Any]:
    document: dict[str, Any] = request.app.openapi()
    # FastAPI caches the document, so it is completed only once.
    if "security" in document:
        return document
    for model in _BODY_MODELS:
        schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= schema.pop("$defs", {}) | {model.__name__: schema}
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]
    manual.describe(document)
    for route, rule in rules.declared(request.app.routes):
        if route.include_in_schema:
            for method in route.methods or ():
                _complete(document["paths"][route.path_format][method.lower()], rule)
    return document


def _complete(operation: dict[str, Any], rule: rules.Rule) -> None:
    if rule.role:
        unscoped = ", and a token that is not a project's" if rule.scope == "none" else ""
        needs = f"Needs the role `{rule.role}`{'' if rule.role == 'admin' else ' or higher'}{unscoped}."
        operation["description"] = f"{operation.get('description', '')}\n\n{needs}".strip()
    else:
        operation["security"] = []
    if any(parameter["name"] == "export" for parameter in operation.get("parameters", ())):
        content = operation["responses"]["200"].setdefault("content", {"application/json": {}})
        content["text/csv"] = {}
        if page := content["application/json"].get("schema"):
            content["application/json"]["schema"] = {"anyOf": [page, _EXPORT]}
