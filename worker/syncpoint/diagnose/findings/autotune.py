"""Reports cuDNN or Triton searching for the fastest kernel again and again."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import frames
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.findings import Context, located
from syncpoint.protocol.trace import total_nanoseconds
from syncpoint.report.units import line_or_call, seconds

# What searches and why, the fix, and its risk.
_CUDNN = (
    "makes cuDNN search for the fastest convolution in {calls}, as it does for each new shape when "
    "cudnn.benchmark is on",
    "Set torch.backends.cudnn.benchmark = False, or pad the inputs to a few fixed shapes.",
    "The algorithm that cuDNN guesses can be slower than the one it would have found.",
)
_TRITON = (
    "makes Triton time all of a kernel's configs in {calls}, as it does for each new value of "
    "@triton.autotune's key",
    "Take the argument that changes out of key=, or round it, as with triton.next_power_of_2. Define the "
    "kernel once, outside the call.",
    "One config then serves sizes that another might suit better.",
)


def detect(context: Context) -> list[Finding]:
    if not (analysis := context.analysis):
        return []
    found = []
    for line, searches in analysis.searches.items():
        example = next(iter(searches.values()))
        calls = "some calls" if len(searches) < len(analysis.profile.detailed) else "every call"
        what, fix, risk = _TRITON if frames.is_in_tritons_autotuner(example.frame) else _CUDNN
        message = f"{line_or_call(line)} {what.format(calls=calls)}."
        if line and line in analysis.lines:
            message += f" The line takes the host {seconds(analysis.lines[line].host)}, and stalls it."
        found.append(
            Finding(
                kind="autotune",
                message=message,
                **located(line),
                stack=frames.shown_stack(example.frame),
                frame=frames.shown_library_frame(example.frame),
                operator=frames.operator_label(example.operators, example.in_backward),
                saving=analysis.idle + _trial_seconds(analysis) if calls == "every call" else None,
                fix=fix,
                risk=risk,
            )
        )
    return found


def _trial_seconds(analysis: Analysis) -> float:
    """Returns a call's GPU time in Triton's trials. cuDNN's cannot be told from the convolution itself."""
    work = analysis.profile.detailed[0].work
    trials = (
        op
        for op in work
        if op.call.frame and any(one.function.endswith("._bench") for one in op.call.frame.stack)
    )
    return analysis.times.on_gpu * total_nanoseconds(trials) / max(1, total_nanoseconds(work))
