"""Breaks one call's time down by line, by module and by kernel."""

import itertools
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from syncpoint.contract.diagnosis import Cost, KernelCost, LineCost, ModuleCost
from syncpoint.diagnose.roofline.totals import Roofline
from syncpoint.diagnose.stalls.cost import awaited_work, longest_awaited
from syncpoint.diagnose.stalls.detect import Stall
from syncpoint.protocol.trace import (
    NANOSECOND,
    ApiCall,
    GpuOp,
    Line,
    Module,
    ProfiledCall,
    StackFrame,
    total_nanoseconds,
)
from syncpoint.snippets.pasted import STMT_NAME

_MOST_MODULES = 1_000
_MOST_KERNELS = 200
# Entering a function takes a moment, which is not worth a row.
_HEADING = re.compile(r"\s*(@|def .*[:(]\s*$)")


@dataclass
class _Tally:
    host: int = 0
    wait: int = 0
    calls: list[ApiCall] = field(default_factory=list)
    awaited: list[Counter[Line]] = field(default_factory=list)

    def cost(self, roofline: Roofline | None) -> Cost:
        work = [op for call in self.calls for op in call.work]
        times = (self.host, min(self.wait, self.host), total_nanoseconds(work))
        host, wait, gpu = (round(time * NANOSECOND, 9) for time in times)
        cost = Cost(host=host, wait=wait, gpu=gpu, launches=len(work))
        if roofline and work:
            total = roofline.total_of(self.calls)
            cost.unmodelled = round(total.unmodelled, 9)
            if total.modelled:
                cost.flops, cost.bytes, cost.efficiency = (
                    round(total.flops),
                    round(total.bytes),
                    total.efficiency,
                )
        return cost


def total(profiled: ProfiledCall, stalls: Sequence[Stall], roofline: Roofline | None) -> Cost:
    wait = sum(stall.end - stall.start for stall in stalls)
    return _Tally(profiled.end - profiled.start, wait, profiled.api_calls).cost(roofline)


def by_line(
    profiled: ProfiledCall,
    stalls: Sequence[Stall],
    sources: Mapping[str, list[str]],
    roofline: Roofline | None,
) -> tuple[list[LineCost], list[LineCost]]:
    """Returns a diagnosis's `lines` and `helpers`."""
    tallies: dict[tuple[str, int], _Tally] = defaultdict(_Tally)

    def of(frame: StackFrame | None) -> list[_Tally]:
        line = frame and frame.statement
        keys = [(line.file or STMT_NAME, line.number) if line else None, frame.helper if frame else None]
        return [tallies[key] for key in keys if key]

    for start, end, frame in profiled.spans:
        for tally in of(frame):
            tally.host += end - start
    for call in profiled.api_calls:
        for tally in of(call.frame):
            tally.calls.append(call)
    for stall, awaited in awaited_work(profiled, stalls).items():
        for tally in of(stall.frame):
            tally.wait += stall.end - stall.start
            tally.awaited.append(awaited)

    def row(file: str, line: int) -> LineCost:
        tally = tallies[file, line]
        waited = longest_awaited(tally.awaited, NANOSECOND)
        return LineCost(
            file=file,
            line=line,
            code=sources[file][line - 1],
            waited_for=waited,
            **dict(tally.cost(roofline)),
        )

    ran = [(file, line) for file, line in sorted(tallies) if 0 < line <= len(sources[file])]
    if STMT_NAME not in sources:
        return [row(*key) for key in ran], []
    helpers = [
        row(file, line)
        for file, line in ran
        if file != STMT_NAME and not _HEADING.match(sources[file][line - 1])
    ]
    return [row(STMT_NAME, index + 1) for index in range(len(sources[STMT_NAME]))], helpers


class ModuleTime(NamedTuple):
    """The host's time that leads up to the end of one API call, and the modules that it is charged to."""

    start: int
    call: ApiCall
    modules: tuple[Module, ...]
    in_backward: bool


