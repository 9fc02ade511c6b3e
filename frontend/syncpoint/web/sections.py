"""Names the places on a job's page that have a URL of their own: its sections, and the rows of its lines."""

from urllib.parse import quote

from syncpoint.contract.diagnosis import Line
from syncpoint.contract.result import Result
from syncpoint.contract.script import ScriptLine
from syncpoint.report import memory


def of_result(result: Result, has_timeline: bool) -> dict[str, str]:
    """Returns the title of each section that the result has, by its anchor, in the page's order."""
    diagnosis = result.diagnosis
    listed = (
        ("comparison", "Comparison", result.comparison),
        ("tuning", "Tuning", result.tuning),
        ("answer", "Answer", True),
        ("findings", "Findings", result.findings),
        ("steps", "Steps", result.script and result.script.step),
        ("lines", "Time", diagnosis or script_lines(result)),
        ("roofline", "Roofline", diagnosis and diagnosis.operators),
        ("memory", "Memory", memory.held(result)),
        ("timeline", "Timeline", has_timeline),
        ("metrics", "Metrics", result.metrics),
        ("details", "Details", True),
    )
    return {anchor: title for anchor, title, is_there in listed if is_there}


def start(result: Result | None) -> str:
    """Returns the fragment that skips a job's table of results, and shows the chosen one."""
    if result is None:
        return ""
    return "#comparison" if result.comparison else "#tuning" if result.tuning else "#answer"


def line_id(line: Line) -> str:
    return f"line-{quote(line.file)}-{line.number}" if line.file else f"line-{line.number}"


def script_lines(result: Result) -> list[ScriptLine]:
    """Returns none where a diagnosis has the lines. Of failures, only a timeout is explained by its time."""
    is_wanted = not result.diagnosis and (not result.error or result.error_kind == "timeout")
    return result.script.lines if result.script and is_wanted else []


def place(line: ScriptLine) -> Line:
    return Line(line.file, line.line)


def line_links(result: Result) -> dict[Line | None, str]:
    """Returns the fragment of each line that has a row."""
    lines = list(map(place, script_lines(result)))
    lines += [row.where for row in result.diagnosis.lines] if result.diagnosis else []
    return {line: f"#{line_id(line)}" for line in lines}
