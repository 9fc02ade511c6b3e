"""Writes jobs as JUnit XML. A regression is a failure, and a benchmark that could not run is an error."""

from collections.abc import Sequence
from xml.etree import ElementTree

from syncpoint.contract.job import Job
from syncpoint.report import comparison, gate
from syncpoint.report.units import printable

_ELEMENTS = {"error": "error", "removed": "skipped", "skipped": "skipped"}
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def report(jobs: Sequence[tuple[Job, str]]) -> str:
    """Takes finished jobs with their URLs. Names include the device, since GitLab hides duplicate names."""
    suites = ElementTree.Element("testsuites")
    for job, job_url in jobs:
        suites.append(_suite(job, job_url, f" on {job.spec['device']}" if len(jobs) > 1 else ""))
    for element in (suites, *suites):
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in _COUNTS.items()}
    ElementTree.indent(suites)
    text = printable(ElementTree.tostring(suites, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _suite(job: Job, job_url: str, where: str) -> ElementTree.Element:
    suite = ElementTree.Element("testsuite", name=job.project + where)
    rows = gate.rows(job)
    if failure := comparison.job_failure(job):
        rows.insert(0, gate.Row("the job", "error", None, None, {}, [failure]))
    if unmeasured := gate.unmeasured(job):
        case = ElementTree.SubElement(suite, "testcase", classname=job.project, name=f"the change{where}")
        ElementTree.SubElement(case, "skipped", message=unmeasured).text = unmeasured
        ElementTree.SubElement(case, "system-out").text = f"not measured\n{unmeasured}\n{job_url}"
    for row in rows:
        case = ElementTree.SubElement(
            suite, "testcase", classname=row.file or job.project, name=row.label + where
        )
        if row.file:
            case.set("file", row.file)
        if element := _ELEMENTS.get(row.outcome, "failure" if row.is_a_regression else None):
            outcome = ElementTree.SubElement(case, element, message=[*row.remarks, row.outcome][0])
            outcome.text = "\n".join([*row.remarks, row.traceback or ""]).strip()
        figures = [
            f"{name}: {figure}" + (span and f" ({span})") for name, (figure, span) in row.cells.items()
        ]
        link = job_url if row.position is None else f"{job_url}?result={row.position}"
        checked = [row.outputs.message] if row.outputs and row.outputs.message not in row.remarks else []
        ElementTree.SubElement(case, "system-out").text = "\n".join(
            [row.outcome, *figures, *row.remarks, *checked, link]
        )
    return suite
