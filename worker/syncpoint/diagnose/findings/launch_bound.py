"""Reports a call whose kernels are so short that the GPU waits for the host to launch them."""

from collections.abc import Sequence

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose.findings import Context, located
from syncpoint.diagnose.frames import is_compiled
from syncpoint.protocol.trace import ApiCall

# Fewer launches than this are not worth a CUDA graph.
_FEWEST_LAUNCHES = 10
_LARGE_SHARE = 0.25
_ACCUMULATION = (
    " It would overwrite the gradients that this step accumulates: first give each parameter a zero .grad, "
    "and use zero_grad(set_to_none=False)."
)


def detect(context: Context) -> list[Finding]:
    if not (analysis := context.analysis):
        return []
    launches, times = analysis.bottleneck.launches, analysis.times
    limit, host = analysis.bottleneck.limit, analysis.host
    if limit not in ("launching", "host") or launches < _FEWEST_LAUNCHES:
        return []
    saving = times.period - max(times.on_gpu, host.input + sum(host.cpu_tensors.values()))
    if limit == "host":
        # Its other work is spread over many lines, as in most training scripts, and would remain.
        saving = min(saving, host.launching)
        if saving < _LARGE_SHARE * times.period or context.found("input_bound", "cpu_work", "host_work"):
            return []
    # Either of these is why launching is slow, and has its own fix.
    if context.found("anomaly_detection", "cuda_graph_skipped", "autotune"):
        return []
    if (optimizer := context.found("unfused_optimizer")) and (optimizer.count or 0) > launches / 2:
        return []
    line, worst = max(analysis.lines.items(), key=lambda item: (item[1].launches, item[1].host))
    how_many = "all" if worst.launches >= launches else f"{worst.launches:,} of them"
    caveat = " Any stall, even a harmless one, prevents a graph across it." if analysis.sites else ""
    steps = context.observed.script and context.observed.script.steps
    return [
        Finding(
            kind="launch_bound",
            message=f"The GPU waits for the host, which makes {launches:,} launches a {context.unit}, "
            f"{how_many} on {line}. A CUDA graph or fusion could save at most {times.per_call(saving)}. "
            "Faster kernels would save little.",
            **located(line),
            count=launches,
            saving=saving,
            fix=_fix(analysis.profile.detailed[0].api_calls) + caveat,
            risk="A graph needs fixed shapes and reuses its output's memory, and compiling takes time."
            + (_ACCUMULATION if steps and steps.backward_passes > 1 else ""),
        )
    ]


def _fix(calls: Sequence[ApiCall]) -> str:
    """Leaves out what the code does already."""
    if any("GraphLaunch" in call.name for call in calls):
        return (
            "Part of the call replays a CUDA graph. Bring the other launches into it, or use a bigger batch."
        )
    if sum(is_compiled(call.operators) for call in calls) > len(calls) / 2:
        return (
            'Pass mode="reduce-overhead" to torch.compile, which replays a CUDA graph. Or use a bigger batch.'
        )
    lists = (
        ""
        if any("_foreach_" in name for call in calls for name in call.operators)
        else " torch._foreach_ functions,"
    )
    return (
        f"Launch fewer, larger operations: a bigger batch,{lists} or "
        'torch.compile(mode="reduce-overhead"), which fuses them and replays a CUDA graph.'
    )
