"""A request that would take much memory is refused, with the limit that it is past."""

import json

import pytest

from syncpoint.contract import reading_cost
from syncpoint.contract.history import HistoryItem
from syncpoint.contract.parsing import InvalidInputError, parse_job, parse_points, validate_job
from syncpoint.contract.points import MAX_POINTS, ImportChoices
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.upload import parse_upload
from syncpoint.imports.errors import UnreadableError
from syncpoint.imports.formats import own_export
from syncpoint.imports.reading import read_file

GRID, LONG = {"n": list(range(1_000))}, "x" * 9_000


@pytest.mark.parametrize(
    ("benchmark", "job"),
    [
        ({"params": GRID | {"v": LONG}}, {}),
        ({"params": GRID, "env": {"V": LONG}}, {}),
        ({"params": GRID | {"v": 1}, "against": {"params": {"v": LONG}}}, {}),
        ({"params": GRID, "setup": LONG * 6}, {}),
        ({"params": GRID | {"v": LONG[:1_000]}}, {"devices": list("abcdef")}),
    ],
)
def test_a_job_that_multiplies_is_refused_but_a_stored_one_opens(benchmark, job):
    document = job | {"project": "p", "benchmarks": [{"name": "b", "stmt": "pass"} | benchmark]}
    with pytest.raises(InvalidInputError, match=r"the limit is 50?,000,000 a job"):
        validate_job(document)
    assert len(JobSpec.model_validate(document).cases()) == 1_000


def test_json_is_refused_by_the_memory_that_it_would_take():
    junk = b"[" + b"[]," * 2_000_000 + b"[]]"
    with pytest.raises(InvalidInputError, match="the limit is 100 MB"):
        parse_job(junk)
    with pytest.raises(UnreadableError, match="the limit is 180 MB"):
        read_file(junk, ImportChoices())


def test_an_export_of_the_most_points_that_an_import_may_have_is_within_its_limit():
    item = HistoryItem(
        **{
            "series": "0" * 16,
            "benchmark": "tests/test_models.py::test_forward",
            "params": {"n": 1, "dtype": "bf16"},
        },
        **{
            "device": "NVIDIA H100 80GB HBM3",
            "branch": "main",
            "metric": "wall",
            "settings": {"file": "bench.py"},
        },
        **{"commit": "f" * 40, "time": "2026-12-01T09:30:00Z", "value": 1 / 3, "low": 1 / 7, "high": 2 / 3},
        **{
            "unit": "seconds",
            "direction": "lower",
            "runs": 1,
            "job": "0" * 16,
            "flags": [],
            "excluded": False,
            "id": 1,
        },
    )
    export = ('{"items":[' + ",".join([item.model_dump_json()] * MAX_POINTS) + '],"next":null}').encode()
    assert reading_cost.of_json(export) < reading_cost.MAX_READING_BYTES + own_export.extra_memory(export)
    with pytest.raises(UnreadableError, match="the limit is 180 MB"):
        read_file(export[: export.index(b"},{") + 2] + b"[]," * 2_000_000, ImportChoices())


def test_a_large_document_is_checked_only_up_to_its_first_wrong_item():
    with pytest.raises(InvalidInputError) as refusal:
        parse_upload(json.dumps({"job": {"results": [{}] * 10_000}}).encode(), "p")
    assert "results[0]" in str(refusal.value) and "results[1]" not in str(refusal.value)
    point = {"benchmark": "b", "commit": "c", "metrics": {"wall": 1}}
    with pytest.raises(InvalidInputError, match=r"^points\[2000\].benchmark: is required"):
        list(parse_points(json.dumps({"points": [point] * 2_000 + [{}]}).encode())[1])


@pytest.mark.parametrize("place", ["benchmark", "against", "a list in against"])
def test_checking_stops_early_in_nested_documents_too(place):
    """This fails if pydantic changes the private option that `fail_fast` relies on."""
    junk = {"script": {"code": "pass", "args": [None] * 30_000}}
    fields = {"benchmark": junk, "against": {"against": junk}}.get(place, {"against": [junk]})
    with pytest.raises(InvalidInputError) as refusal:
        parse_job(json.dumps({"project": "p", "benchmarks": [{"name": "b", "stmt": "1"} | fields]}).encode())
    assert [one.field.partition("script.")[2] for one in refusal.value.fields if "args" in one.field] == [
        "args[0]"
    ]


def test_a_table_of_too_many_cells_is_refused():
    with pytest.raises(UnreadableError, match="more than 3,000,000 cells"):
        read_file(b"name,time (ms)\n" + b"," * 3_000_001, ImportChoices())
