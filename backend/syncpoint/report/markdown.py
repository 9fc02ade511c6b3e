"""Writes a job's report in the Markdown of GitHub and GitLab.

Users' text appears only as code. Elsewhere, however it is escaped, `@name` would notify and `#1` would link.
"""

import re
import sys
from collections.abc import Sequence
from urllib.parse import quote

from syncpoint.contract.job import Job
from syncpoint.report import comparison, gate, sentences
from syncpoint.report.long_names import shortened
from syncpoint.report.units import plural, printable, short_commit

_LONGEST_LABEL = 300
_LONGEST_REMARKS = 6_000
# Room for the line that says what was left out.
_SPARE_BYTES = 200
_ICONS = {"passed": "✅", "regression": "❌", "error": "⚠️"}


def report(job: Job, job_url: str, most_bytes: int = sys.maxsize) -> str:
    """Takes a finished job. If the report is too long, it drops the least important rows."""
    rows = gate.rows(job)
    columns, link = gate.columns(rows), quote(job_url, safe=":/%[]")
    icon = _ICONS["error" if gate.is_a_partial_pass(job) else job.gate or "error"]
    head = f"### {icon} Syncpoint · {gate.headline(job)}\n\n"
    head += _facts(job) + (link and f" · [Details]({link})") + "\n\n"
    differences = "\n".join(gate.environment_differences(job))
    for notice in filter(None, (comparison.job_failure(job), gate.unmeasured(job), differences)):
        head += _block([notice]) + "\n"
    if rows:
        head += f"<sub>{sentences.legend(columns, job.results)}</sub>\n\n" if columns else ""
        head += _table_line(["Benchmark", "Verdict", *columns])
        head += _table_line(["---", "---", *["---:"] * len(columns)])
    lines, sections, room = [], [], most_bytes - len(head.encode()) - _SPARE_BYTES
    for row in rows:
        cells = [row.cells.get(name, ("", "")) for name in columns]
        figures = [figure + (span and f"<br><sub>{span}</sub>") for figure, span in cells]
        line = _table_line([_code(row.label), row.marked_outcome, *figures])
        title = "Outputs differ" if row.mismatch else row.outcome.capitalize()
        section = f"\n**{title}:** {_code(row.label)}\n\n{_block(row.remarks)}" if row.remarks else ""
        if (room := room - len((line + section).encode())) < 0:
            break
        lines.append(line)
        sections.append(section)
    left_out = len(rows) - len(lines)
    rest = f"\nThere is no room here for {plural(left_out, 'more benchmark')}.\n" if left_out else ""
    return "".join([head, *lines, rest, *sections])


def of_several(jobs: Sequence[tuple[Job, str]]) -> str:
    return "\n".join(report(job, job_url) for job, job_url in jobs)


def _facts(job: Job) -> str:
    suite = job.spec.get("suite")
    base = suite.get("base_commit") if isinstance(suite, dict) else None
    parts = [
        _code(job.project),
        _code(short_commit(job.commit)) + (f" against {_code(short_commit(str(base)))}" if base else "")
        if job.commit
        else "",
        _code(job.device) if job.device else "",
    ]
    return " · ".join(filter(None, parts))


def _table_line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def _code(text: str) -> str:
    text = " ".join(printable(shortened(text, _LONGEST_LABEL)).split())
    if not re.search(r"[`|\\<>&]", text):
        return f"`{text}`"
    # Renderers disagree on how these are escaped between backticks in a table.
    return "<code>" + re.sub(r"[!-/:-@\[-`{-~]", lambda found: f"&#{ord(found[0])};", text) + "</code>"


def _block(lines: list[str]) -> str:
    text = printable("\n".join(lines)[:_LONGEST_REMARKS])
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}\n"
