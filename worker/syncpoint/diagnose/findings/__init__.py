"""Runs the detectors of findings. Each kind in `contract.findings.KINDS` has a module of its name here."""

import dataclasses
import importlib
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypedDict

from syncpoint.contract.diagnosis import Finding
from syncpoint.contract.findings import KINDS, LARGE_SAVING, Rank
from syncpoint.contract.result import Metric
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.conditions import GpuReading
from syncpoint.protocol.observations import Observations
from syncpoint.protocol.trace import Line


@dataclass(frozen=True)
class Context:
    """Everything that a detector may use."""

    observed: Observations
    readings: Sequence[GpuReading]
    # All but `stalls`.
    metrics: dict[str, Metric]
    # None on a CPU, with diagnose off, and if the profiler failed.
    analysis: Analysis | None
    # Those of the kinds that come earlier in `KINDS`.
    earlier: Sequence[Finding] = ()

    @property
    def unit(self) -> str:
        return "step" if self.observed.script else "call"

    def found(self, *kinds: str) -> Finding | None:
        return next((finding for finding in self.earlier if finding.kind in kinds), None)


_Detector = Callable[[Context], list[Finding]]


class Location(TypedDict):
    file: str | None
    line: int | None


def located(line: Line | None) -> Location:
    return Location(file=line.file, line=line.number) if line else Location(file=None, line=None)


def detect_all(context: Context) -> list[Finding]:
    """Returns the findings by their rank, and within a rank by what a fix could save."""
    found: list[Finding] = []
    for kind in KINDS:
        try:
            detect: _Detector = importlib.import_module(f"{__name__}.{kind}").detect
            found += detect(dataclasses.replace(context, earlier=tuple(found)))
        except Exception:
            # A diagnosis that lacks a detector's findings would pass for clean, so the caller must drop it.
            if context.analysis:
                raise
            logging.getLogger(__name__).exception("the detector of %s failed", kind)
    large = LARGE_SAVING * context.analysis.times.period if context.analysis else math.inf

    def order(finding: Finding) -> tuple[Rank, float]:
        rank, saving = KINDS[finding.kind].rank, finding.saving or 0
        return min(rank, Rank.LARGE_SAVING) if saving >= large else rank, -saving

    return sorted(found, key=order)
