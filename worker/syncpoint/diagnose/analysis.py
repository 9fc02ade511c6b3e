"""Analyses a profile once, for the diagnosis, the findings and the timeline."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from syncpoint.contract.diagnosis import CardPeaks, Diagnosis, Finding
from syncpoint.contract.findings import LARGE_SAVING
from syncpoint.contract.result import Metric, Note
from syncpoint.diagnose import breakdown, frames, matching
from syncpoint.diagnose.bottleneck import Bottleneck
from syncpoint.diagnose.frames import is_compiled
from syncpoint.diagnose.host_time import HostTime
from syncpoint.diagnose.memory import MemoryReplay
from syncpoint.diagnose.roofline.runs import OperatorRun, operator_runs
from syncpoint.diagnose.roofline.totals import Roofline
from syncpoint.diagnose.stalls import cost
from syncpoint.diagnose.stalls.detect import Stalls
from syncpoint.protocol.observations import Observations
from syncpoint.protocol.peaks import Peaks
from syncpoint.protocol.trace import (
    NANOSECOND,
    ApiCall,
    Line,
    Profile,
    ProfiledCall,
    covered_nanoseconds,
    total_nanoseconds,
)
from syncpoint.report.findings import title
from syncpoint.report.units import joined, plural, quantity

# Kernel times repeat much better than the host's, so a difference in them says more.
_GPU_WEIGHT = 10
_NOTABLE_UNMATCHED_SHARE = 0.02
# Of a launch's host time, the rest is the Python around it, which stays.
_SPARED_SHARE = 0.6

_LIMITS = {
    "lines": "A call runs too many lines of Python to trace them all. Its later part has no library frames "
    "or modules, and a wait inside the driver would be missed there.",
    "blocking": "The GPU could not be kept busy through the whole call, as when it has thousands of "
    "stalls. A wait inside the driver could be missed.",
    "operators": "The operators' arguments could not be read in this version of torch, so there are no "
    "FLOPs, floors or memory by line.",
}
_UNLOCATED = "The timing showed signs of a stall that no profiled call had, so its line is not known."
_UNMATCHED = (
    "Calls differ from one to the next, so part of the GPU's work could not be traced to an operator or a "
    "module. The figures by line are complete."
)
_PRODUCTS = {"matmul": "matmul", "convolution": "convolution", "attention": "attention kernel"}
_COMPILED = "Compiled code and CUDA graphs are each one operation, with no lines or modules inside them."


class Analysis:
    def __init__(
        self,
        profile: Profile,
        observed: Observations,
        stalls: Stalls,
        metrics: Mapping[str, Metric],
        peaks: Peaks | None,
    ) -> None:
        self.profile, self.stalls, self.peaks, self._wall = profile, stalls, peaks, metrics["wall"].median
        self.times = _call_times(metrics, observed)
        detailed = profile.detailed[0]
        # The call that the tables and the timeline show, and its API calls' matches in the detailed pass.
        self.typical = typical = _most_typical(profile.isolated, metrics.get("busy"))
        matches = matching.CallMatcher(profile.detailed).matches(typical)
        self.matches = {call: matching.best(found) for call, found in matches.items()}
        isolated, looped = (
            {one: stalls.of[one] for one in calls} for calls in (profile.isolated, profile.looped)
        )
        self.sites = cost.sites(isolated, typical, looped, self.times)
        self.roofline = None
        if peaks and "operators" not in profile.limits:
            uses_tf32 = bool((observed.environment or {}).get("tf32_cudnn"))
            self.roofline = Roofline(operator_runs(detailed, typical, peaks, uses_tf32))
        self.memory = MemoryReplay(detailed, detailed.held) if detailed.held else None
        lines, self.helpers = breakdown.by_line(
            typical, stalls.of[typical], profile.source_lines, self.roofline
        )
        self.lines = {Line.of(line.file, line.line): line for line in lines}
        self.module_times = list(breakdown.module_times(typical, self.matches))
        self.host = HostTime(
            typical, stalls.of[typical], detailed, self.sites, self.times, observed.input_wait
        )
        self.bottleneck = Bottleneck(typical, self.sites, self.times, self.lines, self.host)
        self.searches = _autotuning(profile.detailed, self.sites)
        # A search differs from call to call, which explains a count of stalls that varies.
        self._has_unlocated_stall = stalls.has_unlocated and not self.searches

    @property
    def runs(self) -> Sequence[OperatorRun]:
        return self.roofline.runs if self.roofline else ()

    @property
    def idle(self) -> float:
        """The GPU's idle time for each call of a loop, other than while the host prepares data."""
        return self.host.gpu_idle - self.host.idle.input - self.host.idle.cpu_tensors

    def saving_of(self, gpu_seconds: float, launches: int = 0) -> float:
        """Returns what a loop gains from that much less GPU time, and that many fewer launches.

        It cannot outrun the host.
        """
        spared = self.host.launching * min(1, launches / max(1, self.bottleneck.launches)) * _SPARED_SHARE
        return max(0.0, min(gpu_seconds, self.times.period - self.host.occupied + spared))

    def diagnosis(self, findings: Sequence[Finding]) -> Diagnosis:
        stalls, roofline, peaks = self.stalls.of[self.typical], self.roofline, self.peaks
        limit = self.bottleneck.summary(
            self._wall, self._has_unlocated_stall, self.stalls.calls_watched, len(self.profile.isolated)
        )
        return Diagnosis(
            summary=f"{self._largest_saving(findings)} {limit}".lstrip(),
            limited_by=self.bottleneck.limit,
            host_waits=bool(self.sites) or self._has_unlocated_stall,
            total=breakdown.total(self.typical, stalls, roofline),
            lines=list(self.lines.values()),
            helpers=self.helpers,
            modules=breakdown.by_module(self.module_times, stalls, roofline),
            kernels=breakdown.by_kernel(self.typical, self.matches, roofline),
            operators=roofline.rows() if roofline else [],
            peaks=CardPeaks.model_validate(peaks, from_attributes=True) if peaks else None,
            idle=self.host.idle,
            memory=self.memory.at_peak() if self.memory else None,
        )

    def _largest_saving(self, findings: Sequence[Finding]) -> str:
        best = max(findings, key=lambda finding: finding.saving or 0, default=None)
        if not (best and best.saving and best.saving >= LARGE_SAVING * self.times.period):
            return ""
        where = f" on {best.where}" if best.where else ""
        return f"{title(best)}{where}: a fix could save about {self.times.per_call(best.saving)}."

    def blind_spots(self) -> list[Note]:
        messages = [_LIMITS[limit] for limit in self.profile.limits]
        if self._has_unlocated_stall:
            messages.append(_UNLOCATED)
        unmatched = total_nanoseconds(op for op in self.typical.work if op.call not in self.matches)
        if unmatched > total_nanoseconds(self.typical.work) * _NOTABLE_UNMATCHED_SHARE:
            messages.append(_UNMATCHED)
        calls = self.profile.detailed[0].api_calls
        if any("GraphLaunch" in call.name or is_compiled(call.operators) for call in calls):
            messages.append(_COMPILED + self._compiled_products())
        return [Note(kind="unobserved", message=message) for message in messages]

    def _compiled_products(self) -> str:
        """The compiler drops work whose result is unused, so a benchmark may do far less than it seems to."""
        products = [run.work for run in self.runs if run.work and run.work.dtype and is_compiled(run.chain)]
        if not products:
            return ""
        counts = Counter(work.family for work in products)
        ran = joined([plural(count, _PRODUCTS[family]) for family, count in counts.items()])
        flops = quantity(sum(work.flops for work in products), "FLOP")
        return (
            f" The compiled code ran {ran} ({flops}). The compiler drops any work whose result is not used."
        )


