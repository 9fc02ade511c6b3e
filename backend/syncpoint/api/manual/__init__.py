"""Describes the API reference's fields from the manual's tables, so that each is written once.

The two pages beside this file are links to those in docs/.
"""

import re
from collections.abc import Iterator
from importlib.resources import files
from typing import Any, NamedTuple

# The page and the heading under which the documents' fields are listed, and the table's first column.
_TABLES = {
    ("jobs.md", "Jobs", "Job field"): ["JobSpec"],
    ("jobs.md", "Jobs", "Benchmark field"): ["BenchmarkSpec", "Against", "Implementation", "SuiteScript"],
    ("jobs.md", "Scripts", "Field of `script`"): ["Script", "SuiteScript"],
    ("api.md", "A job", "Field"): ["Job", "JobSummary", "ListedJob"],
    ("api.md", "A suite", "Field"): ["Suite", "Layout"],
    ("api.md", "A result", "Field"): ["Result"],
    ("api.md", "A script's report", "Field"): ["ScriptReport"],
    ("api.md", "A comparison", "Field"): ["Comparison"],
    ("api.md", "A tuning", "Field"): ["Tuning"],
    ("api.md", "A tuning", "An offer's field"): ["Offer"],
    ("api.md", "A ranking", "Field"): ["Ranking"],
    ("api.md", "A ranking", "Field of a place"): ["Place"],
    ("api.md", "A frontier", "Field"): ["Frontier"],
    ("api.md", "A finding", "Field"): ["Finding"],
    ("api.md", "A diagnosis", "Field"): ["Diagnosis"],
    ("api.md", "Sending points", "Field"): ["NewPoint"],
    ("api.md", "A point", "Field"): ["HistoryItem", "PointDetail"],
    ("api.md", "A trend", "Field"): ["Standing"],
    ("api.md", "An alert", "Field"): ["Alert", "AlertDetail"],
    ("api.md", "A bisection", "Field"): ["Bisection", "BisectionUpdate"],
}
_PARAMETERS = ("api.md", "Parameters", "Parameter")
_LINK = re.compile(r"\[([^]]*)\]\([^)]*\)")


class _Row(NamedTuple):
    table: tuple[str, str, str]
    names: str
    text: str

    @property
    def listed(self) -> list[str]:
        return re.findall(r"`([^`]+)`", self.names)

    @property
    def description(self) -> str:
        """A row about several names reads well only after them."""
        return f"{self.names}: {self.text}" if len(self.listed) > 1 else self.text


def describe(document: dict[str, Any]) -> None:
    """Adds to an OpenAPI document what it does not describe yet."""
    rows = [row for page in ("api.md", "jobs.md") for row in _rows(page)]
    schemas = document["components"]["schemas"]
    for row in rows:
        for model in _TABLES.get(row.table, ()):
            for name in schemas[model]["properties"].keys() & row.listed:
                _describe_field(schemas[model]["properties"][name], row.description, schemas)
    parameters = {name: row.text for row in rows if row.table == _PARAMETERS for name in row.listed}
    for operations in document["paths"].values():
        for operation in operations.values():
            for parameter in operation.get("parameters", ()):
                if parameter["name"] in parameters:
                    parameter.setdefault("description", parameters[parameter["name"]])


def _describe_field(field: dict[str, Any], text: str, schemas: dict[str, Any]) -> None:
    """The row also lists the fields of the small documents that the field holds."""
    field.setdefault("description", text)
    for model in re.findall(r"#/components/schemas/(\w+)", str(field)):
        if any(f"`{name}`" in text for name in schemas[model].get("properties", ())):
            schemas[model].setdefault("description", text)


def _rows(page: str) -> Iterator[_Row]:
    heading, columns = "", list[str]()
    for line in _LINK.sub(r"\1", (files(__name__) / page).read_text("utf-8")).splitlines():
        cells = [cell.strip() for cell in line.split("|")[1:-1]] if line.startswith("|") else []
        if line.startswith("#"):
            heading = line.lstrip("# ")
        if not (cells and columns):
            columns = cells
        elif cells[1].strip("-:"):
            default = f". Default: {cells[2]}" if columns[2:] == ["Default"] and cells[2] else ""
            yield _Row((page, heading, columns[0]), cells[0], cells[1] + default)
