"""All that has been measured of two sides. Each list has an entry for each round, the baseline first."""

from dataclasses import dataclass, field
from typing import Any

from syncpoint.compare import ratios
from syncpoint.compare.ratios import Level, Paired
from syncpoint.contract.result import CLOCKS, Result

# A turn's `wall` and `host`.
Turn = dict[str, float]
TURN_CLOCKS = ("wall", "host")


@dataclass
class Evidence:
    baseline: Result
    candidate: Result
    # From processes that each had the device to itself. The two results are the first round.
    levels: dict[str, list[tuple[Level, Level]]] = field(default_factory=dict)
    memory: list[tuple[int, int]] = field(default_factory=list)
    turns: dict[str, list[Paired]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        old, new = self.baseline.metrics, self.candidate.metrics
        for name in CLOCKS:
            if name in old and name in new:
                self.levels[name] = [(_level(name, self.baseline), _level(name, self.candidate))]
        if "memory" in old and "memory" in new:
            self.memory.append((int(old["memory"].median), int(new["memory"].median)))

    def add_turns(self, baseline: list[Turn], candidate: list[Turn]) -> None:
        for name in TURN_CLOCKS:
            times = ([turn[name] for turn in side] for side in (baseline, candidate))
            self.turns.setdefault(name, []).append(ratios.paired(*times))

    def add_alone(self, baseline: dict[str, Any], candidate: dict[str, Any]) -> None:
        """Takes each side's `memory`, and its samples of any clocks."""
        for name in self.levels.keys() & baseline.keys() & candidate.keys():
            self.levels[name].append((ratios.level(baseline[name]), ratios.level(candidate[name])))
        if self.memory:
            self.memory.append((baseline["memory"], candidate["memory"]))


def _level(name: str, result: Result) -> Level:
    metric = result.metrics[name]
    # The same estimate as in further rounds, where the samples are at hand.
    if name == "busy" and metric.samples:
        return ratios.level(metric.samples)
    return ratios.level_between(metric.median, metric.low, metric.high)
