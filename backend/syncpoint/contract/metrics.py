"""Lists every metric that a result can have. Reports, the gate, histories and alerts all read this list."""

from dataclasses import dataclass
from typing import Literal

Direction = Literal["lower", "higher"]
OFF = "off"


@dataclass(frozen=True)
class MetricSpec:
    # "seconds", "count", "bytes", "FLOP", "share" (1 is 100%), or a rate such as "bytes/s".
    unit: str
    description: str
    # Which way is better.
    direction: Direction = "lower"
    # The gate's default, such as "5%". With OFF, users can turn it on. With None, they cannot.
    threshold: str | None = None
    # Whether a step in its history raises an alert.
    watched: bool = False
    # A smaller difference, in its unit, is rounding and raises no alert. Nor does it fail an exact metric.
    smallest_change: float = 0
    needs_gpu: bool = False
    # For work divided by a timing, that timing's name. The metric is then as noisy as the timing.
    per: str | None = None
    # What it comes from: a call's "flops", "bytes", "items", "sequences" or "floor". Only some have it.
    work: str | None = None
    # Its description where it differs for a script, beyond a step being the call.
    of_script: str | None = None

    def __post_init__(self) -> None:
        if self.unit.endswith("/s") and not self.per:
            raise ValueError("A rate needs `per`, or the gate would take its noise for a change.")

    @property
    def is_time(self) -> bool:
        return self.unit == "seconds"

    @property
    def is_exact(self) -> bool:
        """Says whether it is counted rather than timed, and so has a range in place of a 95% interval."""
        return not (self.is_time or self.per)


METRICS = {
    "wall": MetricSpec(
        "seconds",
        "one call, synchronized",
        threshold="5%",
        watched=True,
        of_script="the median step, synchronized, or the whole run of a script with no steps",
    ),
    "loop": MetricSpec(
        "seconds",
        "per call in a back-to-back loop",
        of_script="the mean step of a steady run, periodic work included",
    ),
    "input_wait": MetricSpec("seconds", "the mean part of a script's loop that is spent getting data"),
    "first_token": MetricSpec("seconds", "until generate has its first token, the prompt included"),
    "next_token": MetricSpec("seconds", "the mean time from one generated token to the next"),
    "host": MetricSpec("seconds", "until Python returns"),
    "gpu": MetricSpec(
        "seconds",
        "GPU time from the first kernel's start to the last one's end, gaps included",
        needs_gpu=True,
    ),
    "busy": MetricSpec(
        "seconds",
        "time that kernels were running on the GPU",
        threshold="1%",
        watched=True,
        # A trace's timestamps are 32 ns apart.
        smallest_change=0.1e-6,
        needs_gpu=True,
    ),
    "launches": MetricSpec("count", "kernels and copies per call", watched=True, needs_gpu=True),
    # The gate judges stalls one by one, so they have a switch instead of a threshold.
    "stalls": MetricSpec(
        "count", "times per call that Python waits for the GPU", watched=True, needs_gpu=True
    ),
    "memory": MetricSpec(
        "bytes",
        "peak GPU memory allocated, set-up included",
        threshold="5%",
        watched=True,
        # The allocator rounds, and one small tensor is a large share of a tiny benchmark's memory.
        smallest_change=2**20,
        needs_gpu=True,
    ),
    # The rates are not watched, since an alert on one would repeat that on its timing.
    "flops": MetricSpec("FLOP", "floating-point operations per call", work="flops"),
    "flop_rate": MetricSpec("FLOP/s", "FLOPs per second of busy", "higher", per="busy", work="flops"),
    "bandwidth": MetricSpec("bytes/s", "bytes moved per second of busy", "higher", per="busy", work="bytes"),
    "efficiency": MetricSpec(
        "share",
        "the least time that the card needs, over busy",
        "higher",
        needs_gpu=True,
        per="busy",
        work="floor",
    ),
    "throughput": MetricSpec("items/s", "items per second of loop", "higher", per="loop", work="items"),
    "decode_rate": MetricSpec(
        "tokens/s",
        "tokens per second after the first, over the whole batch",
        "higher",
        per="next_token",
        work="sequences",
    ),
}

# The first of these that a benchmark has stands for it. `busy` repeats far better than `wall`.
HEADLINES = ("busy", "wall")
# A script's own speed is its mean step. Kernels and a median leave out slow data, checkpoints and the like.
SCRIPT_HEADLINE = "loop"
# For a script, these have a mean where others have a median.
SCRIPT_MEANS = ("loop", "input_wait")

# The metrics of the first release. Its client fails on any other.
FIRST_METRICS = ("wall", "loop", "host", "gpu", "busy", "launches", "stalls", "memory")

# An imported figure with one of these names must have this unit. Later metrics stay out,
# because users' files already have names such as "throughput" in units of their own.
IMPORT_UNITS = {name: METRICS[name].unit for name in FIRST_METRICS}


def gated() -> dict[str, MetricSpec]:
    """Returns the metrics that can have a threshold, the headlines first."""
    return {name: METRICS[name] for name in (*HEADLINES, *METRICS) if METRICS[name].threshold}


def describe(name: str, is_script: bool) -> str:
    return (is_script and METRICS[name].of_script) or METRICS[name].description


def timing_of(name: str) -> str:
    """Returns the timing that a rate is computed from, or else the metric's own name."""
    return METRICS[name].per or name


def depends_on_host(name: str) -> bool:
    """Says whether the metric is timed on the host, whose speed varies far more than a GPU's."""
    timing = METRICS[timing_of(name)]
    return timing.is_time and not timing.needs_gpu
