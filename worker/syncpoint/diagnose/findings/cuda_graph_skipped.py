"""Reports CUDA graphs that torch.compile was asked for, and skipped."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.findings import Context, located
from syncpoint.diagnose.frames import is_compiled
from syncpoint.report.units import plural, source_line

# Each is searched for in torch's reason, and has a fix and its risk.
_FIXES = {
    "mutated input": (
        "Call torch._dynamo.mark_static_address(tensor) before the first call, for each input that is "
        "changed in place. Or make it a buffer of the module. Up to torch 2.11, also set "
        "TORCHINDUCTOR_AUTOGRAD_CACHE=0 or clear torch's compile cache, which can ignore that mark.",
        "Each call must then be given that very tensor.",
    ),
    "cpu device": (
        "Move that tensor to the GPU, or do its work outside the compiled function.",
        "A value that Python needs must then be read back, which is a stall.",
    ),
}
_GENERAL = (
    "Move that part out of the compiled function. TORCH_LOGS=cudagraphs in env prints more.",
    "That part then runs uncompiled.",
)


def detect(context: Context) -> list[Finding]:
    compiler = context.observed.compiler
    if not ((analysis := context.analysis) and compiler and compiler.skipped_graphs):
        return []
    calls = [call for call in analysis.profile.detailed[0].api_calls if call.work]
    # A graph's replay copies its inputs first, which launches none of the compiled kernels.
    direct = [call for call in calls if is_compiled(call.operators) and "Graph" not in call.name]
    if not any("copy_" not in call.operators[-1] for call in direct):
        return []
    skipped = compiler.skipped_graphs[0]
    reason = (
        skipped.reason.partition("due to ")[2].partition(". Found from")[0].rstrip(". ") or skipped.reason
    )
    message = f"torch.compile was asked for CUDA graphs, but skipped them because of {reason}"
    if skipped.line:
        file, number = skipped.line
        text = analysis.profile.source_lines.get(file, [])[number - 1 : number]
        message += f", on {source_line(file, number)}" + "".join(f": `{one.strip()}`" for one in text)
    message += f". So the host makes its {plural(len(direct), 'launch', 'launches')} one by one."
    saving = analysis.idle * len(direct) / len(calls) * 0.8 if analysis.bottleneck.limit != "gpu" else 0
    fix, risk = next((advice for sign, advice in _FIXES.items() if sign in reason), _GENERAL)
    return [
        Finding(
            kind="cuda_graph_skipped",
            message=f"{message} {about.gain(analysis, saving)}" if saving else message,
            **located(direct[0].statement),
            saving=saving or None,
            fix=fix,
            risk=risk,
        )
    ]