def _call_times(metrics: Mapping[str, Metric], observed: Observations) -> cost.CallTimes:
    is_blocked = observed.events and observed.events.stayed_blocked
    medians = {name: metric.median for name, metric in metrics.items()}
    # Behind a blocking kernel, `gpu` also has the gaps between operations, which no host could close.
    on_gpu = max(medians.get("busy", 0), medians.get("gpu", 0) if is_blocked else 0)
    # A loop is slower than single calls only through throttling or chance, which no finding explains.
    period = min(medians.get("loop", math.inf), medians["wall"])
    if observed.input_wait:
        # Workers deliver in bursts, so the median call does not wait for them. The mean does.
        period = medians.get("loop", observed.input_wait.loop)
    return cost.CallTimes(period, period != medians["wall"], on_gpu, medians["host"], bool(observed.script))


def _most_typical(calls: Sequence[ProfiledCall], busy: Metric | None) -> ProfiledCall:
    target = busy.median / NANOSECOND if busy else 1
    host = statistics.median_low(one.end - one.start for one in calls)

    def distance(one: ProfiledCall) -> float:
        on_gpu, on_host = covered_nanoseconds(one.work) / target, (one.end - one.start) / host
        return _GPU_WEIGHT * abs(on_gpu - 1) + abs(on_host - 1)

    return min(calls, key=distance)


def _autotuning(
    detailed: Sequence[ProfiledCall], sites: Sequence[cost.StallSite]
) -> dict[Line | None, dict[ProfiledCall, ApiCall]]:
    """Finds, by line, where a convolution or Triton's autotuner synchronizes to compare its candidates."""
    stalled = {site.example.statement for site in sites}
    searches: dict[Line | None, dict[ProfiledCall, ApiCall]] = defaultdict(dict)
    for profiled in detailed:
        for call in profiled.api_calls:
            if (
                "Synchronize" in call.name
                and call.statement in stalled
                and frames.is_autotuning(call.operators, call.frame)
            ):
                searches[call.statement].setdefault(profiled, call)
    return searches
