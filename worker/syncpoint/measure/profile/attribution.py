"""Joins the profiler's records to the Python lines that were running. It needs no GPU."""

import functools
import itertools
import linecache
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from syncpoint.measure.profile.lines import RawEvent, RawFrame
from syncpoint.measure.profile.operators import WHOLE_CALL, OperatorDetails
from syncpoint.measure.timers.trace_reading import MARKER_NAME, IncompleteTraceError, Record
from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol.memory import Holdings
from syncpoint.protocol.operators import Operator
from syncpoint.protocol.trace import (
    KERNEL_LAUNCH,
    QUEUE_FULL,
    Allocation,
    ApiCall,
    Block,
    EndMarker,
    FrameSpan,
    GpuOp,
    HostOperator,
    LineEvent,
    ProfiledCall,
    StackFrame,
)
from syncpoint.python_versions import qualified_name

# A session begins and ends with this many marker launches, which tie the profiler's clock to the host's.
ANCHORS = 8

# The profiler reports an API call that it has no name for as "INVALID".
_CUDA_CALL = re.compile(rf"(cu(da)?[A-Z]\w*|INVALID|{QUEUE_FULL})$")
_BACKWARD_NODE = "autograd::engine::evaluate_function: "
_STORES_GRADIENT = "torch::autograd::AccumulateGrad"
# A view or an allocation takes the host less than this under the profiler.
_NOTABLE_HOST_NANOSECONDS = 20_000
_LONGEST_NAME = 300
_MOST_LINE_CHARACTERS = 200


@dataclass
class HostLog:
    """What the host's hooks and clock recorded in one call of the benchmark."""

    start: int
    end: int
    events: list[RawEvent]
    # Each launch is given by the host's clock before and after it.
    end_marker_launch: tuple[int, int] | None = None
    block_launches: list[tuple[int, int]] = field(default_factory=list)
    block_nanoseconds: int = 0
    clock_readings: list[RawEvent] = field(default_factory=list)
    held: Holdings | None = None
    phases: list[tuple[int, str]] = field(default_factory=list)


