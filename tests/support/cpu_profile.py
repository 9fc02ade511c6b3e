"""Profiles a call on the CPU as if it were a GPU, so that real operators reach the analysis without one."""

import time
from types import SimpleNamespace

from torch.autograd.profiler import profile, record_function

from syncpoint.measure.profile.attribution import ANCHORS, FrameTable, HostLog, Session
from syncpoint.measure.profile.operators import WHOLE_CALL, OperatorDetails
from syncpoint.measure.timers.kernel_trace import read_records
from syncpoint.measure.timers.trace_reading import MARKER_NAME, Record
from syncpoint.protocol import codec
from syncpoint.protocol.trace import ProfiledCall

_MILLISECOND = 10**6


def profiled_call(call, launching):
    """Each operator that is named in `launching`, without "aten::", gets one kernel."""
    with (
        profile(use_kineto=True, record_shapes=True, profile_memory=True) as session,
        record_function(WHOLE_CALL),
    ):
        start = time.time_ns() - _MILLISECOND
        call()
        end = time.time_ns() + _MILLISECOND
    records, anchors = read_records(session.kineto_results, with_operators=True), []

    def launch(moment, kernel, operator=0):
        number = 10**6 + len(records)
        records.append(Record(number, "cudaLaunchKernel", False, moment + 1, moment + 2, 1, operator))
        records.append(Record(number, kernel, True, moment + 2, moment + 10**9, 7))

    for record in list(records):
        if record.name.removeprefix("aten::") in launching:
            launch(record.start, record.name, record.correlation)
    for first in (start - _MILLISECOND, end + _MILLISECOND):
        for moment in range(first, first + 10 * ANCHORS, 10):
            launch(moment, MARKER_NAME)
            anchors.append((moment, moment + 3))
    frames = FrameTable(SimpleNamespace())
    details = OperatorDetails(session.kineto_results, "cpu")
    joined = Session(records, anchors, frames).join(HostLog(start, end, []), start, False, details)
    return codec.loads(ProfiledCall, codec.dumps(joined))
