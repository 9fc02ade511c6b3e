"""Gathers what a job's page shows of one result, for the server's page and the saved file alike."""

from collections.abc import Callable
from typing import Any

from syncpoint.contract import frontier
from syncpoint.contract.benchmark import Case
from syncpoint.contract.job import Job
from syncpoint.contract.metrics import METRICS, SCRIPT_HEADLINE
from syncpoint.contract.result import Result
from syncpoint.report import gate, sentences
from syncpoint.report.environment import environment_rows
from syncpoint.web import sections
from syncpoint.web.figures import distribution, grid, memory, ranking, roofline, steps
from syncpoint.web.figures import frontier as frontier_figures


def first_shown(job: Job, series: str | None = None) -> int:
    """Chooses the result to show: that of the given series, or else a gate's worst."""
    wanted = [index for index, found in enumerate(job.results) if series and found.series == series]
    if job.finished and (job.found or job.verdict or job.outputs):
        wanted += [row.position for row in gate.rows(job) if row.position is not None]
    return wanted[0] if wanted else 0


def of_result(result: Result, timing: str | None = None) -> dict[str, Any]:
    """Returns the `details` that result.html needs. A caller may then set `depth`, `timeline` and `run`."""
    timings = [name for name, metric in METRICS.items() if metric.is_time and name in result.metrics]
    diagnosis, line_links = result.diagnosis, sections.line_links(result)
    preferred = (timing, SCRIPT_HEADLINE if result.script else None, "wall", *timings)
    return {
        "result": result,
        "timings": timings,
        "timing": next((name for name in preferred if name in timings), timing or "wall"),
        "sample_charts": lambda name: (
            distribution.histogram(name, result.metrics[name], sentences.average(result, name)),
            distribution.sequence(name, result.metrics[name]),
        ),
        "line_links": line_links,
        "steps": steps.figure(result.script) if result.script and result.script.step else None,
        "roofline": diagnosis and roofline.figure(diagnosis, line_links),
        "memory": diagnosis and diagnosis.memory and memory.figure(diagnosis.memory, line_links),
        "environment": environment_rows(result.environment),
        "depth": None,
        "timeline": None,
        "run": None,
    }


def of_grid(
    job: Job,
    cases: list[Case],
    position: int,
    timing: str,
    link_to: Callable[[int], str],
    latency_limit: float | None = None,
) -> dict[str, Any]:
    """Returns the further `details` about the other results of the same benchmark."""
    benchmark = cases[position].benchmark
    siblings = {index: one for index, one in enumerate(job.results) if cases[index].benchmark is benchmark}
    by_link = {link_to(index): one for index, one in siblings.items()}
    found = frontier.of(benchmark, siblings, latency_limit)
    return {
        "siblings": siblings,
        "grid": grid.figure(benchmark.params, by_link, timing),
        "ranking_chart": ranking.figure(benchmark.params, by_link),
        "frontier": found,
        "frontier_chart": found and frontier_figures.figure(found, link_to),
    }
