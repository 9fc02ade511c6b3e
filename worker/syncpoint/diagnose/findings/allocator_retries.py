"""Reports allocations that fail at first, so that the allocator frees its whole cache and tries again."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.findings import Context, located
from syncpoint.report.units import how_often, lines_label

# The warm-up may have some, while the cache settles.
_FEWEST_RETRIES = 3


def detect(context: Context) -> list[Finding]:
    if not (analysis := context.analysis) or len(readings := context.observed.allocator or []) < 3:
        return []
    first, last = readings[1], readings[-1]
    if (retries := last.retries - first.retries) < _FEWEST_RETRIES:
        return []
    sites = [site for site in analysis.sites if site.example.cause == "allocator"]
    lines, saving = [site.example.blamed for site in sites], sum(site.saving for site in sites)
    message = (
        f"GPU memory is nearly full, so an allocation{f' on {lines_label(lines)}' if lines else ''} fails "
        f"{how_often(retries / (last.calls - first.calls), context.unit)}. The allocator then waits for the "
        "GPU, frees its cache with cudaFree, and tries cudaMalloc again."
    )
    fix = "Use less memory, as with a smaller batch."
    if len({op.stream for op in analysis.typical.work}) > 1:
        fix = "Use less memory, or one stream: a block that one stream has cached cannot serve another."
    elif not any(call.name.startswith("cuMem") for call in analysis.typical.api_calls):
        fix += " If sizes vary, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, which avoids fragments."
    return [
        Finding(
            kind="allocator_retries",
            message=f"{message} {about.gain(analysis, saving)}" if saving else message,
            **located(lines[0] if lines else None),
            count=retries / (last.calls - first.calls),
            saving=saving or None,
            fix=fix,
            risk="A smaller batch, or work that no longer overlaps, can use the GPU less fully.",
        )
    ]
