"""Describes one result, and explains why its timings differ. Each figure names its metric."""

from collections.abc import Collection, Sequence

from syncpoint.contract.metrics import METRICS, SCRIPT_MEANS, describe
from syncpoint.contract.result import Result
from syncpoint.report import roofline
from syncpoint.report.units import figure, joined, plural, seconds, share, uncertainty

# Kinds of note that are no cause for worry.
ROUTINE_NOTES = ("restored", "unheld", "unobserved", "graph_memory", "unmodelled")
# Beside `efficiency`, which sums them up, these are detail.
RATES_BEHIND_EFFICIENCY = ("flop_rate", "bandwidth")

# Timings are taken at different moments, so a smaller difference may be noise in the host's speed.
_CLEAR_RATIO = 1.3
_NOTABLE_SLOW_SHARE = 0.1
_SLOW_FIRST_CALL_RATIO = 10


def legend(names: Collection[str], results: Sequence[Result] = ()) -> str:
    """Describes the metrics as they apply to these results."""
    kinds = sorted({bool(result.script) for result in results}) or [False]
    return " · ".join(
        f"{name}: {'; for a script, '.join(dict.fromkeys(describe(name, kind) for kind in kinds))}"
        for name in METRICS
        if name in names
    )


def average(result: Result, name: str) -> str:
    """Says what the metric's `median` holds."""
    return "mean" if result.script and name in SCRIPT_MEANS else "median"


def device(result: Result) -> str:
    return "the CPU" if result.device_type == "cpu" else result.device


def headline(result: Result) -> str:
    if result.error:
        return result.error
    sentence, busy = _time_taken(result), result.metrics.get("busy")
    efficiency = result.metrics.get("efficiency")
    if first := result.metrics.get("first_token"):
        margin = uncertainty("first_token", first)
        sentence += f" The first token takes {seconds(first.median)} (first_token, {margin})."
    if busy:
        sentence += f" Its kernels run for {seconds(busy.median)} (busy, {uncertainty('busy', busy)})"
        peak = roofline.peak_name(result.diagnosis)
        sentence += f", at {share(efficiency.median)} of {peak}." if efficiency else "."
    summed_up = ("efficiency", *RATES_BEHIND_EFFICIENCY) if efficiency else ()
    rates = [
        f"{figure(name, metric.median, result.items)} ({name}, from {METRICS[name].per})"
        for name, metric in result.metrics.items()
        if METRICS[name].per and name not in summed_up
    ]
    return f"{sentence} It reaches {joined(rates)}." if rates else sentence


def _time_taken(result: Result) -> str:
    if result.script and not result.script.step:
        ran = "ran for" if result.script.ending == "finished" else "was interrupted after"
        return f"The script {ran} {seconds(result.script.seconds)} on {device(result)}."
    what, name = ("step", "loop") if result.script else ("call", "wall")
    metric = result.metrics[name]
    return (
        f"A {what} takes {seconds(metric.median)} ({name}, {uncertainty(name, metric)}) on {device(result)}."
    )


def explanations(result: Result) -> list[str]:
    if result.error or (result.script and "busy" not in result.metrics):
        return []
    wall, loop = result.metrics["wall"], result.metrics.get("loop")
    lines = _on_gpu(result) if "busy" in result.metrics else []
    if result.device_type == "cpu":
        lines.append("On a CPU a call has finished when it returns, so wall and host are the same.")
    if loop and loop.low > wall.high * _CLEAR_RATIO:
        lines.append(
            f"loop ({seconds(loop.median)}) is above wall ({seconds(wall.median)}). A loop includes what "
            "wall's median leaves out: rare slow calls, and a machine that slows down under load."
        )
    if (
        not result.script
        and result.first_call
        and result.first_call > max(wall.median * _SLOW_FIRST_CALL_RATIO, 1e-3)
    ):
        lines.append(f"The first call took {seconds(result.first_call)}. No timing includes it.")
    return lines


def _on_gpu(result: Result) -> list[str]:
    medians = {name: float(metric.median) for name, metric in result.metrics.items()}
    wall, host, busy = medians["wall"], medians["host"], medians["busy"]
    stalls, loop, gpu = result.metrics.get("stalls"), medians.get("loop"), medians.get("gpu")
    lines = []
    if wall > host * _CLEAR_RATIO and busy > host:
        lines.append(
            f"A timer without a synchronize would show {seconds(host)} (host) instead of {seconds(wall)} "
            f"(wall), because the {result.unit} returns while the GPU is still working."
        )
    if stalls and stalls.high and not result.diagnosis:
        when = f"{plural(stalls.median, 'time')} per call" if stalls.median else "in some calls"
        lines.append(f"Python waits for the GPU {when} (stalls), so host includes GPU time.")
    # Behind a blocking kernel, every launch is queued in advance, so the gaps are not the host's fault.
    on_gpu = max(gpu, busy) if result.held and gpu else busy
    if wall > on_gpu * _CLEAR_RATIO and host < busy and "throttled" in result.kinds:
        lines.append("wall is above busy partly because the GPU throttles when calls have no cool-down.")
    elif not result.diagnosis:
        lines.append(_bottleneck(wall, on_gpu))
    if result.held and gpu and medians["launches"] > 1 and gpu > busy * 1.1:
        lines.append(f"gpu is above busy because it includes {seconds(gpu - busy)} of gaps between kernels.")
    if loop and wall > loop * _CLEAR_RATIO:
        lines.append(
            f"loop ({seconds(loop)}) is below wall ({seconds(wall)}), because a loop launches the next call "
            "while the GPU runs this one, and does not synchronize after each."
        )
    return lines


def _bottleneck(wall: float, on_gpu: float) -> str:
    """Names the bottleneck from the timings alone, for a result with no diagnosis."""
    if wall <= on_gpu * _CLEAR_RATIO:
        return "The GPU's work fills most of wall, so the GPU is the bottleneck."
    return (
        f"The GPU's work fills {share(on_gpu / wall)} of wall. The other {seconds(wall - on_gpu)} "
        "goes to Python, launching and synchronizing, which faster kernels would not shorten."
    )


def slow_calls(result: Result) -> list[str]:
    """Warns of slow calls only if they take much of the time, since every host has a few."""
    wall = result.metrics.get("wall")
    # A script's headline is a mean, and its report names the work in its slow steps.
    if result.script or not (wall and wall.slow and wall.slowest and wall.slow.share >= _NOTABLE_SLOW_SHARE):
        return []
    return [
        f"The median hides slow calls: {wall.slow.count:,} of {wall.count:,} had over three times the median "
        f"wall, up to {seconds(wall.slowest)}. Together they took {share(wall.slow.share)} of the time."
    ]


def unmeasured(result: Result) -> list[str]:
    """Says why metrics are missing, with each reason once."""
    return [unmeasured_for(result, reason) for reason in dict.fromkeys(result.unmeasured.values())]


def unmeasured_for(result: Result, reason: str) -> str:
    names = [name for name, given in result.unmeasured.items() if given == reason]
    return f"Not measured: {', '.join(names)}. {reason}"
