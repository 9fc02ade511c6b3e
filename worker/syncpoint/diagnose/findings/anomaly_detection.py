"""Reports autograd's anomaly detection, which is a debugging aid."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.findings import Context, located
from syncpoint.diagnose.roofline.runs import seconds_of
from syncpoint.report.units import line_or_call, plural

_CHECK = "aten::_is_any_true"


def detect(context: Context) -> list[Finding]:
    if not (analysis := context.analysis):
        return []
    backward = [call for call in analysis.profile.detailed[0].api_calls if call.in_backward and call.work]
    # Under `with detect_anomaly():` the flag is off again by the time that it is read, but the checks show.
    checks = [call for call in backward if _CHECK in call.operators]
    if not (checks or (backward and context.observed.detects_anomalies)):
        return []
    runs = [run for run in analysis.runs if run.in_backward and {_CHECK, "aten::isnan"} & set(run.chain)]
    line, stalls = (checks or backward)[0].statement, sum(site.count for site in analysis.sites)
    # Some of the idle time is that of launching, which remains.
    saving = max(analysis.idle * 0.8, *(site.saving for site in analysis.sites), 0) + seconds_of(runs)
    message = "Anomaly detection is on, so autograd records a Python stack for every operator."
    if checks:
        message += (
            f" {line_or_call(line)} also reads a check for NaN back from the GPU after each backward step: "
            f"the call has {plural(stalls, 'stall')}."
        )
    return [
        Finding(
            kind="anomaly_detection",
            message=f"{message} {about.gain(analysis, saving)}",
            **located(line),
            saving=saving,
            fix="Remove torch.autograd.set_detect_anomaly(True), or the detect_anomaly() block. It is for "
            "debugging.",
            risk="A NaN in a gradient no longer raises an error that names its operator.",
            operators=analysis.roofline.rows_of(runs) if analysis.roofline else [],
        )
    ]
