"""Reports a GPU that is idle while the host computes on CPU tensors."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import frames
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.findings import Context, located
from syncpoint.diagnose.roofline.runs import OperatorRun
from syncpoint.diagnose.roofline.totals import describe
from syncpoint.protocol.trace import HostOperator
from syncpoint.report.units import joined, line_or_call, lines_label, quantity, seconds

_LARGE_SHARE = 0.1
_MOST_NAMED_OPERATORS = 3


def detect(context: Context) -> list[Finding]:
    if not (analysis := context.analysis) or not analysis.typical.work:
        return []
    host = analysis.host
    if host.idle.cpu_tensors < _LARGE_SHARE * analysis.times.period:
        return []
    line = max(host.cpu_tensors, key=host.cpu_tensors.__getitem__)
    operators = sorted(host.cpu_operators[line], key=lambda one: one.operator.start - one.operator.end)
    names = list(dict.fromkeys(one.operator.name for one in operators))[:_MOST_NAMED_OPERATORS]
    largest = max((t for one in operators for t in one.operator.tensors), key=lambda t: t.bytes, default=None)
    message = (
        f"{line_or_call(line)} spends {seconds(host.cpu_tensors[line])} on tensor work on the CPU while the "
        f"GPU is idle: {joined(names)}{f' of {describe(largest)}' if largest else ''}."
    )
    if others := [
        one for one, time in host.cpu_tensors.items() if one != line and time > host.cpu_tensors[line] / 5
    ]:
        message += f" There is more on {lines_label(others)}."
    saving, fix = (
        host.idle.cpu_tensors,
        "Make these tensors on the GPU, with device=device, or once outside the call.",
    )
    if (upload := _upload_after(analysis, operators[0])) and upload.work:
        stalls = [site for site in analysis.sites if site.example.statement == upload.line]
        waits = [site for site in stalls if site.example.cause in ("upload", "pageable_copy")]
        idle = analysis.idle + analysis.host.idle.cpu_tensors
        saving = min(idle, max(saving, sum(site.idle for site in waits))) + upload.seconds
        message += f" {line_or_call(upload.line)} then uploads {quantity(upload.work.bytes, 'bytes')}"
        message += ", with a blocking copy." if waits else "."
        fix += " That removes the upload too. Pinning alone would leave the CPU's work."
    return [
        Finding(
            kind="cpu_work",
            message=f"{message} {about.gain(analysis, saving)}",
            **located(line),
            stack=frames.shown_stack(operators[0].frame),
            frame=frames.shown_library_frame(operators[0].frame),
            operator=names[0],
            saving=saving,
            fix=fix,
            risk="They then take GPU memory and GPU time, and random numbers differ from the CPU's.",
        )
    ]


def _upload_after(analysis: Analysis, work: HostOperator) -> OperatorRun | None:
    later = (run for run in analysis.runs if run.operator and run.operator.start > work.operator.start)
    return run if (run := next(later, None)) and "HtoD" in run.kernel else None
