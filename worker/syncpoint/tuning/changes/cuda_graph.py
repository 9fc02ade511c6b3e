"""Captures a call's kernels once, and then launches them all with one replay."""

from syncpoint.report.units import joined
from syncpoint.tuning.changes import Change, Facts, UnsuitableError
from syncpoint.tuning.program import Program

# The warm-up calls are real ones, so that call number n does what it did before. They run on the stream of
# the capture, since autograd keeps a gradient's accumulation on the stream where it first ran.
_GRAPHED = """\
def graphed(call):
    \"""Runs the call twice, then captures it in a CUDA graph, and from then on replays that.\"""
    graph, stream, calls, result = torch.cuda.CUDAGraph(), torch.cuda.Stream(), 0, None

    def run():
        nonlocal calls, result
        calls += 1
        if calls <= 2:
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                result = call()
            torch.cuda.current_stream().wait_stream(stream)
            return result
        if calls == 3:
            with torch.cuda.graph(graph, stream=stream):
                result = call()
        graph.replay()
        return result

    return run
"""
_RISK = (
    "A CUDA graph replays the same kernels on the same memory, and no Python. Copy new inputs into the old "
    "tensors, clone any output that you keep, and change no shape or learning rate."
)
_CAPTURE_FAILURES = {
    "replay during capturing": "The call replays a CUDA graph already.",
    "previous error during capture": "The call cannot be captured, as happens if it waits for the GPU.",
}
_MOST_NAMED = 3


def offer(facts: Facts) -> list[Change]:
    survey, stalls = facts.survey, facts.result.metrics.get("stalls")
    if not facts.on_gpu:
        return []
    if facts.result.script:
        raise UnsuitableError(
            "A script's step cannot be captured without rewriting its loop. The mode reduce-overhead of "
            "torch.compile captures its models."
        )
    if frozen := survey.host_state + survey.replaced:
        names = [f"`{one}`" if " " not in one else one for one in frozen[:_MOST_NAMED]]
        raise UnsuitableError(f"A graph would freeze {joined(names)}.")
    launches, diagnosis = facts.result.metrics.get("launches"), facts.result.diagnosis
    if launches and not launches.low:
        raise UnsuitableError("A call launches nothing on the GPU.")
    if diagnosis and any(kernel.name.startswith("Memcpy HtoD") for kernel in diagnosis.kernels):
        raise UnsuitableError("A call uploads data, and a graph would skip the host's work on it.")

    def apply(program: Program) -> None:
        for optimizer in survey.optimizers:
            if not optimizer.arguments.get("capturable", True) and program.can_pass_arguments(optimizer):
                program.pass_arguments(optimizer, capturable=True)
        program.define(_GRAPHED)
        program.wrap_call("graphed({call})")

    needs = ("no_validation",) if survey.validates_distributions else ()
    # A stall fails the capture, but libraries leave out some of theirs during one.
    may_fail = bool(stalls and stalls.high and not needs)
    return [
        Change(
            "cuda_graph",
            apply,
            "host",
            groups=("graph",),
            needs_any=needs,
            may_fail=may_fail,
            explain=explain,
            risk=_RISK,
        )
    ]


def explain(failure: str) -> str:
    """CUDA's own words name neither the cause nor, since the code was rewritten, a line of the user's."""
    return next((said for words, said in _CAPTURE_FAILURES.items() if words in failure), failure)
