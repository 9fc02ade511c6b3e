"""Finds work that only some steps have: a step is slow, and the script was where it usually is not."""

import itertools
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from syncpoint.contract.script import PeriodicKind, PeriodicWork
from syncpoint.protocol.script import ALWAYS_SEEN_SECONDS, SAMPLE_SECONDS, Sample, Step
from syncpoint.protocol.trace import StackFrame

# A step is slow if it is above the median by this share, by this many median deviations, and by this time.
_SLOW_SHARE, _SLOW_DEVIATIONS, _SLOW_SECONDS = 0.1, 4, 0.002
# The samples at an unusual place must account for this share of a step's extra time.
_EXPLAINED_SHARE = 0.4
# Any line can be slow now and then, as when the host is busy. Work of no known kind counts only if it has
# come this often at even distances, or is this long.
_FEWEST_REGULAR, _LONG_SECONDS = 3, 0.25
# An epoch's restart can be too short to make its step slow. It is listed from this share on.
_NOTABLE_RESTART_SHARE = 0.001
_ALIKE_RATIO, _KEPT_RHYTHM_SHARE = 2, 0.8

# Nothing but the names in its stack says that a piece of code saves or logs.
_CHECKPOINT = re.compile(r"torch/serialization|safetensors/|torch\.save|save_?(checkpoint|pretrained|model)")
_LOGGING = re.compile(
    r"(?<![a-z])(print|logger|logging|wandb|tensorboard|tqdm)(?![a-z])|\.log(_dict|_metrics)?$"
)
_MODULE_CALL, _LOADER_FOLDER = "Module._call_impl", "torch/utils/data/"


class _Place(NamedTuple):
    kind: PeriodicKind
    # The outermost frame that no ordinary step was seen in.
    frame: StackFrame


def find(steps: Sequence[Step], samples: Sequence[Sample]) -> list[PeriodicWork]:
    """Returns the costliest first."""
    total, extra = sum(step.seconds for step in steps), _extra_seconds(steps)
    usual_calls = statistics.median_low(step.model_calls for step in steps)
    evaluating = {position for position in extra if steps[position].model_calls > usual_calls}
    costs = _costs(extra, evaluating, [sample for sample in samples if not sample.is_loading])
    taken = {step for by_step in costs.values() for step in by_step}
    unexplained = {step: time for step, time in extra.items() if step not in taken}
    found = []
    for place, by_step in costs.items():
        work = _work(place.kind, place.frame, by_step | _unseen(by_step, unexplained, len(steps)), total)
        if place.kind != "other" or _is_regular(work) or work.seconds >= _LONG_SECONDS:
            found.append(work)
    restarts = {position: step.restart for position, step in enumerate(steps) if step.restart}
    if 0 < len(restarts) < len(steps) and sum(restarts.values()) >= _NOTABLE_RESTART_SHARE * total:
        found.append(_work("restart", None, restarts, total))
    return sorted(found, key=lambda work: -work.share)


def _extra_seconds(steps: Sequence[Step]) -> dict[int, float]:
    """Returns each slow step's time above the usual, other than for its data. Workers deliver in bursts."""
    usual_data = statistics.median(step.data for step in steps)
    times = [step.seconds - step.restart - max(0.0, step.data - usual_data) for step in steps]
    # The lower one, so that work on every other step is seen.
    usual = statistics.median_low(times)
    deviation = statistics.median(usual - time for time in times if time <= usual)
    least = max(_SLOW_SHARE * usual, _SLOW_DEVIATIONS * deviation, _SLOW_SECONDS)
    return {position: time - usual for position, time in enumerate(times) if time - usual > least}


def _costs(
    extra: dict[int, float], evaluating: set[int], samples: Sequence[Sample]
) -> dict[_Place, dict[int, float]]:
    """`evaluating` are the steps that call a model more often than usual."""
    usual = {frame for sample in samples if sample.step not in extra for frame in sample.frame.stack}
    unusual, calling_a_model = defaultdict[int, list[tuple[StackFrame, Sample]]](list), set[StackFrame]()
    for sample in samples:
        if frame := next((one for one in sample.frame.stack if one not in usual), None):
            unusual[sample.step].append((frame, sample))
            # An evaluation may spend so long on its data that no sample sees its model.
            within = sample.frame.stack[len(frame.stack) :]
            if any(one.function == _MODULE_CALL or one.file.startswith(_LOADER_FOLDER) for one in within):
                calling_a_model.add(frame)
    costs = defaultdict[_Place, dict[int, float]](lambda: defaultdict(float))
    for step, all_seen in unusual.items():
        seen = _less_the_wait(all_seen, extra[step])
        if (explained := sum(sample.seconds for _, sample in seen)) >= _EXPLAINED_SHARE * extra[step]:
            # A sample stands for more time than brief work takes, and a step may have other delays too.
            scale = min(extra[step], explained + SAMPLE_SECONDS) / explained
            for frame, sample in seen:
                kind = _named_kind(frame, sample.frame)
                is_in_a_model = frame in calling_a_model and kind != "checkpoint"
                if step in evaluating and (is_in_a_model or kind == "other"):
                    kind = "evaluation"
                costs[_Place(kind, frame)][step] += sample.seconds * scale
    return _joined(costs)


