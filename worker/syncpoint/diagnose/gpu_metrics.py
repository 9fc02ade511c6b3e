"""Makes `gpu`, `busy` and `launches` from the event timings and the kernel trace, and cross-checks them."""

import statistics
from collections.abc import Iterator

from syncpoint.contract.result import Note, Result
from syncpoint.diagnose import trace_errors
from syncpoint.diagnose.host_metrics import count_metric, time_metric
from syncpoint.diagnose.stalls.detect import Unblocked, why_unblocked
from syncpoint.protocol.observations import EventTimings, KernelTrace, ProfilerFailure
from syncpoint.report.units import plural

_EVENT_TICK_SECONDS = 32e-9
# An event pair's cost has two levels this far apart, and the reference may be on the other one.
_PAIR_COST_STEP_SECONDS = 0.2e-6
# Without a trace, the reference kernel's own microsecond stays in the pair's cost.
_SHORTEST_UNCALIBRATED_SECONDS = 100e-6
# Events and trace are known to differ by about a microsecond, or a few percent.
_AGREEMENT_SECONDS = 1.5e-6
_AGREEMENT_SHARE = 0.1
_NOTABLE_DISCARDED_SHARE = 0.1

_NO_WORK = "A call puts no work on the GPU. Are its tensors on `device`?"
_SOME_WORK = "Only some calls put work on the GPU, so the median call has none. loop includes them all."
_UNSEEN_WORK = "Events on the current stream miss most of the call's work, as on another stream. See busy."
_UNCALIBRATED = "For so short a call, the events' own cost must be calibrated by a kernel trace."
_GRAPH_MEMORY = "memory leaves out what a CUDA graph uses in its own pool, since a replay allocates nothing."
_SLOWER_AFTER_COOLDOWN = (
    "busy exceeds wall: calls ran slower with a cool-down between them than back to back, as copies of "
    "pageable memory do. gpu and busy describe a call after a cool-down."
)
_UNBLOCKED: dict[Unblocked | None, str] = {
    "launches_block": ", because every launch blocks (CUDA_LAUNCH_BLOCKING)",
    "stalls": ", because the call waits for the GPU",
    "queue_full": ", because the call has more launches than fit in the GPU's queue",
    "slow_host": ", because the host takes too long to launch the call's work",
}


def add_gpu_metrics(
    result: Result, events: EventTimings | None, traced: KernelTrace | ProfilerFailure | None
) -> None:
    """Takes a result that has `wall` already."""
    trace, wall = traced if isinstance(traced, KernelTrace) else None, result.metrics["wall"].median
    if isinstance(traced, ProfilerFailure):
        result.trace_failed = True
        result.unmeasured |= dict.fromkeys(("busy", "launches", "stalls"), trace_errors.reason(traced))
    if trace:
        launches = result.metrics["launches"] = count_metric([call.launches for call in trace.calls])
        if any(call.graphs for call in trace.calls):
            result.notes.append(Note(kind="graph_memory", message=_GRAPH_MEMORY, metric="memory"))
        if not launches.median:
            result.unmeasured |= dict.fromkeys(("gpu", "busy"), _SOME_WORK if launches.high else _NO_WORK)
            return
        result.metrics["busy"] = time_metric(trace.busy_samples, trace.stop)

    if events:
        cost, margin = _pair_cost(events, trace)
        samples = [max(seconds - (cost or 0), _EVENT_TICK_SECONDS) for seconds in events.samples]
        gpu, net = statistics.median_low(samples), statistics.median(events.samples) - (cost or 0)
        if not trace and net < _SHORTEST_UNCALIBRATED_SECONDS:
            result.unmeasured["gpu"] = _UNCALIBRATED
        elif net <= margin or (trace and _misses_most_work(gpu, trace)):
            result.unmeasured["gpu"] = _UNSEEN_WORK
        else:
            result.metrics["gpu"] = time_metric(samples, events.stop, margin)
            result.held, result.environment["event_pair_seconds"] = events.stayed_blocked, cost
            for kind, message in _caveats(gpu, events, trace):
                result.notes.append(Note(kind=kind, message=message, metric="gpu"))
    # No call keeps the GPU busy for longer than its caller waits, so the two were timed on unlike calls.
    if trace and result.metrics["busy"].median - wall > _tolerance(wall):
        result.notes.append(Note(kind="slower_rested", message=_SLOWER_AFTER_COOLDOWN, metric="busy"))


def _tolerance(seconds: float) -> float:
    return max(_AGREEMENT_SECONDS, seconds * _AGREEMENT_SHARE)


def _pair_cost(events: EventTimings, trace: KernelTrace | None) -> tuple[float | None, float]:
    """Returns what the two events add to each sample, and how uncertain that is."""
    if len(events.reference) < 2:
        return None, 0.0
    first, _, third = statistics.quantiles(events.reference)
    cost = statistics.median(events.reference) - (statistics.median(trace.reference) if trace else 0)
    return cost, max((third - first) / 2, _PAIR_COST_STEP_SECONDS)


def _misses_most_work(gpu: float, trace: KernelTrace) -> bool:
    # Behind a blocking kernel, streams may overlap more than in the trace, but only as far as their number.
    # A pageable upload also runs faster there, because the host has staged it in advance.
    least = statistics.median_low(trace.busy_samples) / (max(call.streams for call in trace.calls) + 1)
    return gpu + _AGREEMENT_SECONDS < least and not any(call.slow_uploads for call in trace.calls)


def _caveats(gpu: float, events: EventTimings, trace: KernelTrace | None) -> Iterator[tuple[str, str]]:
    """Yields the kind and the message of each note on `gpu`."""
    if not events.stayed_blocked:
        because = _UNBLOCKED.get(why_unblocked(trace, events) if trace else None, "")
        yield "unheld", f"gpu includes time spent waiting for launches{because}. Use busy for GPU time."
        return
    if events.discarded > _NOTABLE_DISCARDED_SHARE * (events.discarded + len(events.samples)):
        yield (
            "discarded",
            f"gpu leaves out {plural(events.discarded, 'call')} that the host was slow to launch.",
        )
    if not trace:
        return
    busy = statistics.median_low(trace.busy_samples)
    if abs(gpu - busy) <= _tolerance(busy):
        return
    if gpu < busy and any(call.streams > 1 for call in trace.calls):
        yield "missed_stream", "gpu may miss work on another stream. wall and busy count all of it."
    elif gpu < busy or statistics.median_low(call.launches for call in trace.calls) == 1:
        yield "disagreement", "The events and the kernel trace disagree, so take gpu and busy as rough."
