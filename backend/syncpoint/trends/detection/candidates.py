"""Places that might be steps. Generous, since each is judged afterwards."""

import numpy as np

from syncpoint.trends.detection.robust import Floats, ranks

SHORTEST_LEVEL = 3
LONGEST_SCAN = 400
SCAN_OVERLAP = 40
SPLIT_GAIN = 8.0
SLOPE_COST = 5.0
JUMP_CONTEXT = 15
JUMP_SIZE = 2.0


def propose(values: Floats) -> list[int]:
    jumps = _jumps(values)
    found = set(jumps)
    spans = list(zip([0, *jumps], [*jumps, len(values)], strict=True))
    while spans:
        start, stop = spans.pop()
        if stop - start > LONGEST_SCAN:
            middle = (start + stop) // 2
            spans += [(start, middle + SCAN_OVERLAP), (middle - SCAN_OVERLAP, stop)]
        elif split := _best_split(values[start:stop]):
            found.add(start + split)
            spans += [(start, start + split), (start + split, stop)]
    return sorted(found)


def _jumps(values: Floats) -> list[int]:
    """Where three points all lie well clear of the three before: ranks are blind to how far."""
    trios = np.stack([values[:-2], values[1:-1], values[2:]])
    low, high = trios.min(axis=0), trios.max(axis=0)
    clearance = np.maximum(low[3:] - high[:-3], low[:-3] - high[3:])
    moves = np.abs(np.diff(values))
    jumps = []
    for index in np.flatnonzero(clearance > 0) + 3:
        nearby = np.sort(moves[max(0, index - JUMP_CONTEXT) : index + JUMP_CONTEXT])
        if clearance[index - 3] > JUMP_SIZE * nearby[len(nearby) * 2 // 3]:
            jumps.append(int(index))
    return jumps


def _best_split(values: Floats) -> int | None:
    """The split that best explains the ranks, if it does so better than a flat or a sloping line."""
    count = len(values)
    if count < 3 * SHORTEST_LEVEL:
        return None
    ranked = ranks(values)
    total = ranked @ ranked
    if total == 0:
        return None
    time = np.arange(count) - (count - 1) / 2
    time_norm = time @ time
    slope = ranked @ time / time_norm
    splits = np.arange(SHORTEST_LEVEL, count - SHORTEST_LEVEL + 1)
    sums = ranked.cumsum()[splits - 1]
    overlap = splits * (count - splits) / 2
    step_norm = overlap * (2 / count)
    sloping = (total - slope**2 * time_norm) * np.exp(SLOPE_COST / count)
    beside_slope = (sums + slope * overlap) ** 2 / (step_norm - overlap**2 / time_norm)
    left_over = np.minimum(total - sums**2 / step_norm, sloping - beside_slope * np.exp(SLOPE_COST / count))
    best = left_over.argmin()
    return int(splits[best]) if left_over[best] * np.exp(SPLIT_GAIN / count) < min(total, sloping) else None