def _less_the_wait(
    seen: Sequence[tuple[StackFrame, Sample]], extra: float
) -> list[tuple[StackFrame, Sample]]:
    """A host that is ahead of the GPU first waits for earlier steps' work, which adds nothing to this one."""
    kept, left = list[tuple[StackFrame, Sample]](), extra + SAMPLE_SECONDS
    for frame, sample in reversed(seen):
        # Not the last of a long wait, which only the spacing of the samples would let in.
        if left >= sample.seconds or left > 2 * SAMPLE_SECONDS or not kept:
            kept.append((frame, sample._replace(seconds=min(sample.seconds, left))))
        left -= sample.seconds
    return kept


def _named_kind(unusual: StackFrame, innermost: StackFrame) -> PeriodicKind:
    # Not the unusual frame's own function, which ordinary steps run too.
    within = innermost.stack[len(unusual.stack) :]
    names = [f"{frame.file} {frame.function}" for frame in within]
    names += [frame.code for frame in (unusual, *within) if frame.is_users]
    if any(map(_CHECKPOINT.search, names)):
        return "checkpoint"
    return "logging" if any(map(_LOGGING.search, names)) else "other"


def _joined(costs: dict[_Place, dict[int, float]]) -> dict[_Place, dict[int, float]]:
    """Joins the lines of one piece of work, under the costliest: they come in the same steps."""
    joined: dict[_Place, dict[int, float]] = {}
    for place in sorted(costs, key=lambda place: -sum(costs[place].values())):
        alike = (
            other
            for other in joined
            if (place.kind == other.kind != "other" and place.frame.caller is other.frame.caller)
            or (place.kind in ("other", other.kind) and costs[place].keys() <= joined[other].keys())
        )
        into = joined.setdefault(next(alike, place), {})
        for step, seconds in costs[place].items():
            into[step] = into.get(step, 0) + seconds
    return joined


def _unseen(seen: dict[int, float], unexplained: dict[int, float], steps: int) -> dict[int, float]:
    """Work that is briefer than the time between samples is missed in some steps. Its rhythm finds those."""
    first, *later = sorted(seen)
    distance, usual = math.gcd(*(step - first for step in later)), statistics.median(seen.values())
    alike = {
        step for step, seconds in unexplained.items() if 1 / _ALIKE_RATIO < seconds / usual < _ALIKE_RATIO
    }
    # The samples have a rhythm too, and may fall on only every second or third time.
    for period in (one for one in range(2, distance + 1) if distance % one == 0):
        due = set(range(first % period, steps, period))
        if period == distance or len(due & (alike | seen.keys())) >= _KEPT_RHYTHM_SHARE * len(due):
            return {step: unexplained[step] for step in due & alike}
    return {}


def _is_regular(work: PeriodicWork) -> bool:
    return bool(work.every) and len(work.steps) >= _FEWEST_REGULAR


def _work(
    kind: PeriodicKind, frame: StackFrame | None, by_step: dict[int, float], total: float
) -> PeriodicWork:
    steps = sorted(by_step)
    gaps = [later - earlier for earlier, later in itertools.pairwise(steps)]
    work = PeriodicWork(
        kind=kind,
        steps=steps,
        every=gaps[0] if len(set(gaps)) == 1 else None,
        seconds=statistics.fmean(by_step.values()),
        share=sum(by_step.values()) / total,
    )
    if frame:
        users = next(one for one in reversed(frame.stack) if one.is_users)
        work.file, work.line, work.code = users.file, users.line, users.code
        work.function = frame.function if kind == "other" and not frame.is_users else None
        if work.seconds < ALWAYS_SEEN_SECONDS and not _is_regular(work):
            work.every, work.may_be_missed = None, True
    return work
