"""What sets the pace of a call in a steady loop, and whether the host ever waits."""

from collections.abc import Mapping, Sequence

from syncpoint.contract.diagnosis import Finding, Limit, Line, LineCost
from syncpoint.diagnose.observation import NANOSECOND, Run, duration, located
from syncpoint.diagnose.stalls import Pace, Site
from syncpoint.report.causes import LIMITS
from syncpoint.report.units import how_often, plural, seconds, share

# Shares of a call in a loop. The power cap alone can slow a loop by a fifth.
_STALL_SHARE = 0.2
_IDLE_SHARE = 0.25
_HOST_SHARE = 0.5
# A launch takes the host 5 to 50 µs with the Python around it. Far more is work of another kind.
_LONGEST_LAUNCH_SECONDS = 200e-6
# Fewer launches than this are not worth a graph.
_FEWEST_BOUND_LAUNCHES = 10
_SAME_RATIO = 1.15


class Verdict:
    def __init__(self, run: Run, sites: Sequence[Site], pace: Pace, lines: Mapping[Line, LineCost]) -> None:
        self._pace, self._sites, self._lines = pace, sites, lines
        self._launches = sum(bool(call.work) for call in run.calls)
        self._stalled = sum(site.idle for site in sites)
        self._unfed = max(0.0, pace.period - pace.on_gpu - self._stalled)
        self._working = max(0.0, pace.host - sum(site.wait for site in sites))
        transfers = [work for work in run.work if work.name.startswith(("Memcpy HtoD", "Memcpy DtoH"))]
        self._copying = duration(transfers) * NANOSECOND
        self.limit = self._limit(run.gpu * NANOSECOND)

    def _limit(self, gpu_seconds: float) -> Limit:
        period = self._pace.period
        if not self._launches:
            return "host"
        host_is_busy = self._working >= _HOST_SHARE * period
        if self._stalled >= _STALL_SHARE * period and (self._stalled >= self._unfed or not host_is_busy):
            return "stalls"
        if self._unfed >= (_IDLE_SHARE if host_is_busy else _HOST_SHARE) * period:
            return "host" if period > self._launches * _LONGEST_LAUNCH_SECONDS else "launching"
        return "copies" if self._copying > gpu_seconds / 2 else "gpu"

    @property
    def host_bound(self) -> bool:
        return self.limit in ("launching", "host")

    def summary(self, wall: float, missed_stall: bool, calls_watched: int) -> str:
        if missed_stall and not self._sites:
            return f"{self._limit_in_words()} The host seems to wait for the GPU in some calls."
        return f"{self._limit_in_words()} {self._waiting_in_words(wall, calls_watched)}"

    def _limit_in_words(self) -> str:
        pace = self._pace
        if not self._launches:
            return "The call is all the host's own work: it launches nothing on the GPU."
        used = f"the GPU works for {share(min(1.0, pace.on_gpu / pace.period))} of that"
        launches = plural(self._launches, "launch", "launches")
        busiest = max(self._lines, key=lambda line: self._lines[line].host - self._lines[line].wait)
        evidence = {
            "gpu": f", and {used}",
            "copies": f", of which {seconds(min(self._copying, pace.period))} is copying between host "
            "and GPU",
            "stalls": f", of which stalls leave the GPU idle for {seconds(self._stalled)}",
            "launching": f" for {launches}, and {used}",
            "host": f", and {used}. The host works longest on {busiest}",
        }
        how = "run back to back, " if pace.is_of_loop else ""
        takes = f"{how}a call takes {seconds(pace.period)}{evidence[self.limit]}"
        return f"It is limited by {LIMITS[self.limit]}: {takes}."

    def _waiting_in_words(self, wall: float, calls_watched: int) -> str:
        is_same = wall < self._pace.host * _SAME_RATIO
        if self._sites:
            waited = sum(site.wait for site in self._sites)
            times = sum(site.count for site in self._sites)
            said = f"The host waits for the GPU {how_often(times)}"
            said += f", {seconds(waited)} in all" if times >= 1 and waited < self._pace.host else ""
            if is_same and waited > self._pace.host / 2:
                return f"{said}, which is why a synchronize after the call changes little."
            return f"{said}."
        said = f"In the {calls_watched:,} calls watched, the host never waits for the GPU"
        if is_same and self._launches:
            return (
                f"{said}. A synchronize after the call changes little only because the GPU keeps up "
                "with the launches."
            )
        return f"{said}: the call is asynchronous." if self._launches else f"{said}."

    def launch_bound(self) -> list[Finding]:
        if self.limit != "launching" or self._launches < _FEWEST_BOUND_LAUNCHES:
            return []
        line, worst = max(self._lines.items(), key=lambda item: (item[1].launches, item[1].host))
        pace = self._pace
        saving = pace.period - pace.on_gpu
        where = "all" if worst.launches >= self._launches else f"{worst.launches:,} of them"
        blocked = " Any stall, even a harmless one, prevents a graph across it." if self._sites else ""
        return [
            Finding(
                kind="launch_bound",
                message=f"The GPU waits for the host, which makes {self._launches:,} launches a call, "
                f"{where} on {line}. A CUDA graph or fusion could save at most "
                f"{seconds(saving)} a call "
                f"({share(saving / pace.period)}), and faster kernels little.",
                **located(line),
                count=self._launches,
                saving=saving,
                fix="Launch fewer, larger operations: a bigger batch, torch._foreach_ functions, or "
                f'torch.compile(mode="reduce-overhead"), which fuses them and replays a CUDA graph.{blocked}',
                risk="A graph needs fixed shapes and reuses its output's memory, and compiling takes time.",
            )
        ]
