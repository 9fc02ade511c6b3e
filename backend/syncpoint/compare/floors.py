"""How much the same code differs from one process to the next, as a standard deviation.

A few processes can agree by luck, so no interval is narrower than these allow. They were measured on an
H200 and its host; where processes differ by more, the intervals follow them.
"""

import math

from syncpoint.contract.result import HOST_CLOCK_SECONDS, Result

# Of a pair's ratio, beyond what its turns show.
_TURNS = {"cuda": 0.015, "cpu": 0.02}
_BUSY, _HELD_EVENTS, _GPU_BOUND_WALL = 0.002, 0.02, 0.02
_HOST = {"cuda": 0.22, "cpu": 0.15}
# A step of the trace's clock, and of what a pair of events costs.
_TRACE_SECONDS, _EVENT_SECONDS = 32e-9, 0.1e-6


def in_turns(result: Result) -> float:
    return math.hypot(_TURNS[result.device_type], _clocks_share("wall", result))


def apart(metric: str, result: Result) -> float:
    seconds, busy = result.metrics[metric].median, result.metrics.get("busy")
    if metric == "busy":
        return math.hypot(_BUSY, _TRACE_SECONDS / seconds)
    if metric == "gpu" and result.held:
        return math.hypot(_HELD_EVENTS, _EVENT_SECONDS / seconds)
    hosts_share = max(0.0, 1 - busy.median / seconds) if busy and metric != "host" else 1.0
    return math.hypot(_GPU_BOUND_WALL, _HOST[result.device_type] * hosts_share, _clocks_share(metric, result))


def _clocks_share(metric: str, result: Result) -> float:
    """It counts only on a CPU, where a whole call can take nanoseconds."""
    if result.device_type != "cpu" or metric == "loop":
        return 0.0
    return math.log1p(HOST_CLOCK_SECONDS / result.metrics[metric].median)