def module_times(profiled: ProfiledCall, matches: Mapping[ApiCall, ApiCall]) -> Iterator[ModuleTime]:
    """Charges a module the time that leads up to its launches, since hooks in it would slow the host."""
    changes = [
        next(events).time
        for _, events in itertools.groupby(
            profiled.line_events, key=lambda event: event.frame and event.frame.outer_statement
        )
    ]
    # All of a script's step may be within one outer line.
    changes = sorted(changes + [start for start, _ in profiled.phases])
    reached = profiled.start
    for call in profiled.api_calls:
        index = bisect_right(changes, (call.start + call.end) // 2)
        start, reached = max(reached, changes[index - 1] if index else 0), max(reached, call.end)
        if call in matches:
            match = matches[call]
            # Under checkpointing, modules also run within the backward pass.
            frames = (match.forward_frame, match.frame) if match.in_backward else (match.frame,)
            modules = next((frame.modules for frame in frames if frame and frame.modules), ())
            yield ModuleTime(min(start, call.end), call, modules, match.in_backward)


def by_module(
    found: Sequence[ModuleTime], stalls: Sequence[Stall], roofline: Roofline | None
) -> list[ModuleCost]:
    tallies: dict[tuple[Module, ...], tuple[_Tally, _Tally]] = defaultdict(lambda: (_Tally(), _Tally()))
    waited = {stall.call: stall.end - stall.start for stall in stalls}
    for start, call, modules, in_backward in found:
        for depth in range(len(modules)):
            tally = tallies[modules[: depth + 1]][in_backward]
            tally.host += call.end - start
            tally.wait += waited.get(call, 0)
            tally.calls.append(call)
    # Each module comes before those that it calls, and they in the order in which they first ran.
    order = {path: index for index, path in enumerate(tallies)}
    kept = sorted(tallies, key=len)[:_MOST_MODULES]
    kept.sort(key=lambda path: [order[path[: depth + 1]] for depth in range(len(path))])
    return [
        ModuleCost(
            name=path[-1].name,
            type=path[-1].type,
            depth=len(path) - 1,
            forward=tallies[path][0].cost(roofline),
            backward=tallies[path][1].cost(roofline),
        )
        for path in kept
    ]


def by_kernel(
    profiled: ProfiledCall, matches: Mapping[ApiCall, ApiCall], roofline: Roofline | None
) -> list[KernelCost]:
    """Returns the longest first. The last row may sum up all further kernels, so that the rows add up."""
    groups: dict[tuple[str, str | None], list[GpuOp]] = defaultdict(list)
    for op in profiled.work:
        operator = launching_operator(matches[op.call]) if op.call in matches else None
        groups[op.name, operator].append(op)
    ranked = sorted(groups.items(), key=lambda item: -total_nanoseconds(item[1]))
    rows = [_kernel_cost(name, operator, group) for (name, operator), group in ranked[:_MOST_KERNELS]]
    for row, (_, group) in zip(rows, ranked, strict=False):
        row.efficiency = roofline.total_of({op.call for op in group}).efficiency if roofline else None
    if others := [op for _, group in ranked[_MOST_KERNELS:] for op in group]:
        name = f"{len(ranked) - len(rows):,} other kernels"
        rows.append(_kernel_cost(name, None, others, is_remainder=True))
    return rows


def _kernel_cost(
    name: str, operator: str | None, group: Sequence[GpuOp], is_remainder: bool = False
) -> KernelCost:
    lines = sorted({line for work in group if (line := work.call.statement)})
    return KernelCost(
        name=name,
        operator=operator,
        count=len(group),
        gpu=round(total_nanoseconds(group) * NANOSECOND, 9),
        lines=[line.number for line in lines],
        files=[line.file for line in lines if line.file],
        is_remainder=is_remainder,
    )


def launching_operator(match: ApiCall) -> str | None:
    """Returns the outermost operator, which is the one that the code names."""
    named = (name for name in match.operators if "::" in name and "autograd" not in name)
    return next(named, match.operators[-1] if match.operators else None)
