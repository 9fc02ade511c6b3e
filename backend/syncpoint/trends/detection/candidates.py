"""Places that might be steps. Generous, since each is judged afterwards."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from syncpoint.trends.detection.fit import BLOCK, SHORTEST_LEVEL, sharper_edge
from syncpoint.trends.detection.robust import DUST, Floats, clip, correlation, ranks

# Longer spans are scanned in overlapping pieces, which keeps the cost linear.
LONGEST_SCAN = 400
SCAN_OVERLAP = 40
SHORTEST_SCAN = 9
# Twice the log-likelihood that a split must gain over the best line. Correlated noise needs more, or its
# many weak splits would all be judged and dropped.
SPLIT_GAIN = 8.0
GAIN_FOR_CORRELATION = 32.0
SLOPE_COST = 5.0
# A jump is this many times the usual move between the points around it.
JUMP_MOVES = 2.0
JUMP_CONTEXT = 15


def propose(values: Floats) -> list[int]:
    """Jumps, then binary segmentation of what lies between them."""
    gain = SPLIT_GAIN + GAIN_FOR_CORRELATION * correlation(values)
    found = _jumps(values)
    spans = list(pairwise([0, *found, len(values)]))
    while spans:
        for start, stop in _pieces(*spans.pop()):
            if split := _best_split(ranks(values[start:stop]), gain):
                found.append(start + split)
                spans += [(start, start + split), (start + split, stop)]
    return sorted(set(found))


def propose_between(values: Floats, cuts: list[int]) -> list[int]:
    """A second chance for steps hemmed in by false candidates, taken for slopes or hidden in two levels."""
    found = set()
    for span in pairwise(cuts):
        for start, stop in _pieces(*span):
            piece = values[start:stop]
            split = _best_split(_without_extremes(piece), SPLIT_GAIN, sloping=False)
            if split := split or BLOCK * _best_split(ranks(sharper_edge(piece)), SPLIT_GAIN):
                found.add(start + split)
    return sorted(found)


def _pieces(start: int, stop: int) -> Iterator[tuple[int, int]]:
    while stop - start > LONGEST_SCAN:
        yield start, start + LONGEST_SCAN
        start += LONGEST_SCAN - 2 * SCAN_OVERLAP
    if stop - start >= SHORTEST_SCAN:
        yield start, stop


def _without_extremes(values: Floats) -> Floats:
    """Unlike ranks, this keeps how far a new level lies, which tells much when it has few points."""
    ordered = np.sort(values)
    spikes = max(SHORTEST_LEVEL - 1, len(values) // 10)
    return clip(values, ordered[spikes], ordered[-1 - spikes])


def _jumps(values: Floats) -> list[int]:
    """Where three points lie well clear of the three before. Ranks are blind to how far."""
    trios = np.stack([values[:-2], values[1:-1], values[2:]])
    low, high = trios.min(axis=0), trios.max(axis=0)
    clearance = np.maximum(low[3:] - high[:-3], low[:-3] - high[3:])
    moves = np.abs(np.diff(values))
    jumps = []
    for index in (np.flatnonzero(clearance > DUST) + 3).tolist():
        nearby = np.sort(moves[max(0, index - JUMP_CONTEXT) : index + JUMP_CONTEXT])
        if clearance[index - 3] > JUMP_MOVES * nearby[len(nearby) * 2 // 3]:
            jumps.append(index)
    return jumps


def _best_split(values: Floats, gain: float, *, sloping: bool = True) -> int:
    """The split that best explains the values, with or without a slope; 0 if none does so well enough."""
    count = len(values)
    if count < SHORTEST_SCAN or values.max() - values.min() <= DUST:
        return 0
    centred = values - values.sum() / count
    splits = np.arange(SHORTEST_LEVEL, count - SHORTEST_LEVEL + 1)
    sums = centred.cumsum()[splits - 1]
    step_norm = splits * (count - splits) / count
    # The sums of squares that are left without a step, and with one at each split.
    without = flat = centred @ centred
    with_step = flat - sums**2 / step_norm
    if sloping:
        time = np.arange(count) - (count - 1) / 2
        time_norm = time @ time
        slope = centred @ time / time_norm
        overlap = step_norm * (count / 2)
        line = flat - slope**2 * time_norm
        if line <= DUST * flat:
            return 0  # Each value is beyond the last, so all that a split could explain is rounding error.
        step_on_line = line - (sums + slope * overlap) ** 2 / (step_norm - overlap**2 / time_norm)
        penalty = math.exp(SLOPE_COST / count)
        without, with_step = min(flat, line * penalty), np.minimum(with_step, step_on_line * penalty)
    best = with_step.argmin()
    return int(splits[best]) if with_step[best] * math.exp(gain / count) < without else 0
