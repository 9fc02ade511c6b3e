"""Adds to the OpenAPI document what FastAPI cannot see."""

from typing import Any

from syncpoint.api.context import BODY_MODELS
from syncpoint.server.policy import RULES, Rule

_EXPORT = {
    "title": "Export",
    "description": "With export=json.",
    "type": "object",
    "properties": {"items": {"type": "array", "items": {"type": "object"}}},
    "required": ["items"],
}


def complete(document: dict[str, Any]) -> None:
    """The guard's token and rules, the bodies that routes parse themselves, and the exports."""
    for model in BODY_MODELS:
        schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= schema.pop("$defs", {}) | {model.__name__: schema}
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            rule = RULES.get(f"{method.upper()} {path}")
            if rule and rule.role:
                operation["description"] = f"{operation.get('description', '')}\n\n{_in_words(rule)}".strip()
            elif rule:
                operation["security"] = []
            if any(parameter["name"] == "export" for parameter in operation.get("parameters", ())):
                forms = operation["responses"]["200"].setdefault("content", {"application/json": {}})
                forms["text/csv"] = {}
                if own := forms["application/json"].get("schema"):
                    forms["application/json"]["schema"] = {"anyOf": [own, _EXPORT]}


def _in_words(rule: Rule) -> str:
    unscoped = ", and a token that is not a project's" if rule.reach == "nothing" else ""
    return f"Needs the role `{rule.role}`{'' if rule.role == 'admin' else ' or higher'}{unscoped}."
