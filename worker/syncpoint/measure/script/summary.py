"""Turns what was recorded about a script into observations."""

import contextlib
import itertools
import statistics
import sys
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence

import torch

from syncpoint.measure.profile.attribution import FrameTable
from syncpoint.measure.script.sampler import StackSample
from syncpoint.measure.script.step_log import Change, Mark, Source
from syncpoint.measure.timers import warmup
from syncpoint.protocol.script import MOST_STEPS, Sample, Step, Steps
from syncpoint.protocol.trace import NANOSECOND, StackFrame


def compilation_seconds() -> float:
    """This rests on a private part of torch. Without it, compiling still counts as start-up."""
    with contextlib.suppress(KeyError, AttributeError):
        return float(sys.modules["torch._dynamo.utils"].calculate_time_spent()["total_wall_time"])
    return 0.0


def whole_script(samples: Sequence[StackSample], frames: FrameTable) -> list[Sample]:
    return _samples([(0, sample, False) for sample in samples], frames)


class StepSummary:
    def __init__(self, source: Source, changes: Sequence[Change], steady: range, started: int) -> None:
        """`steady` are positions in the source's steps, and `started` is when the script began."""
        self._source, self._changes, self._steady, self._started = source, changes, steady, started
        self._spans = source.steps[steady.start : steady.stop]
        used = [
            {change.source for change in self._within(span) if change.phase in ("data", "restart")}
            for span in source.steps[max(0, steady.start - 1) : steady.stop]
        ]
        used = [set(), *used, set()] if not steady.start else [*used, set()]
        # An evaluation's DataLoader runs within one step, and the steps' own goes on into the next.
        self._own = [used[at] & (used[at - 1] | used[at + 1]) for at in range(1, len(used) - 1)]
        self._waits = Counter[Source]()

    def steps(self) -> Steps:
        source = self._source
        if source.steps[-1][1].event:
            torch.cuda.synchronize()
        steady = [self._step(span, own) for span, own in zip(self._spans, self._own, strict=True)]
        warm_up = [_seconds(*span) for span in source.steps[: self._steady.start][:MOST_STEPS]]
        first_end = source.steps[0][0]
        began = first_end.nanoseconds if source.kind == "line" else self._first_steps_start()
        if source.kind != "line":
            warm_up.insert(0, (first_end.nanoseconds - began) * NANOSECOND)
        ends = [[change.ended for change in self._within(span) if change.ended] for span in self._spans]

        def usual(kind: str | None) -> int:
            return statistics.median_low([sum(one.kind == kind for one in ended) for ended in ends])

        loader = max((one for one in self._waits if one.loader), key=self._waits.__getitem__, default=None)
        assert source.kind
        return Steps(
            source.kind,
            source.name,
            source.line,
            start_up=(began - self._started) * NANOSECOND,
            warm_up=warm_up,
            steady=steady,
            is_settled=not warmup.drifts([step.seconds for step in steady]),
            optimizer_steps=usual("optimizer"),
            backward_passes=usual(None),
            batches=usual("loader"),
            loader=loader.loader if loader else None,
            loader_line=loader.line if loader else None,
        )

    def samples(self, samples: Sequence[StackSample], frames: FrameTable) -> list[Sample]:
        starts, placed = [began.nanoseconds for began, _ in self._spans], []
        for sample in samples:
            step = bisect_right(starts, sample.nanoseconds) - 1
            if step >= 0 and sample.nanoseconds <= self._spans[step][1].nanoseconds:
                placed.append((step, sample, sample.source in self._own[step]))
        return _samples(placed, frames)

    def _within(self, span: tuple[Mark, Mark]) -> Sequence[Change]:
        return self._changes[span[0].changes : span[1].changes]

    def _step(self, span: tuple[Mark, Mark], own: set[Source | None]) -> Step:
        began, ended = span
        before = self._changes[began.changes - 1] if began.changes else Change(0, "other", None)
        changes = [before._replace(nanoseconds=began.nanoseconds), *self._within(span)]
        changes.append(Change(ended.nanoseconds, "other", None))
        phases = defaultdict[str, float](float)
        for change, following in itertools.pairwise(changes):
            nanoseconds, phase = following.nanoseconds - change.nanoseconds, change.phase
            if phase in ("data", "restart"):
                if change.source and change.source in own:
                    self._waits[change.source] += nanoseconds
                else:
                    phase = "other"
            phases[phase] += nanoseconds * NANOSECOND
        kinds = Counter(change.ended.kind for change in changes[1:] if change.ended)
        return Step(_seconds(began, ended), model_calls=kinds["model"] - kinds[None], **phases)

    def _first_steps_start(self) -> int:
        """Nothing marks it, so the first step is taken to pass through as many hooks as a usual one."""
        usual = statistics.median_low(ended.changes - began.changes for began, ended in self._spans)
        return self._changes[max(0, self._source.steps[0][0].changes - usual)].nanoseconds


def _seconds(began: Mark, ended: Mark) -> float:
    if began.event and ended.event:
        return max(float(began.event.elapsed_time(ended.event)) / 1e3, NANOSECOND)
    return (ended.nanoseconds - began.nanoseconds) * NANOSECOND


def _samples(placed: Sequence[tuple[int, StackSample, bool]], frames: FrameTable) -> list[Sample]:
    """Joins the samples that saw the same in one step."""
    seconds = defaultdict[tuple[int, StackFrame, bool], float](float)
    for step, sample, is_loading in placed:
        if frame := frames.convert(sample.frame):
            seconds[step, frame, is_loading] += sample.waited * NANOSECOND
    return [Sample(step, time, frame, is_loading) for (step, frame, is_loading), time in seconds.items()]
