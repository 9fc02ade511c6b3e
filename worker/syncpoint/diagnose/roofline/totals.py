"""Adds up the operators' work: for the whole call, for the table of operators, and for the other tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from syncpoint.contract.diagnosis import OperatorCost
from syncpoint.diagnose.roofline.runs import OperatorRun, seconds_of
from syncpoint.protocol.operators import Tensor
from syncpoint.protocol.trace import NANOSECOND, ApiCall, total_nanoseconds
from syncpoint.report.kernels import short_name as short_kernel_name

_MOST_ROWS = 200
_MOST_DESCRIBED_ARGUMENTS = 4
_CHANNELS_LAST_DIMENSIONS = (4, 5)


@dataclass
class WorkTotal:
    flops: float = 0
    bytes: float = 0
    floor: float = 0
    # GPU seconds.
    modelled: float = 0
    unmodelled: float = 0

    @property
    def efficiency(self) -> float | None:
        return self.floor / self.modelled if self.modelled else None

    @property
    def modelled_share(self) -> float:
        return self.modelled / (self.modelled + self.unmodelled) if self.modelled else 0

    def add(self, run: OperatorRun | None, seconds: float) -> None:
        """Adds the part of a run that took `seconds`."""
        if not (run and run.work and run.seconds):
            self.unmodelled += seconds
            return
        part = seconds / run.seconds
        self.flops += run.work.flops * part
        self.bytes += run.work.bytes * part
        self.floor += run.floor_seconds * part
        self.modelled += seconds


class Roofline:
    def __init__(self, runs: Sequence[OperatorRun]) -> None:
        self.runs, self.total = runs, WorkTotal()
        groups = defaultdict[object, list[OperatorRun]](list)
        for run in runs:
            self.total.add(run, run.seconds)
            identity = (run.name or run.kernel, _within(run), run.line, run.in_backward, run.work is None)
            groups[identity, describe_inputs(run)].append(run)
        self._groups = sorted(groups.values(), key=lambda group: -seconds_of(group))[:_MOST_ROWS]
        self._row_of = {run: row for row, group in enumerate(self._groups) for run in group}
        self._run_of = {match: run for run in runs for match in run.matches}

    def total_of(self, calls: Iterable[ApiCall]) -> WorkTotal:
        """Takes launches of the typical call."""
        total = WorkTotal()
        for call in calls:
            total.add(self._run_of.get(call), total_nanoseconds(call.work) * NANOSECOND)
        return total

    def rows_of(self, runs: Iterable[OperatorRun]) -> list[int]:
        return sorted({self._row_of[run] for run in runs if run in self._row_of})

    def runs_outside(self, rows: Iterable[int]) -> list[OperatorRun]:
        taken = set(rows)
        return [run for run in self.runs if self._row_of.get(run) not in taken]

    def rows(self) -> list[OperatorCost]:
        return [_row(group) for group in self._groups]


def _row(group: Sequence[OperatorRun]) -> OperatorCost:
    first, total = group[0], WorkTotal()
    for run in group:
        total.add(run, run.seconds)
    row = OperatorCost(
        name=label(first),
        within=_within(first),
        file=first.line and first.line.file,
        line=first.line and first.line.number,
        in_backward=first.in_backward,
        inputs=describe_inputs(first),
        kernel=first.kernel,
        count=len(group),
        gpu=round(seconds_of(group), 9),
    )
    if first.floor:
        row.flops, row.bytes, row.floor, row.efficiency = (
            total.flops,
            total.bytes,
            total.floor,
            total.efficiency,
        )
        row.precision, row.bound = first.precision, first.floor.bound
    return row


def label(run: OperatorRun) -> str:
    """A launch outside torch's own operators goes by a custom operator's name, or else by its kernel's."""
    if run.operator:
        return run.operator.name
    if "GraphLaunch" in run.calls[0].name:
        return "CUDA graph"
    return next((name for name in run.chain[-1:] if "::" in name), short_kernel_name(run.kernel))


def _within(run: OperatorRun) -> str | None:
    outer = (
        name for name in run.chain if "::" in name or "Backward" in name or name.startswith("Optimizer.")
    )
    return name if (name := next(outer, None)) != label(run) else None


def describe_inputs(run: OperatorRun) -> str:
    arguments = [given for given in (run.operator.arguments.tensors if run.operator else ()) if given]
    described = [
        describe(given[0]) if len(given) == 1 else _describe_list(given)
        for given in arguments[:_MOST_DESCRIBED_ARGUMENTS]
    ]
    return ", ".join(described + ["…"] * (len(arguments) > len(described)))


def _describe_list(tensors: Sequence[Tensor]) -> str:
    return f"{len(tensors)} tensors up to {describe(max(tensors, key=lambda one: one.elements))}"


def describe(tensor: Tensor) -> str:
    said = f"{tensor.dtype}{list(tensor.sizes)}" + ("" if tensor.on_gpu else " on the CPU")
    if is_contiguous(tensor):
        return said
    return (
        f"{said} channels_last" if is_channels_last(tensor) else f"{said} with strides {list(tensor.strides)}"
    )


def is_contiguous(tensor: Tensor) -> bool:
    return _is_dense_in_order(tensor, range(len(tensor.strides)))


def is_channels_last(tensor: Tensor) -> bool:
    count = len(tensor.strides)
    return count in _CHANNELS_LAST_DIMENSIONS and _is_dense_in_order(tensor, [0, *range(2, count), 1])


def _is_dense_in_order(tensor: Tensor, dimensions: Sequence[int]) -> bool:
    expected = 1
    for dimension in reversed(dimensions):
        if tensor.sizes[dimension] > 1 and tensor.strides[dimension] != expected:
            return False
        expected *= tensor.sizes[dimension]
    return True
