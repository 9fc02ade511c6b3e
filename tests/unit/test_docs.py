"""What a user can set or call is in the manual, and what the manual names exists."""

import re
from pathlib import Path
from typing import get_args

import pytest

from syncpoint import api
from syncpoint.ci.config import Config
from syncpoint.cli.main import main
from syncpoint.contract.alerts import AlertDetail
from syncpoint.contract.benchmark import BenchmarkSpec
from syncpoint.contract.comparison import Comparison
from syncpoint.contract.diagnosis import Cause, Diagnosis, Finding
from syncpoint.contract.findings import KINDS
from syncpoint.contract.frontier import Configuration, Fit, Frontier
from syncpoint.contract.history import PointDetail, Standing
from syncpoint.contract.job import Job
from syncpoint.contract.ranking import Place, Ranking
from syncpoint.contract.result import Result
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.suite import Suite
from syncpoint.server.app import routers

ROOT = Path(__file__).parents[2]


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_and_options_exist(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
    # Up to a script, or a quoted command, whose own options follow.
    for name, rest in re.findall(rf"syncpoint ({'|'.join(main.commands)}) ((?:(?!\.py )[^`#\"\n])*)", text):
        known = {flag for one in main.commands[name].params for flag in (*one.opts, *one.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", rest)) <= known, f"syncpoint {name} {rest}"


def test_the_index_lists_every_page():
    assert missing_from("README.md", [f"({page.name})" for page in PAGES if page.name != "README.md"]) == []


def missing_from(page, names):
    text = (ROOT / "docs" / page).read_text()
    return [name for name in names if name not in text]


def test_every_setting_and_command_is_documented():
    settings = re.findall(r"SYNCPOINT_\w+", (ROOT / "backend/syncpoint/settings.py").read_text())
    assert missing_from("running.md", [*settings, *(f"`syncpoint {name}" for name in main.commands)]) == []


def test_every_field_of_a_job_file_is_documented():
    assert (
        missing_from("jobs.md", [f"`{name}`" for name in JobSpec.model_fields | BenchmarkSpec.model_fields])
        == []
    )


def test_every_route_and_field_of_the_api_is_documented():
    routes = [f"{route.path_format}`" for router in routers(api) for route in router.routes]
    fields = [
        f"`{name}`"
        for model in (Job, Result, Finding, Diagnosis, Comparison, Suite, PointDetail, Standing, AlertDetail)
        for name in model.model_fields
    ]
    assert missing_from("api.md", routes + fields) == []


def test_every_field_of_a_ranking_and_a_frontier_is_documented():
    models = (Ranking, Place, Frontier, Configuration, Fit)
    assert missing_from("api.md", [f"`{name}`" for model in models for name in model.model_fields]) == []


def test_every_setting_and_option_of_the_gate_is_documented():
    settings = [f"`{field.alias}`" for field in Config.model_fields.values()]
    options = [(option.secondary_opts or option.opts)[-1] for option in main.commands["ci"].params[1:]]
    assert missing_from("ci.md", settings + options) == []


def test_every_kind_of_finding_is_documented():
    assert missing_from("diagnosis.md", [f"`{kind}`" for kind in KINDS]) == []


def test_every_cause_of_a_stall_is_documented():
    assert missing_from("diagnosis.md", [f"`{cause}`" for cause in get_args(Cause)]) == []
