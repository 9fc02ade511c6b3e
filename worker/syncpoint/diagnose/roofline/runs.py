"""Groups one call's launches by their operator, and gives each operator its time and its floor."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from syncpoint.diagnose.matching import CallMatcher
from syncpoint.diagnose.roofline import floors, models
from syncpoint.diagnose.roofline.floors import Floor
from syncpoint.protocol.operators import Operator, Tensor
from syncpoint.protocol.peaks import Peaks
from syncpoint.protocol.trace import NANOSECOND, Allocation, ApiCall, Line, ProfiledCall, StackFrame

# A run that beats its floor by more than this did less than its model says, as on a mostly empty mask.
_REFUTING_RATIO = 1.25
# These multiply less than a direct convolution does.
_FAST_CONVOLUTIONS = ("winograd", "fft")


@dataclass(eq=False)
class OperatorRun:
    """One call of an operator, or one launch that is in none of torch's own."""

    operator: Operator | None
    # In the detailed pass.
    calls: list[ApiCall] = field(default_factory=list)
    # Seconds, by name. They are the typical call's, if it has the same launch.
    kernels: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    # Its launches in the typical call.
    matches: list[ApiCall] = field(default_factory=list)
    # The allocations that it returned.
    outputs: list[Allocation] = field(default_factory=list)
    # Either both or neither.
    work: models.OperatorWork | None = None
    floor: Floor | None = None
    precision: str | None = None

    @property
    def name(self) -> str:
        """Without "aten::". It is empty for a launch that is in none of torch's operators."""
        return models.short_name(self.operator) if self.operator else ""

    @property
    def is_in_place(self) -> bool:
        return models.is_in_place(self.name)

    @property
    def seconds(self) -> float:
        return sum(self.kernels.values())

    @property
    def family(self) -> models.Family | None:
        return self.work.family if self.work else None

    @property
    def floor_seconds(self) -> float:
        return self.floor.seconds if self.floor else 0

    @property
    def tensors(self) -> list[Tensor]:
        return self.operator.tensors if self.operator else []

    @property
    def overwritten(self) -> list[Tensor]:
        """The arguments that it writes to: the first if it works in place, or else an `out=`."""
        given = [one for one in (self.operator.arguments.tensors if self.operator else ()) if one]
        return (
            given[0 if self.is_in_place else -1] if given and (self.is_in_place or not self.outputs) else []
        )

    @property
    def kernel(self) -> str:
        return max(self.kernels, key=self.kernels.__getitem__)

    @property
    def chain(self) -> tuple[str, ...]:
        return self.calls[0].operators

    @property
    def in_backward(self) -> bool:
        return self.calls[0].in_backward

    @property
    def line(self) -> Line | None:
        return self.calls[0].statement

    @property
    def origin(self) -> StackFrame | None:
        """The code to change: in the backward pass, that of the operator which is being differentiated."""
        return self.calls[0].forward_frame or self.calls[0].frame


def seconds_of(runs: Iterable[OperatorRun]) -> float:
    return sum(run.seconds for run in runs)


def operator_runs(
    detailed: ProfiledCall, typical: ProfiledCall, peaks: Peaks, cudnn_uses_tf32: bool
) -> list[OperatorRun]:
    """Returns them in the order of their launches."""
    timed = {found[0]: call for call, found in CallMatcher([detailed]).matches(typical).items()}
    launching = {call.operator for call in detailed.api_calls if call.work}
    wrappers = {one for operator in launching if operator for one in models.wrappers(operator.chain)}
    runs: dict[Operator | ApiCall, OperatorRun] = {}
    for call in detailed.api_calls:
        if call.work:
            operator = _accountable(call, launching, wrappers)
            run = runs.setdefault(operator or call, OperatorRun(operator))
            match = timed.get(call)
            run.calls.append(call)
            run.matches += [match] if match and match.work else []
            for op in (match and match.work) or call.work:
                run.kernels[op.name] += (op.end - op.start) * NANOSECOND
    allocations, reached = detailed.allocations, 0
    times = [allocation.time for allocation in allocations]
    blocks = {block.address: block.bytes for block in (detailed.held.blocks if detailed.held else ())}
    for run in runs.values():
        if operator := run.operator:
            first, last = bisect_left(times, operator.start), bisect_right(times, operator.end)
            blocks |= {one.address: one.bytes for one in allocations[reached:first] if one.bytes > 0}
            reached, run.outputs = max(reached, first), _returned(allocations[first:last])
            allocated = models.Allocated(sum(output.bytes for output in run.outputs), blocks)
            if run.seconds and (work := models.work_of(operator, allocated)):
                _add_floor(run, work, peaks, _precisions(operator, work, cudnn_uses_tf32))
    return list(runs.values())


def _accountable(
    call: ApiCall, launching: Collection[Operator | None], wrappers: Collection[Operator]
) -> Operator | None:
    """Passes over operators that only call others, such as `linear`, `einsum` and `to`."""
    chain = [one for one in (call.operator.chain if call.operator else ()) if one.name.startswith("aten::")]
    with_model = next((one for one in chain if one not in wrappers and models.has_own_model(one)), None)
    return with_model or next((one for one in chain if one in launching), None)


def _returned(allocations: Sequence[Allocation]) -> list[Allocation]:
    alive: dict[int, Allocation] = {}
    for allocation in allocations:
        if allocation.bytes > 0:
            alive[allocation.address] = allocation
        else:
            alive.pop(allocation.address, None)
    return list(alive.values())


def _precisions(operator: Operator, work: models.OperatorWork, cudnn_uses_tf32: bool) -> Sequence[str | None]:
    """Returns the peaks to try in turn. Attention uses TF32 unasked, which shows if it beats float32's."""
    if work.dtype != "float32":
        return [work.dtype]
    uses_tf32 = {"matmul": operator.arguments.allows_tf32, "convolution": cudnn_uses_tf32}
    return ["tf32"] if uses_tf32.get(work.family) else ["float32", "tf32"]


def _add_floor(
    run: OperatorRun, work: models.OperatorWork, peaks: Peaks, precisions: Sequence[str | None]
) -> None:
    if work.family == "transfer":
        run.work, run.floor = work, Floor(work.bytes / peaks.transfer, "transfer")
        return
    is_direct = not any(sign in name.lower() for name in run.kernels for sign in _FAST_CONVOLUTIONS)
    for precision in precisions:
        usual, best = (floors.peak_of(peaks, precision or "", on_zeros) for on_zeros in (False, True))
        if precision and not (usual and best):
            continue
        # The peak depends on the values, which are not known: zeros or constants let the card run faster.
        rate = (
            min(max(usual, work.flops / run.seconds), max(usual, best))
            if usual and best and is_direct
            else None
        )
        floor = floors.floor(peaks, work.flops, rate, work.bytes * work.passes)
        if floor.seconds < run.seconds * _REFUTING_RATIO + peaks.shortest_kernel_seconds:
            run.work, run.floor, run.precision = work, floor, precision
            return
