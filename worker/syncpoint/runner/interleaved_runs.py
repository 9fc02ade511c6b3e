"""Times warmed-up sides in short, alternating runs, wherever each of them is."""

import time
from collections.abc import Callable, Iterator, Sequence

from syncpoint.compare import ratios
from syncpoint.compare.measurements import Timings
from syncpoint.protocol.messages import Timed, WarmedUp
from syncpoint.protocol.requests import TimeCalls

# Interleaved runs last this share of the time that the processes took to start, within these limits.
_START_SHARE, _SHORTEST_SECONDS, _LONGEST_SECONDS = 0.5, 0.6, 3.0
# They go on for up to this many times as long, while their error is larger than a fresh pair's would be.
_EXTENSION_RATIO, _TIGHT_ERROR = 4, 0.015
_FEWEST_RUNS = 6
# A run's first call finds the caches cold, which hardly affects a call this long.
_LONG_CALL_SECONDS = 0.008

# Each side's. Of two, the baseline's come first.
Runs = tuple[list[Timings], ...]


def take(
    order: Sequence[int],
    warmed: Sequence[WarmedUp],
    start_seconds: float,
    time_calls: Callable[[int, TimeCalls], Timed],
) -> Runs:
    """`order` has the sides' indices in `Runs`, and `time_calls` takes one of them."""
    runs = tuple(list[Timings]() for _ in order)
    for command in commands(warmed, start_seconds, lambda: is_within(runs, _TIGHT_ERROR)):
        for side in order:
            timed = time_calls(side, command)
            runs[side].append({"wall": timed.wall, "host": timed.host})
        # In the order ABBA, or ABCCBA, a steady drift favours none.
        order = order[::-1]
    return runs


def is_within(runs: Runs, error: float) -> bool:
    """Says whether the runs give each ratio of `wall` precisely enough."""
    first, *others = ([run["wall"] for run in side] for side in runs)
    return all(ratios.paired(first, other).is_within(error) for other in others)


def command_for(warmed: Sequence[WarmedUp]) -> TimeCalls:
    return TimeCalls(
        cores=[core for one in reversed(warmed) for core in one.cores],
        pinned=all(one.can_pin for one in warmed),
        is_one_call=min(one.call_seconds for one in warmed) > _LONG_CALL_SECONDS,
    )


def commands(
    warmed: Sequence[WarmedUp], start_seconds: float, is_tight: Callable[[], bool]
) -> Iterator[TimeCalls]:
    """Yields one command for all sides, an even number of times."""
    command = command_for(warmed)
    usual_seconds = min(max(_SHORTEST_SECONDS, start_seconds * _START_SHARE), _LONGEST_SECONDS)
    started = time.monotonic()
    yield from [command] * _FEWEST_RUNS
    while time.monotonic() - started < usual_seconds * (1 if is_tight() else _EXTENSION_RATIO):
        yield from (command, command)
