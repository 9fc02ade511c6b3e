"""The observed call in the form that is stored, drawn and exported."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from syncpoint.contract.diagnosis import Line, LineCost
from syncpoint.contract.timeline import CudaCall, DeviceWork, LineSpan, ModuleSpan, Timeline, WaitSpan
from syncpoint.diagnose import frames, idle
from syncpoint.diagnose.breakdown import Share, launching_operator
from syncpoint.diagnose.observation import Call, Run
from syncpoint.diagnose.waits import Wait


def build(
    run: Run,
    waits: Sequence[Wait],
    twins: Mapping[Call, Call],
    shares: Sequence[Share],
    costs: Mapping[Line, LineCost],
) -> Timeline:
    names: dict[str, int] = {}
    zero, positions = run.start, {call: position for position, call in enumerate(run.calls)}
    listed: dict[Line | None, int] = {line: position for position, line in enumerate(costs, 1)}

    def number(name: str) -> int:
        return names.setdefault(name, len(names))

    def operator(call: Call) -> int | None:
        name = launching_operator(twins[call]) if call in twins else None
        return number(name) if name else None

    lines = []
    for line, group in itertools.groupby(run.stretches, key=lambda one: one.place and one.place.statement):
        stretches = list(group)
        if line in listed:
            lines.append(LineSpan(stretches[0].start - zero, stretches[-1].end - zero, listed[line]))
    modules = [
        ModuleSpan(start - zero, end - zero, number(name), depth)
        for depth in range(max((len(share.modules) for share in shares), default=0))
        for start, end, name in _module_spans(shares, depth)
    ]
    calls = [
        CudaCall(
            call.start - zero,
            call.end - zero,
            number(call.name),
            listed.get(call.statement),
            operator(call),
            call.thread,
        )
        for call in run.calls
    ]
    work = [
        DeviceWork(op.start - zero, op.end - zero, number(op.name), op.stream, positions[op.call])
        for op in run.work
    ]
    gaps, finished = idle.starved(run.work, zero), max([zero, *(op.end for op in run.work)])
    if finished < run.end:
        gaps.append((finished, run.end))
    return Timeline(
        names=list(names),
        code=[cost.code for cost in costs.values()],
        origins=[line for line in costs if line.file],
        returned=run.end - zero,
        current_stream=run.fence.stream if run.fence else 0,
        lines=lines,
        modules=modules,
        calls=calls,
        work=work,
        waits=[
            WaitSpan(wait.start - zero, wait.end - zero, wait.cause, listed.get(wait.statement), _where(wait))
            for wait in waits
        ],
        idle=[(start - zero, end - zero) for start, end in gaps],
    )


def _where(wait: Wait) -> str:
    frame = frames.library_frame(wait.full_place)
    parts = [frames.operator_label(wait.operators), f"{frame.file}:{frame.line}" if frame else None]
    return "" if wait.is_of_any_launch else ", ".join(filter(None, parts))


def _module_spans(shares: Sequence[Share], depth: int) -> Iterator[tuple[int, int, str]]:
    for (path, in_backward), same in itertools.groupby(
        shares, lambda one: (one.modules[: depth + 1], one.in_backward)
    ):
        if len(path) > depth:
            spans = list(same)
            yield spans[0].start, spans[-1].call.end, path[-1].name + (" (backward)" if in_backward else "")
