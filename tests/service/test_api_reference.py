import pytest

from syncpoint import api
from syncpoint.api import example_bodies, openapi
from syncpoint.server.app import routers


@pytest.fixture(scope="module")
def document(embedded):
    return embedded.http.get("/openapi.json").json()


def test_every_route_says_what_it_does(document):
    undescribed = [
        (method, path)
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
        if operation.get("description", "Needs the role").startswith("Needs the role")
    ]
    assert undescribed == []


def test_every_field_and_parameter_is_described(document):
    fields = {
        f"{model}.{name}": field.get("description")
        for model, schema in document["components"]["schemas"].items()
        for name, field in schema.get("properties", {}).items()
    }
    fields |= {
        f"{method} {path} {parameter['name']}": parameter.get("description")
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
        for parameter in operation.get("parameters", ())
    }
    assert [name for name, text in fields.items() if not text] == []
    assert fields["JobSpec.track"] == "`false` keeps the results out of the history. Default: `true`"


def test_the_example_bodies_are_valid():
    routers(api)
    models = {model.__name__: model for model in openapi._BODY_MODELS}
    for name, body in example_bodies.BODIES.items():
        assert models[name].model_validate(body)
