"""Gives each gated metric a verdict, and says which further rounds could make the verdicts clearer."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from syncpoint.compare import kernels, memory, noise, packages, ratios, stalls, work
from syncpoint.compare.measurements import INTERLEAVED_METRICS, SOLO_METRICS, Measurements
from syncpoint.contract.comparison import (
    Comparison,
    KernelChange,
    MemoryChange,
    Method,
    MetricChange,
    StallChange,
    Verdict,
    overall,
)
from syncpoint.contract.gate import Thresholds
from syncpoint.contract.metrics import METRICS, Direction, timing_of
from syncpoint.contract.result import Result
from syncpoint.report.environment import comparison_warnings

# Processes on each side. A workload that differs widely between processes may not show it in two.
_FEWEST_FOR_A_CHANGE = 3
# cuDNN's autotuner can choose other kernels in each process.
_MORE_IF_AUTOTUNED = 2
MOST_PROCESSES = 12


class NextRound(NamedTuple):
    kind: Literal["interleaved", "solo"]
    # Whether there is no verdict without it. Otherwise it only narrows an interval.
    is_required: bool


class Decision(NamedTuple):
    verdict: Verdict
    # Whether the whole interval is on one side of the threshold.
    is_conclusive: bool


def decide(ratio: float, low: float, high: float, threshold: float, better: Direction = "lower") -> Decision:
    """Reports a change if the ratio is beyond the threshold and its whole interval is beyond half of it."""
    limit, half = 1 + threshold, 1 + threshold / 2
    if 1 / limit < low and high < limit:
        return Decision("same", True)
    if ratio > limit and low > half:
        return Decision("slower" if better == "lower" else "faster", low > limit)
    if ratio < 1 / limit and high < 1 / half:
        return Decision("faster" if better == "lower" else "slower", high < 1 / limit)
    return Decision("unsure", False)


def of_stored(
    baseline: Result, candidate: Result, thresholds: Thresholds, allowed_stalls: Sequence[str] = ()
) -> Comparison:
    """Compares two results that were measured separately. Both must have metrics."""
    return Judgement(Measurements(baseline, candidate), thresholds, allowed_stalls, "stored").comparison


class Judgement:
    def __init__(
        self, measured: Measurements, thresholds: Thresholds, allowed_stalls: Sequence[str], method: Method
    ) -> None:
        self._measured, self._thresholds, self._method = measured, thresholds, method
        self._old, self._new = self._sides = measured.baseline, measured.candidate
        self._next_rounds: list[NextRound] = []
        self._warnings = comparison_warnings(*self._sides)
        self._has_surely_failed = False
        # Whether something looks slower, but in too few processes to count.
        self.has_unconfirmed_slowdown = False
        # Why a side has no kernel trace, if `busy` is gated and therefore needs one.
        self.why_untraced: str | None = None
        changes = {name: change for name in METRICS if (change := self._change(name))}
        stall_changes, stall_verdict = self._stalls(allowed_stalls)
        if "stalls" in changes:
            changes["stalls"].verdict = stall_verdict
        verdicts = {
            name: changes[name].verdict if name in changes else self._missing(name) for name in METRICS
        }
        # A stall that has gone, or less memory, makes no call faster.
        verdict = overall(
            "same" if verdict == "faster" and METRICS[name].is_exact else verdict
            for name, verdict in (verdicts | {"stalls": stall_verdict}).items()
        )
        self.comparison = Comparison(
            verdict=verdict or "unsure",
            method=method,
            metrics=changes,
            kernels=self._kernels(changes.get("busy")),
            stalls=stall_changes,
            memory=self._memory(changes.get("memory")),
            packages=packages.compare(*self._sides),
            warnings=self._warnings,
        )

    def next_rounds(self) -> list[NextRound]:
        """Lists the required rounds first. Once the gate has failed, no other interval needs narrowing."""
        wanted = [one for one in self._next_rounds if one.is_required or not self._has_surely_failed]
        return sorted(wanted, key=lambda one: not one.is_required)

    def _change(self, name: str) -> MetricChange | None:
        if name == "stalls" and not stalls.are_counted_alike(*self._sides):
            return None
        if not (all(name in one.metrics for one in self._sides) and work.is_comparable(name, *self._sides)):
            return None
        if name in self._measured.exact:
            return self._exact(name)
        return self._timed(name) if timing_of(name) in self._measured.solo else None

    def _timed(self, name: str) -> MetricChange:
        ratio = self._measured.ratio(name)
        change = MetricChange(**ratio._asdict(), ratio=ratio.value)
        if threshold := self._thresholds.fraction(name):
            decision = decide(ratio.value, ratio.low, ratio.high, threshold, METRICS[name].direction)
            self._gate(name, change, decision, threshold, self._can_narrow(timing_of(name), ratio, threshold))
        return change

    def _can_narrow(self, timing: str, ratio: ratios.Ratio, threshold: float) -> bool:
        """Says no if the noise floor exceeds the threshold, and a few rounds showed no large change."""
        if timing in self._measured.interleaved or ratio.processes < _FEWEST_FOR_A_CHANGE:
            return True
        margin = ratios.narrowest_margin(noise.solo(timing, self._new), MOST_PROCESSES)
        return margin < 1 + threshold or max(ratio.value, 1 / ratio.value) > margin

    def _exact(self, name: str) -> MetricChange:
        """Gives the range over calls and over rounds, since peak memory can depend on a round's length."""
        rounds, spec = self._measured.exact[name], METRICS[name]
        before, after = (one.metrics[name] for one in self._sides)
        pairs = [*rounds, (before.high, after.low), (before.low, after.high)]
        each = [_quotient(new, old) for old, new in pairs]
        ratio, low, high = (None if math.isinf(one) else one for one in (each[0], min(each), max(each)))
        change = MetricChange(
            baseline=before.median,
            candidate=after.median,
            ratio=ratio,
            low=low,
            high=high,
            processes=len(rounds),
        )
        if threshold := self._thresholds.fraction(name):
            each = [
                _quotient(new, old) if abs(new - old) >= spec.smallest_change else 1 for old, new in pairs
            ]
            decision = decide(each[0], min(each), max(each), threshold, spec.direction)
            # Further rounds can only widen a range.
            self._gate(name, change, decision, threshold, can_narrow=False)
        return change

    def _gate(
        self, name: str, change: MetricChange, decision: Decision, threshold: float, can_narrow: bool
    ) -> None:
        """Sets the verdict, which is `unsure` while it rests on too few processes, and asks for rounds."""
        is_interleaved = timing_of(name) in INTERLEAVED_METRICS
        has_rounds = self._method in ("turns", "apart")
        can_repeat = has_rounds and (is_interleaved or timing_of(name) in SOLO_METRICS)
        fewest_for_same = 2 if is_interleaved else 1
        fewest = fewest_for_same if decision.verdict in ("same", "unsure") else _FEWEST_FOR_A_CHANGE
        if any(one.environment.get("cudnn_benchmark") for one in self._sides):
            fewest += _MORE_IF_AUTOTUNED
        has_too_few = can_repeat and change.processes < fewest
        change.threshold, change.verdict = threshold, "unsure" if has_too_few else decision.verdict
        self.has_unconfirmed_slowdown |= has_too_few and decision.verdict == "slower"
        self._has_surely_failed |= change.verdict == "slower" and decision.is_conclusive
        is_worth_narrowing = can_narrow and not decision.is_conclusive and change.processes < MOST_PROCESSES
        if has_too_few or (can_repeat and is_worth_narrowing):
            self._next_rounds.append(NextRound("interleaved" if is_interleaved else "solo", has_too_few))

    def _missing(self, name: str) -> Verdict | None:
        """Judges a metric that a side lacks. A gate that could not see it has not ruled out a regression."""
        is_irrelevant = METRICS[name].needs_gpu and all(map(_does_no_gpu_work, self._sides))
        if is_irrelevant or not self._thresholds.fraction(name):
            return None
        reason = (
            self._old.unmeasured.get(name)
            or self._new.unmeasured.get(name)
            or "It was not measured for both the baseline and the new code."
        )
        untraced = [one for one in self._sides if one.device_type == "cuda" and "launches" not in one.metrics]
        if name == "busy" and untraced:
            self.why_untraced = untraced[0].unmeasured.get(name) or "There was no kernel trace."
        self._warnings.append(f"{name} could not be compared. {reason}")
        return "unsure"

    def _stalls(self, allowed: Sequence[str]) -> tuple[list[StallChange], Verdict | None]:
        if "cpu" in (self._old.device_type, self._new.device_type):
            return [], None
        changes, verdict = stalls.compare(self._old, self._new, allowed)
        if not stalls.are_counted_alike(self._old, self._new):
            self._warnings.append("Stalls could not be compared, since only one side has a diagnosis.")
        elif not (self._old.diagnosis and self._new.diagnosis):
            self._warnings.append("Stalls were compared only by their number, since a side has no diagnosis.")
        if self._thresholds.stalls is False:
            return changes, None
        self._has_surely_failed |= verdict == "slower"
        return changes, verdict

    def _kernels(self, busy: MetricChange | None) -> list[KernelChange]:
        if not (self._old.diagnosis and self._new.diagnosis):
            return []
        is_significant = busy and not (busy.low or 0) <= 1 <= (busy.high or 0) and busy.verdict != "same"
        added = busy.candidate - busy.baseline if busy and is_significant else 0
        return kernels.compare(self._old.diagnosis, self._new.diagnosis, added)

    def _memory(self, metric: MetricChange | None) -> MemoryChange | None:
        if not (self._old.diagnosis and self._new.diagnosis and metric and memory.has_changed(metric)):
            return None
        return memory.compare(self._old.diagnosis, self._new.diagnosis, metric.candidate - metric.baseline)


def _does_no_gpu_work(result: Result) -> bool:
    launches = result.metrics.get("launches")
    return result.device_type == "cpu" or bool(launches and not launches.median)


def _quotient(new: float, old: float) -> float:
    return new / old if old else math.inf if new else 1.0
