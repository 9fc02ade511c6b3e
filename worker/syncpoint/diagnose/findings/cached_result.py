"""Reports GPU work that the first call does and the timed calls skip, as when a result is cached."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.findings import Context, located
from syncpoint.protocol.memory import HeldBlock
from syncpoint.protocol.trace import Line
from syncpoint.report.units import quantity, seconds, source_line
from syncpoint.snippets.pasted import SETUP_NAME

# Many models build a small table once, such as a mask or rotary angles. That is no fault.
_SMALLEST_BYTES = 2**20
_LARGE_SHARE = 0.5


def detect(context: Context) -> list[Finding]:
    if not ((analysis := context.analysis) and (held := analysis.profile.detailed[0].held)):
        return []
    first = [block for block in held.blocks if block.origin == "first_call" and block.line]
    is_idle = context.metrics["launches"].high == 0
    kept = first if is_idle else _large_results(first, analysis)
    if not kept:
        return []
    largest = max(kept, key=lambda block: (block.is_tensor, block.bytes))
    assert largest.line
    did = "launch none" if is_idle else "skip that line"
    took = (
        f" The first call took {seconds(context.observed.first_call)}." if context.observed.first_call else ""
    )
    busiest = max(analysis.lines, key=lambda line: analysis.lines[line].host, default=None)
    return [
        Finding(
            kind="cached_result",
            message=f"The first call did GPU work on {source_line(*largest.line)}, and keeps "
            f"{quantity(largest.bytes, 'bytes')} from it. The timed calls {did}, so the figures leave that "
            f"work out.{took}",
            **located(busiest if largest.line[0] == SETUP_NAME else Line.of(*largest.line)),
            fix="Clear the cache in each call, or give each call new inputs.",
            risk="The figure gets worse. If real calls do hit the cache, it is right as it is.",
        )
    ]


def _large_results(first: list[HeldBlock], analysis: Analysis) -> list[HeldBlock]:
    """Returns what lines that no longer run have left, if merely making that would take much of a call."""
    if not all(run.operator for run in analysis.runs):
        # A custom kernel may write to any of them.
        return []
    ran = {(frame.file, frame.line) for frame in analysis.profile.frames}
    # A buffer that is made on first use, and that later calls fill, is no cached result.
    written = {tensor.address for run in analysis.runs for tensor in run.overwritten}
    results = [
        block
        for block in first
        if block.is_tensor and not block.role and block.line not in ran and block.address not in written
    ]
    size = sum(block.bytes for block in results)
    # It was computed from at least as much.
    least = 2 * size / analysis.peaks.memory if analysis.peaks else 0
    return results if size >= _SMALLEST_BYTES and least > analysis.times.on_gpu * _LARGE_SHARE else []