class FrameTable:
    """Turns the hooks' raw frames into `StackFrame`s, one for each distinct stack."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._distinct: dict[tuple[object, ...], StackFrame] = {}
        # This keeps each raw frame alive, so that its id is not reused.
        self._converted: dict[int, tuple[RawFrame, StackFrame]] = {}
        # By the module's id. Modules are named at the end, once all of them are known.
        self.module_frames: dict[int, set[StackFrame]] = defaultdict(set)

    @property
    def frames(self) -> list[StackFrame]:
        return list(self._distinct.values())

    def convert(self, raw: RawFrame | None) -> StackFrame | None:
        unknown = []
        while raw is not None and id(raw) not in self._converted:
            unknown.append(raw)
            raw = raw[0]
        frame = None if raw is None else self._converted[id(raw)][1]
        for raw in reversed(unknown):
            _, code, line, module = raw
            file, shown_line = self._workload.locate(code, line)
            text = linecache.getline(code.co_filename, line or 0).strip()[:_MOST_LINE_CHARACTERS]
            fields = (frame, file, shown_line, qualified_name(code)[:_LONGEST_NAME], text)
            if (key := (*fields, module)) not in self._distinct:
                self._distinct[key] = StackFrame(*fields, is_users=file in self._workload.sources)
            frame = self._distinct[key]
            if module is not None:
                self.module_frames[module].add(frame)
            self._converted[id(raw)] = (raw, frame)
        return frame


class Session:
    """The records of one profiler session, indexed by the host's clock."""

    def __init__(
        self, records: Sequence[Record], anchors: Sequence[tuple[int, int]], frames: FrameTable
    ) -> None:
        """`anchors` are the host's clock around the session's first and last launches."""
        self._frames = frames
        self._work: dict[int, list[Record]] = defaultdict(list)
        calls, operators = list[Record](), list[Record]()
        for record in records:
            if record.on_device:
                self._work[record.correlation].append(record)
            else:
                (calls if _CUDA_CALL.match(record.name) else operators).append(record)
        calls.sort(key=lambda call: call.start)
        self._to_host = self._calibrate(calls, anchors)
        self._calls = self._with_unrecorded_launches(calls)
        self._moments = [self._to_host((call.start + call.end) // 2) for call in self._calls]
        self._read_operators(operators)

    def join(
        self, log: HostLog, origin: int, with_line_events: bool, details: OperatorDetails | None = None
    ) -> ProfiledCall:
        """Returns one call of the benchmark, with its times counted from `origin`."""
        convert, times = self._frames.convert, [time for time, _ in log.events]

        def frame_at(moment: int) -> StackFrame | None:
            index = bisect_right(times, moment)
            return convert(log.events[index - 1][1]) if index else None

        def span(record: Record) -> tuple[int, int]:
            return self._to_host(record.start) - origin, self._to_host(record.end) - origin

        def line_events(events: Sequence[RawEvent]) -> list[LineEvent]:
            return [LineEvent(time - origin, convert(raw)) for time, raw in events]

        @functools.cache
        def operator(correlation: int) -> Operator | None:
            if not details or correlation not in self._operators:
                return None
            record, caller = self._operators[correlation]
            name = record.name[:_LONGEST_NAME]
            return Operator(name, operator(caller), *span(record), details.arguments(correlation))

        def differentiated(chain: Sequence[Record]) -> tuple[bool, StackFrame | None]:
            """Says whether it is in the backward pass, and then for which frame of the forward pass."""
            node = next((op for op in reversed(chain) if op.name.startswith(_BACKWARD_NODE)), None)
            moment = self._forward_moment_of.get(node.correlation) if node else None
            return node is not None, None if moment is None else frame_at(moment)

        block_launches = {index for launch in log.block_launches for index in self._between(*launch)}
        calls, blocks, launching = list[ApiCall](), list[Block](), set[int]()
        for index in self._between(log.start, log.end):
            call = self._calls[index]
            launched = self._launched_by(call)
            if index in block_launches:
                blocks += [Block(span(call)[0], *span(op), op.lane) for op in launched]
                continue
            chain = self._chain(call.operator)
            launching.update(op.correlation for op in chain)
            in_backward, forward = differentiated(chain)
            calls.append(
                ApiCall(
                    call.name,
                    *span(call),
                    thread=call.lane,
                    frame=frame_at(self._moments[index]),
                    work=[GpuOp(op.name[:_LONGEST_NAME], *span(op), op.lane) for op in launched],
                    operators=tuple(op.name.removeprefix(_BACKWARD_NODE)[:_LONGEST_NAME] for op in chain),
                    in_backward=in_backward,
                    forward_frame=forward,
                    operator=operator(call.operator) if launched else None,
                )
            )

        allocations, host_operators = list[Allocation](), list[HostOperator]()
        for time, address, size, within in details.allocations if details else ():
            if log.start <= (moment := self._to_host(time)) <= log.end:
                where = (frame_at(moment), *differentiated(self._chain(within))) if size > 0 else ()
                allocations.append(Allocation(moment - origin, address, size, *where))
        for record in self._host_operators(launching) if details else ():
            moment = self._to_host((record.start + record.end) // 2)
            if log.start <= moment <= log.end and (found := operator(record.correlation)):
                host_operators.append(HostOperator(found, frame_at(moment)))

        marker_calls = self._between(*log.end_marker_launch) if log.end_marker_launch else ()
        markers = [op for index in marker_calls for op in self._launched_by(self._calls[index])]
        return ProfiledCall(
            start=log.start - origin,
            end=log.end - origin,
            thread=self._thread,
            api_calls=calls,
            line_events=line_events(log.events) if with_line_events else [],
            end_marker=EndMarker(span(markers[0])[0], markers[0].lane) if markers else None,
            block_nanoseconds=log.block_nanoseconds,
            blocks=blocks,
            slow_lines=[
                FrameSpan(start - origin, end - origin, convert(raw))
                for (start, raw), (end, _) in itertools.pairwise(log.events if log.block_nanoseconds else [])
                if end - start > log.block_nanoseconds / 2
            ],
            clock_readings=line_events(log.clock_readings),
            phases=[(time - origin, phase) for time, phase in log.phases],
            held=log.held,
            allocations=allocations,
            host_operators=host_operators,
        )

    def _host_operators(self, launching: Collection[int]) -> Iterator[Record]:
        for correlation, (op, caller) in self._operators.items():
            is_long = op.name.startswith("aten::") and op.end - op.start > _NOTABLE_HOST_NANOSECONDS
            if op.name == _STORES_GRADIENT or (
                is_long
                and correlation not in launching
                and not any(outer.name.startswith("aten::") for outer in self._chain(caller))
            ):
                yield op

    def _between(self, start: int, end: int) -> range:
        return range(bisect_left(self._moments, start), bisect_right(self._moments, end))

    def _launched_by(self, call: Record) -> list[Record]:
        if call.name == QUEUE_FULL:
            return []
        if KERNEL_LAUNCH.match(call.name) and call.correlation not in self._work:
            raise IncompleteTraceError("the profiler recorded a launch without its kernel")
        return self._work.get(call.correlation, [])

    def _calibrate(self, calls: Sequence[Record], anchors: Sequence[tuple[int, int]]) -> Callable[[int], int]:
        """Maps the profiler's clock to the host's. Each anchor's launch lies between two host readings."""
        markers = [
            call
            for call in calls
            if KERNEL_LAUNCH.match(call.name)
            and any(MARKER_NAME in op.name for op in self._work.get(call.correlation, ()))
        ]
        if len(markers) < 2 * ANCHORS:
            raise IncompleteTraceError(
                "the profiler lost kernels" if self._work else "the profiler saw no kernels"
            )
        self._thread, offsets = markers[0].lane, []
        for ends in (slice(ANCHORS), slice(-ANCHORS, None)):
            pairs = list(zip(markers[ends], anchors[ends], strict=True))
            earliest = max(call.end - after for call, (_, after) in pairs)
            latest = min(call.start - before for call, (before, _) in pairs)
            if earliest > latest:
                raise IncompleteTraceError("the profiler's clock could not be matched with the host's")
            offsets.append((earliest + latest) // 2)
        first, last = markers[ANCHORS - 1].start, markers[-ANCHORS].start
        drift = (offsets[1] - offsets[0]) / (last - first)
        return lambda time: time - offsets[0] - round((time - first) * drift)

    def _with_unrecorded_launches(self, calls: list[Record]) -> list[Record]:
        """Adds the driver calls that the profiler leaves out, in the order of their correlation numbers."""
        known = sorted((call for call in calls if call.name != QUEUE_FULL), key=lambda call: call.correlation)
        numbers = [call.correlation for call in known]
        for correlation in self._work.keys() - set(numbers):
            op, index = self._work[correlation][0], bisect_left(numbers, correlation)
            if 0 < index < len(known):
                moment = max(known[index - 1].end, min(op.start, known[index].start))
                calls.append(op._replace(name="launch", start=moment, end=moment, lane=known[index].lane))
        return sorted(calls, key=lambda call: (call.start + call.end, call.correlation))

    def _read_operators(self, operators: list[Record]) -> None:
        self._operators: dict[int, tuple[Record, int]] = {}
        # When the forward operator ran: by its sequence number, and by each backward node's correlation.
        forward_moments: dict[int, int] = {}
        self._forward_moment_of: dict[int, int | None] = {}
        latest = None
        open_by_thread: dict[int, list[Record]] = defaultdict(list)
        for op in sorted(operators, key=lambda op: (op.start, -op.end)):
            # The profiler's notes on its own work are linked to an operator, as CUDA calls are.
            if op.operator or op.correlation <= 0 or op.name == WHOLE_CALL:
                continue
            enclosing = open_by_thread[op.lane]
            while enclosing and enclosing[-1].end <= op.start:
                enclosing.pop()
            self._operators.setdefault(op.correlation, (op, enclosing[-1].correlation if enclosing else 0))
            enclosing.append(op)
            if op.name.startswith(_BACKWARD_NODE):
                # A node with no operator of its own, such as AccumulateGrad, follows the one that fed it.
                latest = self._forward_moment_of[op.correlation] = forward_moments.get(op.sequence, latest)
            # Operators that make no node carry the next one's number, so the last to carry it made it.
            elif op.sequence >= 0 and not any(outer.name.startswith(_BACKWARD_NODE) for outer in enclosing):
                forward_moments[op.sequence] = self._to_host((op.start + op.end) // 2)

    def _chain(self, correlation: int) -> list[Record]:
        """Returns an operator and those that it runs within, outermost first."""
        chain: list[Record] = []
        while correlation in self._operators and len(chain) < len(self._operators):
            op, correlation = self._operators[correlation]
            chain.append(op)
        return chain[::-1]
