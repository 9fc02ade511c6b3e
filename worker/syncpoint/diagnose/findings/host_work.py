"""Reports a GPU that is idle while the host runs Python that launches nothing."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.findings import Context, located
from syncpoint.report.units import line_or_call, seconds

_LARGE_SHARE = 0.25


def detect(context: Context) -> list[Finding]:
    if not (analysis := context.analysis) or not analysis.typical.work or not analysis.host.python:
        return []
    # These spend the host's time in ways that the user's line does not show.
    if context.found("anomaly_detection", "allocator_retries", "autotune", "recompile"):
        return []
    line, time = max(analysis.host.python.items(), key=lambda item: item[1])
    saving = min(time, analysis.host.idle.python)
    if saving < _LARGE_SHARE * analysis.times.period:
        return []
    return [
        Finding(
            kind="host_work",
            message=f"{line_or_call(line)} spends {seconds(time)} on the host with no launch, and the GPU is "
            "idle meanwhile. Faster kernels or fewer launches would save little. "
            f"{about.gain(analysis, saving)}",
            **located(line),
            saving=saving,
            fix="Do that work once outside the call, or ahead of time in another process, as a DataLoader's "
            "workers do. cProfile or py-spy shows which function takes the time.",
            risk="Work that is done ahead cannot depend on this call's results.",
        )
    ]
