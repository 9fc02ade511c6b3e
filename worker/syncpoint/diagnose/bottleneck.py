"""Decides what limits a call in a back-to-back loop, and puts that into a summary."""

from collections.abc import Mapping, Sequence

from syncpoint.contract.diagnosis import Limit, LineCost
from syncpoint.diagnose.host_time import HostTime
from syncpoint.diagnose.stalls.cost import CallTimes, StallSite
from syncpoint.protocol.trace import NANOSECOND, Line, ProfiledCall, total_nanoseconds
from syncpoint.report.causes import LIMITS
from syncpoint.report.units import how_often, plural, seconds, share

# Shares of a call in a loop. The power cap alone can slow a loop by a fifth.
_STALL_SHARE = 0.2
_IDLE_SHARE = 0.25
_HOST_SHARE = 0.5
# `wall` within this factor of `host` means that a synchronize after the call changes little.
_SAME_RATIO = 1.15


class Bottleneck:
    def __init__(
        self,
        typical: ProfiledCall,
        sites: Sequence[StallSite],
        times: CallTimes,
        lines: Mapping[Line, LineCost],
        host: HostTime,
    ) -> None:
        self._times, self._sites, self._lines, self._host = times, sites, lines, host
        self.launches = sum(bool(call.work) for call in typical.api_calls)
        self._stalled = sum(site.idle for site in sites)
        self._starved = max(0.0, times.period - times.on_gpu - self._stalled)
        transfers = [work for work in typical.work if work.name.startswith(("Memcpy HtoD", "Memcpy DtoH"))]
        self._copying = total_nanoseconds(transfers) * NANOSECOND
        self.limit = self._limit(total_nanoseconds(typical.work) * NANOSECOND)

    def _limit(self, gpu_seconds: float) -> Limit:
        period = self._times.period
        if not self.launches:
            return "host"
        host_is_busy = self._host.occupied >= _HOST_SHARE * period
        if self._stalled >= _STALL_SHARE * period and (self._stalled >= self._starved or not host_is_busy):
            return "stalls"
        if self._starved >= (_IDLE_SHARE if host_is_busy else _HOST_SHARE) * period:
            idle = self._host.idle
            return "host" if idle.input + idle.cpu_tensors + idle.python > idle.launching else "launching"
        return "copies" if self._copying > gpu_seconds / 2 else "gpu"

    def summary(self, wall: float, has_unlocated_stall: bool, calls_watched: int, calls_profiled: int) -> str:
        if has_unlocated_stall and not self._sites:
            return f"{self._limit_in_words()} The host seems to wait for the GPU in some calls."
        return f"{self._limit_in_words()} {self._waiting_in_words(wall, calls_watched, calls_profiled)}"

    def _limit_in_words(self) -> str:
        times = self._times
        if not self.launches:
            return "The call is all the host's own work: it launches nothing on the GPU."
        used = f"the GPU works for {share(min(1.0, times.on_gpu / times.period))} of that"
        launches = plural(self.launches, "launch", "launches")
        busiest = max(self._lines, key=lambda line: self._lines[line].host - self._lines[line].wait)
        doing = f"The host works longest on {busiest}"
        if self._host.idle.input > self._starved / 2:
            doing = f"The host spends {seconds(self._host.input)} getting data"
        evidence = {
            "gpu": f", and {used}",
            "copies": f", of which {seconds(min(self._copying, times.period))} is copying between host "
            "and GPU",
            "stalls": f", of which stalls leave the GPU idle for {seconds(self._stalled)}",
            "launching": f" for {launches}, and {used}",
            "host": f", and {used}. {doing}",
        }
        takes = f"one synchronized call takes {seconds(times.period)} (wall)"
        if times.is_of_step:
            takes = f"a step without periodic work takes {seconds(times.period)}"
        elif times.is_of_loop:
            takes = f"in a back-to-back loop, a call takes {seconds(times.period)} (loop)"
        return f"It is limited by {LIMITS[self.limit]}: {takes}{evidence[self.limit]}."

    def _waiting_in_words(self, wall: float, calls_watched: int, calls_profiled: int) -> str:
        is_same, unit = wall < self._times.host * _SAME_RATIO, self._times.unit
        if self._sites:
            waited = sum(site.wait for site in self._sites)
            count = sum(site.count for site in self._sites)
            said = f"The host waits for the GPU {how_often(count, unit, calls_profiled)}"
            said += f", {seconds(waited)} in all" if count >= 1 and waited < self._times.host else ""
            if is_same and waited > self._times.host / 2:
                return f"{said}, which is why a synchronize after the {unit} changes little."
            return f"{said}."
        said = f"In the {calls_watched:,} {unit}s watched, the host never waits for the GPU"
        if is_same and self.launches:
            return (
                f"{said}. A synchronize after the {unit} changes little only because the GPU keeps up "
                "with the launches."
            )
        return f"{said}: the {unit} is asynchronous." if self.launches else f"{said}."
