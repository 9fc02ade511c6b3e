"""Reports inputs that are all zero, on which a GPU draws less power and so runs faster."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.findings import Context, located
from syncpoint.diagnose.roofline.runs import OperatorRun, seconds_of
from syncpoint.protocol.memory import Holdings, KeptTensors
from syncpoint.report.units import joined, share

# A shorter call, or a smaller tensor, does not bring the GPU near its power limit.
_SHORTEST_BUSY_SECONDS = 20e-6
_SMALLEST_BYTES = 2**18
_MOST_NAMED = 3


def detect(context: Context) -> list[Finding]:
    first, kept = context.observed.kept_at_first, context.observed.kept_at_last
    if not ((analysis := context.analysis) and analysis.peaks and analysis.runs and first and kept):
        return []
    if not (held := analysis.profile.detailed[0].held) or analysis.times.on_gpu < _SHORTEST_BUSY_SECONDS:
        return []
    seen = [*first.tensors, *kept.tensors]
    all_zero = {block.address for block in held.blocks if block.origin == "setup"} & {
        one.address for one in kept.tensors
    }
    all_zero -= {one.address for one in seen if one.values != "zero"}
    products = [run for run in analysis.runs if run.precision and _factors(run) & all_zero]
    if seconds_of(products) > seconds_of(analysis.runs) / 2:
        zeros = {address for run in products for address in _factors(run) & all_zero}
    elif not (zeros := _inputs(analysis, held, kept)) or not zeros <= all_zero:
        return []
    names = sorted(f"`{about.variable_at(address, kept)}`" for address in zeros)[:_MOST_NAMED]
    message = (
        f"{joined(names)} {'is' if len(names) == 1 else 'are'} all zero, so the time may be optimistic. "
        "Zeros draw less power, and the GPU keeps a higher frequency than with real data."
    )
    worst = about.costliest(products or analysis.runs)
    on_zeros, on_random = (
        rates.get(worst.precision or "", 0) for rates in (analysis.peaks.flops_on_zeros, analysis.peaks.flops)
    )
    if on_zeros > on_random * 1.02:
        faster = share(on_zeros / on_random - 1)
        message += f" This card multiplies {worst.precision} zeros {faster} faster than random values."
    return [
        Finding(
            kind="zero_inputs",
            message=message,
            **located(worst.line),
            fix="Use real data, or torch.randn in place of torch.zeros or torch.empty.",
            risk="The figure may get worse. It is then the honest one.",
        )
    ]


def _factors(run: OperatorRun) -> set[int]:
    """Leaves out a bias or a mask, which are often zero."""
    operands = run.tensors[1:3] if "add" in run.name else run.tensors[:2]
    return {tensor.address for tensor in operands}


def _inputs(analysis: Analysis, held: Holdings, kept: KeptTensors) -> set[int]:
    """Returns the set-up's large tensors that the call reads, other than a module's own."""
    given = {one.address for one in held.blocks if one.origin == "setup" and not (one.module or one.role)}
    large = {tensor.address for tensor in kept.tensors if tensor.bytes >= _SMALLEST_BYTES}
    if not all(run.operator for run in analysis.runs):
        # A custom kernel may read any of them.
        return given & large
    # With other inputs, such as token ids, a zero tensor is a mask or an initial state.
    read = {
        tensor.address
        for run in analysis.runs
        if run.name not in ("fill_", "zero_")
        for tensor in run.tensors
    }
    return given & read if given & read <= large else set()
