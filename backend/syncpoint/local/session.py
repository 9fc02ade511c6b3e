"""Takes the place of a worker: runs the measuring tasks in this process, and makes their results."""

import contextlib
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from syncpoint.contract.benchmark import BenchmarkSpec, Case
from syncpoint.contract.result import Note
from syncpoint.diagnose.result import build_result
from syncpoint.local.card import Card, Readings
from syncpoint.local.results import LocalResult
from syncpoint.measure import failure
from syncpoint.measure.live import placement
from syncpoint.measure.live.errors import raised_within
from syncpoint.measure.live.measurement import LiveMeasurement, borrowed_process, shared_flush
from syncpoint.measure.profile.watch import BenchmarkWatch
from syncpoint.measure.reporter import Reporter
from syncpoint.measure.tasks.measure import Measurement
from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol import codec, requests
from syncpoint.protocol.messages import Message, Noted, Observed, PhaseStarted
from syncpoint.protocol.observations import Outcome
from syncpoint.protocol.trace import Profile
from syncpoint.runner import gpu_lock

_LOCK_POLL_SECONDS = 0.2
_IN_PROCESS = (
    "This ran in your own process, and not a fresh one. Its threads, heap and caches are part of the "
    "figures, and the first call may not have been its first."
)
_ON_GPU = (
    "memory counts every tensor that this process has on the GPU. Two things cannot be put back: "
    "torch.cuda.max_memory_allocated() was reset, and a process that has been traced launches more slowly."
)
_TRACED = (
    "An earlier measurement traced this process, so wall, loop and host may be higher than in a new one."
)
_HOOKED = "A debugger, a profiler or a coverage tool was following Python, which makes it slower."

_measuring = threading.Lock()


class Session:
    has_traced = False

    def __init__(
        self, spec: BenchmarkSpec, placed: placement.Placement, card: Card, stack: contextlib.ExitStack
    ) -> None:
        self.spec, self.placed, self.card, self.stack, self.flush = spec, placed, card, stack, shared_flush()
        # Its code is never built, since the workloads are there already.
        self.benchmark = requests.Benchmark(
            requests.Snippet("", ""), {}, card.device.type, cold_l2=spec.l2 == "cold", work=spec.work()
        )
        on_gpu = card.device.type == "cuda"
        costs = [_IN_PROCESS, on_gpu and _ON_GPU, on_gpu and Session.has_traced and _TRACED]
        costs.append(bool(sys.gettrace() or sys.getprofile()) and _HOOKED)
        self.notes = [Note(kind="in_process", message=" ".join(one for one in costs if isinstance(one, str)))]
        self.notes += [Note(kind="device", message=placed.caveat)] if placed.caveat else []


@contextlib.contextmanager
def opened(workloads: Sequence[Workload], spec: BenchmarkSpec, device: object) -> Iterator[Session]:
    """Two sides are each called once first, so that what either keeps is there while both are measured."""
    if not _measuring.acquire(blocking=False):
        raise RuntimeError("A measurement is running in this process already, and a second would disturb it.")
    with contextlib.ExitStack() as stack:
        stack.callback(_measuring.release)
        stack.enter_context(borrowed_process())
        placed = placement.place(workloads, device, must_call=len(workloads) > 1)
        stack.enter_context(placement.current(placed.device))
        card = Card.of(placement.describe(placed.device))
        stack.enter_context(gpu_lock.exclusive(card.device, _waiting()))
        yield Session(spec, placed, card, stack)


def _waiting() -> Callable[[], None]:
    unsaid = ["Syncpoint is waiting for another measurement on this GPU to end."]

    def wait() -> None:
        if unsaid:
            print(unsaid.pop(), file=sys.stderr)
        time.sleep(_LOCK_POLL_SECONDS)

    return wait


class Side:
    """One callable's measurement. Making it takes the host's timings, and `finish` takes the rest."""

    def __init__(self, session: Session, workload: Workload, position: int, name: str) -> None:
        self._session, self._workload, self._outcome = session, workload, Outcome()
        self._spec = spec = session.spec.model_copy(update={"name": name})
        self._readings, placed = Readings(session.card.device), session.placed
        task = requests.Measure(session.benchmark, spec.budget, spec.diagnose, False, math.inf, 1)
        reporter = Reporter(self._receive)
        watch = session.stack.enter_context(BenchmarkWatch(task, reporter, Measurement.first_call))
        self._measurement = LiveMeasurement(
            task, reporter, watch, workload, placed.device, placed.first_calls[position], session.flush
        )
        with self._readings.taken():
            self._measurement.run()

    def finish(self) -> LocalResult:
        try:
            with self._readings.taken():
                self._measurement.finish()
        except Exception as error:
            # A fault in the diagnosis itself must not lose the timings.
            if self._outcome.phase != "diagnose" or raised_within(error, self._workload):
                raise
            self._outcome.failure = failure.describe(error)
        card, readings = self._session.card, self._readings
        peaks = card.peaks() if isinstance(self._outcome.observations.profile, Profile) else None
        result, timeline = build_result(
            Case(self._spec, {}), card.device, self._outcome, readings.all, readings.max_sm_mhz, peaks
        )
        result.notes += self._session.notes
        # The caller's generators were left as they were.
        del result.environment["seed"]
        return LocalResult.of(result, timeline)

    def _receive(self, line: str) -> None:
        outcome = self._outcome
        message: Message = codec.loads(Message, line)
        match message:
            case PhaseStarted(phase):
                outcome.phase = phase
                self._readings.enter(phase)
                Session.has_traced |= phase == "trace"
            case Observed(observations):
                outcome.observations = outcome.observations.merged(observations)
            case Noted(note):
                outcome.notes.append(note)
