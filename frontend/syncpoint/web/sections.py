"""Names the places on a job's page that have a URL of their own: its sections, and the rows of its lines."""

from urllib.parse import quote

from syncpoint.contract.diagnosis import Diagnosis, Line
from syncpoint.contract.result import Result
from syncpoint.report import memory


def of_result(result: Result, has_timeline: bool) -> dict[str, str]:
    """Returns the title of each section that the result has, by its anchor, in the page's order."""
    diagnosis = result.diagnosis
    listed = (
        ("comparison", "Comparison", result.comparison),
        ("answer", "Answer", True),
        ("findings", "Findings", result.findings),
        ("lines", "Time", diagnosis),
        ("roofline", "Roofline", diagnosis and diagnosis.operators),
        ("memory", "Memory", memory.held(result)),
        ("timeline", "Timeline", has_timeline),
        ("metrics", "Metrics", result.metrics),
        ("details", "Details", True),
    )
    return {anchor: title for anchor, title, is_there in listed if is_there}


def start(result: Result | None) -> str:
    """Returns the fragment that skips a job's table of results, and shows the chosen one."""
    return "" if result is None else "#comparison" if result.comparison else "#answer"


def line_id(line: Line) -> str:
    return f"line-{quote(line.file)}-{line.number}" if line.file else f"line-{line.number}"


def line_links(diagnosis: Diagnosis | None) -> dict[Line | None, str]:
    """Returns the fragment of each line that has a row."""
    return {row.where: f"#{line_id(row.where)}" for row in diagnosis.lines} if diagnosis else {}
