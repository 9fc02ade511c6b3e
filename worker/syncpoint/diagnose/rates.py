"""Divides a call's work by its timings. The work is what the benchmark declares, or else what was counted."""

import dataclasses

from syncpoint.contract.metrics import METRICS
from syncpoint.contract.result import Items, Metric, Note, Result
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.host_metrics import count_metric
from syncpoint.diagnose.roofline import declared
from syncpoint.protocol.observations import Observations, Work
from syncpoint.protocol.text import storable
from syncpoint.protocol.trace import NANOSECOND, covered_nanoseconds, total_nanoseconds
from syncpoint.report.units import share

# A count that leaves out more of the GPU's time than this would pass for the whole call's.
_MOST_UNMODELLED_SHARE = 0.1
_NOTABLE_UNMODELLED_SHARE = 0.01
# The call whose operators were counted must be this like the one that was timed.
_MOST_UNLIKE = 0.1

_NO_PEAKS = "The GPU's peaks could not be measured, as when another process is using it."
_UNLIKE = "Calls differ from one to the next, so one call's operators do not describe the timed calls."
_IMPOSSIBLE = "The declared work is more than this GPU can do in that time."


def add_rates(result: Result, observed: Observations, analysis: Analysis | None) -> None:
    """A rate whose work is unknown is left out. If it could have been known, it has the reason."""
    work = observed.work or Work()
    if analysis and analysis.typical.work:
        work = _with_counted_work(result, work, observed, analysis)
    if flops := work.amounts.get("flops"):
        result.metrics["flops"] = count_metric([flops])
    elif analysis and "flops" in work.errors:
        result.unmeasured["flops"] = storable(work.errors["flops"])
    if items := work.amounts.get("items"):
        result.items = Items(count=items, name=work.item_name)
    for name, spec in METRICS.items():
        if not (spec.per and spec.work):
            continue
        if error := work.errors.get(spec.work):
            result.unmeasured[name] = storable(error)
        elif amount := work.amounts.get(spec.work):
            if reason := result.unmeasured.get(spec.per):
                result.unmeasured[name] = reason
            elif timing := result.metrics.get(spec.per):
                result.metrics[name] = _rate(amount, timing)


def _with_counted_work(result: Result, given: Work, observed: Observations, analysis: Analysis) -> Work:
    counted, reason = _counted(analysis)
    if counted and analysis.roofline:
        if (left := 1 - analysis.roofline.total.modelled_share) > _NOTABLE_UNMODELLED_SHARE:
            message = f"{share(left)} of the GPU's time has no model. Counted FLOPs and bytes leave it out."
            result.notes.append(Note(kind="unmodelled", message=message, metric="efficiency"))
    elif analysis.peaks and (least := declared.floor_seconds(observed, analysis.peaks)):
        if least > analysis.times.on_gpu * declared.IMPOSSIBLE_RATIO:
            reason = _IMPOSSIBLE
        else:
            counted = {"floor": least}
    amounts = {name: amount for name, amount in counted.items() if name not in given.errors} | given.amounts
    errors = {name: reason for name in ("flops", "bytes", "floor") if name not in amounts and reason}
    return dataclasses.replace(given, amounts=amounts, errors=errors | given.errors)


def _counted(analysis: Analysis) -> tuple[dict[str, float], str]:
    """Returns the call's "flops", "bytes" and "floor", or else why they are not known."""
    if not analysis.roofline:
        return {}, _NO_PEAKS
    total, work = analysis.roofline.total, analysis.typical.work
    if total.modelled_share < 1 - _MOST_UNMODELLED_SHARE or total.efficiency is None:
        return {}, (
            f"{share(1 - total.modelled_share)} of the GPU's time is in kernels with no model, such as "
            "custom or compiled ones, or a CUDA graph's. Declare the benchmark's flops and bytes."
        )
    if abs((total.modelled + total.unmodelled) / (total_nanoseconds(work) * NANOSECOND) - 1) > _MOST_UNLIKE:
        return {}, _UNLIKE
    # What has no model is taken to be as efficient as the rest. Streams that overlap count once, as in busy.
    least = total.efficiency * covered_nanoseconds(work) * NANOSECOND
    return {"flops": round(total.flops), "bytes": round(total.bytes), "floor": least}, ""


def _rate(amount: float, timing: Metric) -> Metric:
    """As for a timing, p90 and p99 describe the slow calls. Only the timing keeps the samples."""
    return Metric(
        median=amount / timing.median,
        low=amount / timing.high,
        high=amount / timing.low,
        p90=amount / timing.p90,
        p99=amount / timing.p99,
        count=timing.count,
    )
